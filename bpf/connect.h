/* How a TCP flow begins: at its handshake, or in the middle if it is older than the agent. */
#pragma once

#include "cut.h"

_Static_assert(sizeof(((struct link *)0)->header) == ETH_HLEN + MAX_VLAN_TAGS * VLAN_TAG_LEN,
	       "a link holds any header that the parser reads");

/* Linux first repeats a SYN after a second. A copy much sooner is the same packet seen again. */
#define SYN_REPEAT_NS (100 * MS_NS)

#define MAC_WORDS (ETH_ALEN / 2)

INLINE void swap_macs(__be16 *header)
{
	for (int i = 0; i < MAC_WORDS; i++) {
		__be16 word = header[i];

		header[i] = header[MAC_WORDS + i];
		header[MAC_WORDS + i] = word;
	}
}

INLINE void link_save(struct __sk_buff *skb, const struct job *job, struct link *link)
{
	const int words = sizeof(link->header) / 2;
	const struct wire wire = wire_of_skb(skb);
	__be16 *header = (__be16 *)link->header;
	__u32 len = job->packet.ip_at;
	const __be16 *frame;

	link->ifindex = skb->ifindex;
	link->sender = job->egress ? job->sender : !job->sender;
	frame = len < ETH_HLEN ? NULL : wire_at(&wire, 0, sizeof(link->header), header);
	if (!frame)
		return;
	UNROLLED
	for (int i = 0; i < words; i++)
		header[i] = frame[i];
	if (skb->vlan_present && len + VLAN_TAG_LEN <= sizeof(link->header)) {
		for (int i = words - 1; i >= 2 * MAC_WORDS + 2; i--)
			header[i] = header[i - 2];
		header[2 * MAC_WORDS] = skb->vlan_proto;
		header[2 * MAC_WORDS + 1] = bpf_htons(skb->vlan_tci);
		len += VLAN_TAG_LEN;
	}
	if (!job->egress)
		swap_macs(header);
	link->header_len = len;
}

/* Gives the job a blank, locked flow in place of any that it has. */
FUNCTION flow_start(struct __sk_buff *skb, struct job *job)
{
	struct scope scope;
	struct flow *flow;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return false;
	flow = flow_at(job->flow_id);
	if (flow) {
		flow_retire(flow, job->flow_id, NO_OUTCOME, 0);
		flow_blank(job, flow);
	}
	if (caller_is_outside(&scope, match_caller(&scope, &job->packet.tuple.ip[CALLER])) ||
	    (!flow && flow_add(job) != FLOW_LOCKED))
		return false;
	flow = flow_at(job->flow_id);
	if (flow)
		link_save(skb, job, &flow->link);
	return true;
}

INLINE void side_begin(struct side *side, __u32 first_byte)
{
	side->next = first_byte;
	reader_restart(&side->reader, first_byte, READER_FRESH);
}

INLINE void handshake_begin(struct flow *flow, __u32 first_seq)
{
	flow->phase = PHASE_HANDSHAKE;
	flow->flags |= FLOW_OPENING;
	flow->first_seq = first_seq;
	side_begin(&flow->side[CALLER], first_seq + 1);
}

INLINE bool flow_is_over(const struct flow *flow)
{
	return flow->phase == PHASE_CLOSED || flow->phase == PHASE_CUT ||
	       flow->phase == PHASE_OWN || flow->side[CALLER].finished ||
	       flow->side[SERVER].finished;
}

/* A stranger can choose its numbers, so at a service only a live flow excuses a SYN. */
INLINE bool syn_is_repeat(const struct scope *scope, const struct packet *packet,
			  const struct flow *flow)
{
	return flow->first_seq == packet->seq &&
	       !((is_service(scope) || (REPLAYING && flow->side[SERVER].heard_s)) &&
		 flow_is_over(flow));
}

INLINE enum action refuse_syn(const struct scope *scope, struct job *job, enum reason reason)
{
	job->reason = reason;
	return refusal_is_silent(scope, &job->packet, reason) ? ACTION_DROP : reset_sender(job);
}

/* An admitted SYN has found no room in the table. Its requests will not be seen, so `rate` counts
 * the connection, unless that may be a health check's. */
