/* Follows a TCP connection: which packets to believe, what they acknowledge, how it closes. */
#pragma once

#include "answer.h"
#include "connect.h"

INLINE struct side *side_of(struct flow *flow, __u8 role)
{
	return &flow->side[INDEX(role, 2)];
}

/* TC sees forgeries before TCP does. Those that pass this rough test can only make shunt lose
 * track; a failure takes exact numbers. */
INLINE bool packet_fits(const struct job *job, struct flow *flow)
{
	const struct packet *packet = &job->packet;

	if (flow->phase == PHASE_HANDSHAKE)
		return !packet->payload_len || packet->flags & TCP_SYN;
	if (packet->flags & TCP_SYN)
		return packet->ack - flow->first_seq - 1 <
		       flow->side[CALLER].next - flow->first_seq;
	/* A closed flow owns nothing but its own retransmissions. */
	if (flow->phase == PHASE_CLOSED &&
	    !seq_before(packet->seq, side_of(flow, job->sender)->next))
		return false;
	return seq_near(packet->seq, side_of(flow, job->sender)->next) &&
	       (!(packet->flags & TCP_ACK) ||
		seq_near(packet->ack, side_of(flow, job->sender ^ 1)->next));
}

/* The result of the call when the server closes or resets at sequence number `at`. */
INLINE __u32 result_of_hanging_up(const struct scope *scope, const struct packet *packet,
				  const struct flow *flow, __u32 at)
{
	const struct side *caller = &flow->side[CALLER], *server = &flow->side[SERVER];
	enum failure failure = packet->flags & TCP_RST ? FAILURE_RESET : FAILURE_CLOSED;
	bool fresh = !(flow->flags & FLOW_REUSED);

	if (server->reader.at != at || server->reader.state == READER_LOST ||
	    flow->flags & (FLOW_PIPELINED | FLOW_PATIENT))
		return NO_OUTCOME;
	if (flow->flags & FLOW_HELLO)
		return request_is_whole(flow) ? FAILURE_HELLO_CLOSED : NO_OUTCOME;
	if (flow->flags & FLOW_OPENING && fresh && sees_requests(scope))
		return failure;
	if (!(flow->flags & FLOW_PROVEN) || protocol_takes_turns(flow->protocol))
		return failure == FAILURE_RESET ? NO_OUTCOME
						: call_result_of_connecting(scope, flow);
	if (!flow->pending || !request_is_whole(flow))
		return NO_OUTCOME;
	/* A server may close an idle connection just as a request is on its way. */
	return fresh || (packet->flags & TCP_ACK && packet->ack == caller->next) ? failure
										 : NO_OUTCOME;
}

FUNCTION tcp_reset(struct job *job, struct flow *flow)
{
	const struct side *sender, *receiver;
	struct scope scope;
	__u32 seq;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	sender = side_of(flow, job->sender);
	receiver = side_of(flow, job->sender ^ 1);
	seq = job->packet.seq;
	/* A reset may overtake data and still be taken. From an upstream's caller it decides
	 * nothing, so it is believed; if it were not, the server's own would be a failure. */
	if (seq != sender->next && seq != receiver->ack &&
	    (job->sender == SERVER || is_service(&scope)))
		return ACTION_PASS;
	flow_retire(flow, job->flow_id,
		    job->sender == SERVER ? result_of_hanging_up(&scope, &job->packet, flow, seq)
					  : call_result_of_connecting(&scope, flow),
		    scope.now_ns);
	flow->phase = PHASE_CLOSED;
	return ACTION_PASS;
}

FUNCTION tcp_finish(struct job *job, struct flow *flow)
{
	struct side *server;
	struct scope scope;
	__u32 at;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return 0;
	server = &flow->side[SERVER];
	at = job->packet.seq + job->packet.payload_len;
	side_of(flow, job->sender)->finished = true;
	flow_release(flow, CONNECTION_SLOTS);
	if (job->sender == CALLER) {
		/* It has given up, or closed only its own half: what it does with the answer
		 * will tell which. */
		if (flow_has_call(flow))
			call_count(flow, call_result_of_connecting(&scope, flow), false);
		flow_release(flow, CALL_SLOTS);
		if (!(flow->flags & FLOW_PROVEN) || !flow->pending ||
		    protocol_takes_turns(flow->protocol))
			call_end(flow, NO_OUTCOME);
	} else if (flow->flags & FLOW_OPENING) {
		/* A failure only if a request now follows on a new connection, or a greeting was
		 * due. */
		if (flow->flags & FLOW_REUSED || flow_awaits_answer(&scope, flow))
			call_end(flow, flow->flags & FLOW_REUSED ? NO_OUTCOME : FAILURE_CLOSED);
	} else if (server->reader.state == READER_LOST || !seq_before(server->reader.at, at)) {
		call_end(flow, result_of_hanging_up(&scope, &job->packet, flow, at));
	}
	return flow_schedule(flow, job->flow_id, scope.now_ns);
}

/* Bytes were acknowledged that the reader never saw: they came out of order, or by another path. */
FUNCTION tcp_lost(struct job *job, struct flow *flow)
{
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return 0;
	side_of(flow, job->sender ^ 1)->reader.state = READER_LOST;
	flow->flags = (flow->flags | FLOW_STRAYED) & ~FLOW_WAITING;
	if (job->sender == SERVER || !flow_has_call(flow))
		return 0;
	/* Where answers are never seen, connecting is all that can succeed. */
	call_end(flow, flow->side[SERVER].heard_s || flow->flags & FLOW_REUSED ? NO_OUTCOME
									       : FAILURE_NONE);
	flow->flags |= FLOW_REUSED;
	return flow_schedule(flow, job->flow_id, scope.now_ns);
}

INLINE void tcp_acknowledge(const struct scope *scope, struct job *job, struct flow *flow)
{
	struct side *sender, *receiver;
	__u32 ack;

	sender = side_of(flow, job->sender);
	receiver = side_of(flow, job->sender ^ 1);
	ack = job->packet.ack;
	sender->heard_s = clock_seconds(scope->now_ns);
	if (seq_before(ack, sender->ack))
		return;
	if (job->sender == CALLER && receiver->heard_s) {
		/* All that a service sends is seen, so this acknowledges nothing real. */
		if (is_service(scope) && seq_before(receiver->next, ack) && !REPLAYING)
			return;
		if (UNLIKELY(!(flow->flags & FLOW_REAL)) && ack == receiver->next) {
			flow->flags |= FLOW_REAL;
			/* The SYN-ACK may have been lost on its way, so the connection starts now.
			 */
			if (flow->flags & FLOW_OPENING && flow->started_ns < scope->now_ns)
				flow->started_ns = scope->now_ns;
		}
	}
	sender->ack = ack;
	sender->window = job->packet.window;
	if (seq_before(receiver->next, ack))
		receiver->next = ack;
	if (flow->flags & FLOW_UNREAD && !flow->unheard)
		return;

	if (UNLIKELY(flow->unheard) && job->sender == CALLER && ack == receiver->next) {
		outcome_count(job->endpoint_id, flow->generation,
			      flow->unheard > 1 ? OUTCOME_FAILED : OUTCOME_SUCCEEDED,
			      flow->unheard - 1);
		flow->unheard = 0;
	}
	ack -= receiver->finished;
	reader_coast(&receiver->reader, ack);
	if (UNLIKELY(seq_before(receiver->reader.at, ack)) && receiver->reader.state != READER_LOST)
		tcp_lost(job, flow);
}

/* Counts a connection that was joined in the middle, or given up for idle, and is alive. */
FUNCTION tcp_seat(struct job *job, struct flow *flow)
{
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return 0;
	job->call = (struct call){.stages = STAGE_CONNECTIONS};
	admit(job, MUST_ADMIT);
	flow->slots |= job->call.slots;
	flow->client = job->call.client;
	flow->flags |= FLOW_SEATED;
	return flow_schedule(flow, job->flow_id, scope.now_ns);
}

INLINE enum action tcp_open_packet(struct __sk_buff *skb, const struct scope *scope,
				   struct job *job, struct flow *flow)
{
	enum action action = ACTION_PASS;
	const struct packet *packet = &job->packet;
	struct side *sender;
	bool in_order;

	if (UNLIKELY(packet->flags & TCP_RST))
		return tcp_reset(job, flow);
	if (UNLIKELY((packet->flags & (TCP_SYN | TCP_ACK)) != TCP_ACK))
		return ACTION_PASS;
	tcp_acknowledge(scope, job, flow);
	if (UNLIKELY((flow->flags & (FLOW_REAL | FLOW_SEATED)) == FLOW_REAL) && !flow_is_over(flow))
		tcp_seat(job, flow);
	if (packet->payload_len && !(flow->flags & FLOW_UNREAD))
		action = job->sender == CALLER ? request_read(skb, job, flow)
					       : answer_read(skb, job, flow);
	if (action != ACTION_PASS)
		return action;