FUNCTION connect_untracked(struct job *job, bool prepaid)
{
	enum reason reason;
	struct scope scope;
	struct call *call;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	call = &job->call;
	slots_return(scope.circuit, scope.endpoint, call->slots, call->client, call->generation);
	if (caller_is_outside(&scope, call->classes))
		return ACTION_PASS;
	if (!prepaid && !call->shadow && !has_rule(&scope, RULE_EXEMPT_PATHS)) {
		*call = (struct call){.cost[METER_CALLS] = 1,
				      .stages = STAGE_RATE | STAGE_NO_SLOTS};
		reason = admit(job, MAY_REFUSE);
		if (reason != REASON_NONE)
			return refuse_syn(&scope, job, reason);
	}
	count_admitted(&scope, !call->shadow);
	ADD(scope.circuit->usage.untracked, 1);
	return ACTION_PASS;
}

FUNCTION connect_syn(struct __sk_buff *skb, struct job *job)
{
	struct scope scope;
	enum reason reason;
	struct flow *flow;
	struct call *call;
	bool prepaid;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	flow = flow_at(job->flow_id);
	if (flow && syn_is_repeat(&scope, &job->packet, flow)) {
		if (scope.now_ns > flow->started_ns + SYN_REPEAT_NS)
			flow->flags |= FLOW_RETRIED;
		return flow->phase == PHASE_CUT ? reset_sender(job) : ACTION_PASS;
	}
	call = &job->call;
	ZERO(call);
	call_for_syn(call, &scope, &job->packet);
	prepaid = call->stages & STAGE_RATE;
	reason = admit(job, MAY_REFUSE);
	if (reason != REASON_NONE)
		return refuse_syn(&scope, job, reason);
	/* Whether a SYN replaces a live connection is for the service to say, with its SYN-ACK. */
	if (flow && is_service(&scope) && flow->phase == PHASE_OPEN && !flow_is_over(flow))
		return ACTION_PASS;

	flow = flow_start(skb, job) ? flow_at(job->flow_id) : NULL;
	if (!flow)
		return connect_untracked(job, prepaid);
	handshake_begin(flow, job->packet.seq);
	flow->side[CALLER].next = packet_end(&job->packet);
	flow->side[CALLER].heard_s = clock_seconds(scope.now_ns);
	flow->flags |= prepaid ? FLOW_PREPAID : 0;
	flow_receive(flow, job);
	flow->started_ns = clock_fine_ns(scope.control);
	if (!is_service(&scope)) {
		flow->flags |= FLOW_SEATED;
		flow_schedule(flow, job->flow_id, flow->started_ns);
	}
	return ACTION_PASS;
}

INLINE void handshake_done(const struct scope *scope, struct flow *flow, __u32 flow_id)
{
	flow->phase = PHASE_OPEN;
	flow->started_ns =
		flow->protocol == PROTOCOL_MYSQL ? clock_fine_ns(scope->control) : scope->now_ns;
	if (flow->protocol == PROTOCOL_OPAQUE && !sees_turns(scope))
		call_end(flow, FAILURE_NONE);
	flow_schedule(flow, flow_id, scope->now_ns);
}

/* A service's connection takes its slots now that the caller has proved its address. */
FUNCTION connect_accepted(struct job *job, struct flow *flow)
{
	enum reason reason = REASON_NONE;
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	flow->flags |= FLOW_REAL | FLOW_SEATED;
	job->caller_is_real = true;
	job->call = (struct call){.cost[METER_CALLS] = 1,
				  .stages = STAGE_CONNECTIONS,
				  .generation = flow->generation};
	if (flow->flags & FLOW_PREPAID)
		job->call.stages |= STAGE_BREAKER | STAGE_ADMITTED;
	if (!(flow->flags & FLOW_SHADOW)) {
		reason = admit(job, MAY_REFUSE);
		flow_receive(flow, job);
	}
	if (reason != REASON_NONE)
		return flow_refuse(job, flow, reason, FAREWELL_RESET);
	handshake_done(&scope, flow, job->flow_id);
	return ACTION_PASS;
}