	sender = side_of(flow, job->sender);
	in_order = !seq_before(sender->next, packet->seq);
	if (!seq_before(sender->next, packet_end(packet)))
		return ACTION_PASS;
	if (UNLIKELY(packet->flags & TCP_FIN) && flow->flags & FLOW_WAITING &&
	    job->sender == CALLER)
		return ACTION_PASS;
	if (packet->payload_len || in_order)
		sender->next = packet_end(packet);
	if (UNLIKELY(packet->flags & TCP_FIN) && in_order)
		tcp_finish(job, flow);
	return ACTION_PASS;
}

/* What the daemon sends for the sweep: an ACK that, should it get out, is a mere keep-alive. */
INLINE bool looks_like_prompt(const struct job *job)
{
	return job->egress && job->packet.flags == TCP_ACK && !job->packet.window &&
	       !job->packet.payload_len;
}

INLINE enum action tcp_prompted(struct job *job, struct flow *flow)
{
	flow->flags &= ~FLOW_PROMPTED;
	job->caller_is_real = true;
	if (flow->phase == PHASE_CUT)
		return tell_both(job, flow, flow->side[CALLER].next);
	/* An end that is still there acknowledges a byte that it already has (RFC 9293, 3.8.4). */
	for (int role = CALLER; role <= SERVER; role++)
		job->to[role] = (struct segment){.seq = flow->side[role].ack - 1,
						 .ack = flow->side[!role].ack,
						 .window = flow->side[!role].window,
						 .flags = TCP_ACK};
	return ACTION_REPLY;
}

INLINE bool flow_is_steady(const struct flow *flow, const struct packet *packet)
{
	return flow && flow->phase == PHASE_OPEN && !(flow->flags & FLOW_PROMPTED) &&
	       !(packet->flags & TCP_SYN);
}

/* Follows the packet into its flow, and leaves that locked if there is one. */
INLINE enum action tcp_packet(struct __sk_buff *skb, const struct scope *scope, struct job *job)
{
	struct flow *flow = NULL;

	/* Dropping costs TCP a retransmission; passing might deliver what was refused. */
	if (flow_search(scope, job, &flow) == FLOW_BUSY)
		return ACTION_DROP;
	if (LIKELY(flow_is_steady(flow, &job->packet) && packet_fits(job, flow)))
		goto open;
	if (is_syn(&job->packet))
		return job->sender == CALLER ? connect_syn(skb, job) : ACTION_PASS;
	if (flow && UNLIKELY(flow->phase == PHASE_OWN))
		return ACTION_PASS;
	if (flow && UNLIKELY(flow->flags & FLOW_PROMPTED) && looks_like_prompt(job))
		return tcp_prompted(job, flow);
	if (flow && flow->phase == PHASE_HANDSHAKE) {
		enum action action = connect_packet(job, flow);

		if (action != ACTION_PASS)
			return action;
	}
	if (UNLIKELY(!flow || !packet_fits(job, flow))) {
		flow = connect_join(skb, job) ? flow_at(job->flow_id) : NULL;
		if (flow && flow->phase == PHASE_HANDSHAKE)
			return connect_packet(job, flow);
	}
	if (!flow)
		return ACTION_PASS;
	if (flow->phase != PHASE_OPEN) {
		job->caller_is_real |= !!(flow->flags & FLOW_REAL);
		return flow->phase == PHASE_CUT ? tombstone_packet(job, flow) : ACTION_PASS;
	}
open:
	job->caller_is_real |= !!(flow->flags & FLOW_REAL);
	return tcp_open_packet(skb, scope, job, flow);
}

/* An ICMP error quotes the job's packet. */
INLINE void tcp_unreachable(const struct scope *scope, const struct job *job)
{
	struct flow *flow = flow_at(job->flow_id);

	if (!flow || flow->phase != PHASE_HANDSHAKE || job->packet.seq != flow->first_seq)
		return;
	flow_retire(flow, job->flow_id, FAILURE_UNREACHABLE, scope->now_ns + 10 * SECOND_NS);
	flow->phase = PHASE_CLOSED;
}