/* Any packet but a SYN of a flow whose handshake is not known to be over. */
FUNCTION connect_packet(struct job *job, struct flow *flow)
{
	const struct packet *packet;
	struct side *caller, *server;
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	packet = &job->packet;
	caller = &flow->side[CALLER];
	server = &flow->side[SERVER];
	if (job->sender == SERVER &&
	    (!(packet->flags & TCP_ACK) ||
	     packet->ack - flow->first_seq - 1 >= caller->next - flow->first_seq))
		return ACTION_PASS;
	if (job->sender == CALLER && packet->seq - flow->first_seq - 1 >= 1U << 20)
		return ACTION_PASS;

	if (packet->flags & TCP_RST) {
		flow_retire(flow, job->flow_id,
			    job->sender == SERVER ? FAILURE_REFUSED : NO_OUTCOME, scope.now_ns);
		flow->phase = PHASE_CLOSED;
	} else if (job->sender == SERVER && packet->flags & TCP_SYN) {
		side_begin(server, packet->seq + 1);
		server->ack = packet->ack;
		server->window = packet->window;
		server->heard_s = clock_seconds(scope.now_ns);
		caller->ack = server->next;
		if (!is_service(&scope))
			handshake_done(&scope, flow, job->flow_id);
	} else if (job->sender == CALLER && packet->flags & TCP_ACK && !is_service(&scope)) {
		/* The SYN-ACK came by another path. */
		side_begin(server, packet->ack);
		caller->ack = packet->ack;
		server->ack = packet->seq;
		handshake_done(&scope, flow, job->flow_id);
	} else if (job->sender == CALLER && packet->flags & TCP_ACK && server->heard_s &&
		   packet->ack == server->next) {
		return connect_accepted(job, flow);
	}
	return ACTION_PASS;
}

/* Whether the packet is the next of a connection that this host has. */
FUNCTION socket_expects(struct __sk_buff *skb, const struct packet *packet)
{
	struct bpf_sock_tuple tuple;
	const struct bpf_tcp_sock *tcp;
	struct bpf_sock *socket;
	bool expected;

	if (!packet)
		return false;
	if (packet->ipv6) {
		__builtin_memcpy(&tuple.ipv6, &packet->tuple, sizeof(tuple.ipv6));
		socket = bpf_sk_lookup_tcp(skb, &tuple, sizeof(tuple.ipv6), BPF_F_CURRENT_NETNS, 0);
	} else {
		tuple.ipv4.saddr = packet->tuple.ip[CALLER].words[3];
		tuple.ipv4.daddr = packet->tuple.ip[SERVER].words[3];
		tuple.ipv4.sport = packet->tuple.port[CALLER];
		tuple.ipv4.dport = packet->tuple.port[SERVER];
		socket = bpf_sk_lookup_tcp(skb, &tuple, sizeof(tuple.ipv4), BPF_F_CURRENT_NETNS, 0);
	}
	if (!socket)
		return false;
	tcp = bpf_tcp_sock(socket);
	expected = tcp && socket->state == BPF_TCP_ESTABLISHED && tcp->rcv_nxt == packet->seq;
	bpf_sk_release(socket);
	return expected;
}

/* Starts a flow from a packet that belongs to none. Only the end on this side of the host can
 * be believed: the caller of an upstream, the server of a service. Returns whether it did. */
FUNCTION connect_join(struct __sk_buff *skb, struct job *job)
{
	const struct packet *packet;
	struct scope scope;
	struct flow *flow;
	__u32 caller_seq, server_seq;
	bool accepting;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return false;
	packet = &job->packet;
	accepting = packet->flags & TCP_SYN && job->sender == SERVER;
	if ((packet->flags & (TCP_ACK | TCP_RST)) != TCP_ACK || !(packet->payload_len || accepting))
		return false;
	if (job->sender == SERVER ? !is_service(&scope)
				  : is_service(&scope) && !socket_expects(skb, packet))
		return false;
	flow = flow_start(skb, job) ? flow_at(job->flow_id) : NULL;
	if (!flow)
		return false;
	if (accepting) {
		handshake_begin(flow, packet->ack - 1);
		return true;
	}
	caller_seq = job->sender == CALLER ? packet->seq : packet->ack;
	server_seq = job->sender == CALLER ? packet->ack : packet->seq;
	flow->side[CALLER].next = flow->side[SERVER].ack = caller_seq;
	flow->side[SERVER].next = flow->side[CALLER].ack = server_seq;
	flow->first_seq = caller_seq - 1;
	flow->phase = PHASE_OPEN;
	flow->flags |= FLOW_REUSED | (is_service(&scope) ? FLOW_REAL : 0);
	return true;
}
