/* The caller's data: finds the requests in it, and judges each before a byte of it passes. */
#pragma once

#include "cut.h"
#include "queries.h"
#include "scan.h"
#include "turns.h"

#define REQUEST_LINE_LEN (MAX_PATH_LEN + 12)

struct request_loop {
	struct __sk_buff *skb;
	struct scan *scan;
};

INLINE void request_note(struct scan *scan, enum event events)
{
	scan->events |= events;
	if (events & (EVENT_REQUEST | EVENT_HELLO))
		scan->requests++;
	if (UNLIKELY(events & EVENT_MARKED) && scan->requests < 32)
		scan->marks |= 1U << scan->requests;
}

/* Returns whether to stop. */
INLINE bool request_event(struct request_loop *loop)
{
	struct scan *scan = loop->scan;
	int event;

	if (!scan_refill(loop->skb, scan))
		return true;
	if (LIKELY(scan->protocol <= PROTOCOL_HTTP)) {
		request_note(scan, http_step_start(&scan->reader, &scan->window, false));
		http_step_rest(&scan->reader, &scan->window, false);
		return false;
	}
	event = scan_step_other(scan, false);
	if (event == SCAN_OVER)
		return true;
	request_note(scan, event);
	if (event == EVENT_TLS) {
		scan->protocol = PROTOCOL_TLS;
		reader_restart(&scan->reader, scan->reader.at, READER_FRESH);
	}
	return event == EVENT_TUNNEL;
}

static long request_step(__u32 step UNUSED, struct request_loop *loop)
{
	return stop_if(request_event(loop) || scan_is_over(loop->scan));
}

/* Reads the segment into the scan. Returns false if a reader that was lost still is. */
INLINE bool request_scan(struct __sk_buff *skb, struct scan *scan, const struct flow *flow,
			 __u32 heard)
{
	struct request_loop loop = {skb, scan};
	enum protocol found = PROTOCOL_AUTO;
	bool lost;

	lost = flow->side[CALLER].reader.state == READER_LOST;
	if (UNLIKELY(lost || (!flow->protocol && scan->reader.flags & READER_FRESH))) {
		found = scan_recognise(scan, false);
		/* Commands typed as lines, and streams joined midway, have no mark of their own. */
		if (!flow->protocol)
			scan->protocol =
				found
					?: heard == (lost ? PROTOCOL_OPAQUE : PROTOCOL_REDIS)
					   ? heard
					   : 0;
		if (lost && scan->protocol > PROTOCOL_HTTP && scan->protocol != PROTOCOL_OPAQUE &&
		    scan->protocol != found)
			return false;
	}
	if (!scan_is_over(scan))
		bpf_loop(SCAN_STEPS, request_step, &loop, 0);
	if (scan->protocol > PROTOCOL_HTTP)
		scan->events |= EVENT_PROVEN;
	/* These take turns, so what follows a request before its answer is more of it. */
	if (scan->protocol == PROTOCOL_MYSQL || protocol_takes_turns(scan->protocol))
		scan->requests = scan->requests && !flow->pending;
	return !lost || scan_saw(scan, EVENT_PROVEN);
}

/* Whether the request at the start of the scan's window is for one of `exempt-paths`. The match
 * is exact, so "/health/../admin" is another path. */
FUNCTION request_is_exempt(struct __sk_buff *skb, struct scan *scan, __u32 endpoint_id)
{
	__u32 spaces = 0, at, reader_at;
	struct scope scope;
	__u64 hash;

	if (!scan || !scope_open(&scope, endpoint_id))
		return false;
	reader_at = scan->reader.at;
	scan->reader.at = scan->seq;
	at = scan_load(skb, scan);
	scan->reader.at = reader_at;
	if (at)
		return false;
	hash = scope.control->seed[0];
	for (at = 0; at < REQUEST_LINE_LEN; at++) {
		__u8 byte = scan->window.bytes[at];

		if (spaces && (byte == ' ' || byte == '?'))
			break;
		if (spaces)
			hash = hash_mix(hash, byte);
		else
			spaces = byte == ' ';
	}
	if (at >= scan->window.end - scan->window.seq)
		return false;
	for (int i = 0; i < MAX_EXEMPT_PATHS; i++)
		if (scope.rules->exempt_paths[i] == hash)
			return true;
	return false;
}

/* A forged answer is safe only where the caller waits for the first byte of its next one. */
INLINE enum manner request_manner(const struct packet *packet, const struct flow *flow)
{
	const struct reader *asking = &flow->side[CALLER].reader;
	const struct reader *answering = &flow->side[SERVER].reader;
	__u32 start = asking->state == READER_LOST ? packet->seq : asking->at;
	bool answered =
		answering->state == READER_LOST
			? !(flow->flags & FLOW_PIPELINED) && flow->side[SERVER].next == packet->ack
			: (answering->state == READER_IDLE || answering->state == READER_PAUSED) &&
				  answering->at == packet->ack;

	if (asking->state > READER_IDLE)
		return MUST_ADMIT; /* the segment also ends a request that was admitted */
	if (answered && !flow->pending &&
	    (start == packet->seq || !seq_before(flow->side[SERVER].ack, start)))
		return MAY_REFUSE;
	/* Dropped for now, it comes again when the answers before it are through. */
	return start == packet->seq && asking->state != READER_LOST &&
			       answering->state != READER_LOST &&
			       !protocol_takes_turns(flow->protocol)
		       ? MAY_DELAY
		       : MUST_ADMIT;
}

/* Whether the readers' places are still guesses. A refusal could then fall inside a request or take
 * another's answer, and a delay could wait for an answer that has come. */
INLINE bool still_strays(const struct scope *scope, struct flow *flow, bool quiet)
{
	if (quiet && flow->side[CALLER].reader.state != READER_LOST &&
	    (!(flow->flags & FLOW_PIPELINED) || call_waited_ns(flow, scope->now_ns) >= SETTLE_NS))
		flow->flags &= ~FLOW_STRAYED;
	return flow->flags & FLOW_STRAYED && !REPLAYING;
}

/* Whether all that is known of the call is that the caller speaks. */
INLINE bool request_is_turn(const struct scope *scope, const struct flow *flow,
			    const struct scan *scan)
{
	return protocol_takes_turns(scan->protocol) ||
	       (UNLIKELY(scan->reader.state == READER_LOST) && !scan_saw(scan, EVENT_PROVEN) &&
		!(flow->flags & FLOW_PROVEN) && !sees_requests(scope));
}

/* The stages that a connection's later calls are spared: its protocol has no way to refuse one. */
INLINE __u16 stages_spared(const struct scope *scope, const struct flow *flow, bool turn)
{
	const bool first = flow->flags & FLOW_OPENING, prepaid = flow->flags & FLOW_PREPAID;
	const bool cuts = scope->rules->cut == CUT_AUTO ? turn && sees_turns(scope)
							: scope->rules->cut != CUT_OFF;

	return (turn && !first ? STAGE_RATE : 0) |
	       (cuts || (first && !prepaid) ? 0 : STAGE_BREAKER) |
	       (turn && !sees_turns(scope) ? STAGE_INFLIGHT | STAGE_SHED : 0);
}

INLINE void call_for_requests(struct call *call, const struct scope *scope, const struct flow *flow,
			      const struct scan *scan)
{
	const bool prepaid = flow->flags & FLOW_PREPAID, turn = request_is_turn(scope, flow, scan);
	__u16 stages = STAGE_BREAKER;

	if (scan->requests - prepaid)
		stages |= STAGE_RATE;
	if (!(flow->slots & SLOT_INFLIGHT) && !scan_saw(scan, EVENT_PATIENT))
		stages |= STAGE_INFLIGHT | STAGE_SHED;
	if (UNLIKELY(turn || protocol_is_sql(scan->protocol)))
		stages &= ~stages_spared(scope, flow, turn);
	if (flow->flags & FLOW_OPENING)
		stages |= STAGE_ADMITTED;
	if (UNLIKELY(flow->pending))
		stages |= STAGE_QUEUED;
	if (UNLIKELY(scan->requests > 1) && is_service(scope))
		stages |= STAGE_NO_DEBT;
	ZERO(call);
	call->cost[METER_CALLS] = scan->requests - prepaid;
	call->stages = stages;
	call->prepaid = prepaid;
	call->generation = flow->generation;
}

/* A request that could not be refused has been admitted over a limit. A stranger who does that
 * twice running is doing it on purpose. */
INLINE bool overdraws_again(const struct scope *scope, struct flow *flow, enum reason reason)
{
	bool again = flow->flags & FLOW_OVERDRAWN;

	flow->flags &= ~FLOW_OVERDRAWN;
	if (reason == REASON_NONE || !is_service(scope) || protocol_takes_turns(flow->protocol))
		return false;
	flow->flags |= FLOW_OVERDRAWN;
	return again;
}

/* Whether the caller can be told in its own protocol. */
INLINE bool request_has_answer(const struct scope *scope, const struct flow *flow,
			       const struct scan *scan)
{
	if (scan->protocol)
		return scan->protocol <= PROTOCOL_DNS;
	return scan_saw(scan, EVENT_PROVEN) || flow->flags & FLOW_PROVEN ||
	       (scan->reader.state == HTTP_TARGET && scan->end - scan->seq > READER_WINDOW) ||
	       (scope->endpoint->protocol == PROTOCOL_HTTP && scan->reader.state != READER_LOST);
}

INLINE enum action request_judge(struct __sk_buff *skb, const struct scope *scope, struct job *job,
				 struct flow *flow, struct scan *scan)
{
	enum manner manner;
	enum reason reason;
	struct side *caller;
	bool quiet;

	caller = &flow->side[CALLER];
	/* Its handshake has already been counted as a call that would have been refused. */
	if ((flow->flags & (FLOW_OPENING | FLOW_SHADOW)) == (FLOW_OPENING | FLOW_SHADOW))
		return ACTION_PASS;
	manner = request_manner(&job->packet, flow);
	quiet = manner == MAY_REFUSE;
	if (UNLIKELY(flow->flags & FLOW_STRAYED) && still_strays(scope, flow, quiet))
		manner = MUST_ADMIT;
	call_for_requests(&job->call, scope, flow, scan);
	if (has_rule(scope, RULE_EXEMPT_PATHS) && scan->protocol <= PROTOCOL_HTTP &&
	    scan->requests == 1 && scan_saw(scan, EVENT_PROVEN) &&
	    caller->reader.state <= READER_IDLE &&
	    (caller->reader.state == READER_LOST || caller->reader.at == scan->seq) &&
	    request_is_exempt(skb, scan, job->endpoint_id))
		job->call.classes = CALLER_EXEMPT;

	reason = admit(job, manner);
	if (reason != REASON_NONE && manner == MAY_DELAY) {
		flow->flags |= FLOW_WAITING | FLOW_PIPELINED;
		return ACTION_DROP;
	}
	if (reason != REASON_NONE && manner == MAY_REFUSE) {
		caller->next = caller->reader.state == READER_LOST ? scan->seq : caller->reader.at;
		flow->side[SERVER].next = job->packet.ack;
		flow->protocol = scan->protocol;
		return flow_refuse(job, flow, reason,
				   request_has_answer(scope, flow, scan) ? FAREWELL_ANSWER
									 : FAREWELL_RESET);
	}
	flow_receive(flow, job);
	if (overdraws_again(scope, flow, reason)) {
		count_refusal(scope, reason, job->call.client, scan->requests);
		return flow_refuse(job, flow, reason, FAREWELL_RESET);
	}
	if ((!quiet || scan->requests > 1) && !protocol_takes_turns(scan->protocol))
		flow->flags |= FLOW_PIPELINED;
	return ACTION_PASS;
}

INLINE void request_commit_events(struct __sk_buff *skb, const struct job *job, struct flow *flow,
				  const struct scan *scan)
{
	struct reader *answering = &flow->side[SERVER].reader;

	flow->flags |= (scan_saw(scan, EVENT_CONNECT) ? FLOW_CONNECT : 0) |
		       (scan_saw(scan, EVENT_HELLO) ? FLOW_HELLO : 0) |
		       (scan_saw(scan, EVENT_PATIENT) ? FLOW_PATIENT : 0);
	if (scan_saw(scan, EVENT_PING))
		turn_ping(flow);
	if (scan_saw(scan, EVENT_TLS))
		reader_restart(answering, answering->at, READER_FRESH);
	if (scan->protocol == PROTOCOL_DNS && scan->requests) {
		struct text *text = (void *)scratch_at(SCRATCH_TEXT);

		if (query_load(skb, &job->packet, 2, text) && text)
			flow->token = text->question;
	}
}

/* Records in the flow what a segment that is passing holds. */
INLINE void request_commit(struct __sk_buff *skb, const struct scope *scope, const struct job *job,
			   struct flow *flow, const struct scan *scan)
{
	struct reader *answering = &flow->side[SERVER].reader;

	if (scan->requests) {
		if (!(flow->flags & (FLOW_SHADOW | FLOW_TALLIED)))
			count_admitted(scope, scan->requests);
		if (!(flow->flags & FLOW_OPENING))
			flow->tickets = TICKETS_OVER;
		flow->flags &= ~(FLOW_OPENING | FLOW_PREPAID | FLOW_TALLIED | FLOW_WAITING);
		flow->token = scan->seq;
		/* A caller that does not pipeline has had all the answers so far. For one that
		 * does, the next bytes may be the middle of a body, so they decide nothing. */
		if (answering->state == READER_LOST && flow_is_out_of_step(flow))
			flow->flags |= FLOW_COUNTED;
		if (answering->state == READER_LOST || answering->state == READER_PAUSED)
			reader_restart(answering, flow->side[SERVER].next, 0);
	}
	if (UNLIKELY(scan->marks) && flow->pending < 32)
		flow->marks |= (__u64)scan->marks << flow->pending >> 1;
	flow->pending += scan->requests;
	flow->side[CALLER].reader = scan->reader;
	flow->protocol = scan->protocol;
	if (UNLIKELY(scan->protocol > PROTOCOL_HTTP || scan_saw(scan, EVENT_CONNECT)))
		request_commit_events(skb, job, flow, scan);
}

/* Pings and window updates are no part of a request, so they do not restart its wait. */
INLINE bool scan_is_chatter(const struct scan *scan)
{
	return !scan_saw(scan, EVENT_REQUEST) && !(scan->reader.flags & READER_FRESH) &&
	       scan->end - scan->seq <= tls_own_ping_size(scan->reader.flags);
}

/* A lost reader looks for a request only where the server has all that came before. Anywhere else
 * it may be in the middle of a body. */
INLINE bool lost_reader_wants(const struct flow *flow, const struct packet *packet)
{
	const struct side *server = &flow->side[SERVER];

	return !seq_before(packet->seq, flow->side[CALLER].next) &&
	       (!server->heard_s || server->ack == packet->seq);
}

FUNCTION request_read(struct __sk_buff *skb, struct job *job, struct flow *flow)
{
	const struct packet *packet;
	struct side *caller;
	struct scope scope;
	struct scan *scan;
	__u32 waiting;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id) ||
	    flow_needs_no_reading(&scope, flow))
		return ACTION_PASS;
	packet = &job->packet;
	caller = &flow->side[CALLER];
	waiting = flow->pending;
	if (caller->reader.state == READER_LOST ? !lost_reader_wants(flow, packet)
						: !reader_wants(&caller->reader, packet)) {
		if (flow->flags & FLOW_WAITING && seq_before(caller->reader.at, packet->seq))
			return ACTION_DROP;
		goto passed;
	}
	if (UNLIKELY(turn_in_doubt(flow)))
		turn_resolve(job, flow);
	scan = scan_begin(skb, packet, flow, CALLER);
	if (!scan || !request_scan(skb, scan, flow, scope.endpoint->protocol))
		goto passed;
	if (scan_saw(scan, EVENT_PROVEN) || flow->protocol)
		flow->flags |= FLOW_PROVEN;
	if (flow->side[SERVER].finished) {
		/* The server hung up on a new connection before the request could leave. */
		if (flow->flags & FLOW_PROVEN && flow->flags & FLOW_OPENING && scan->requests &&
		    (scan_saw(scan, EVENT_HELLO) || !protocol_takes_turns(scan->protocol))) {
			call_end(flow, scan_saw(scan, EVENT_HELLO) ? FAILURE_HELLO_CLOSED
								   : FAILURE_CLOSED);
			flow_schedule(flow, job->flow_id, scope.now_ns);
		}
		return ACTION_PASS;
	}
	if (scan->requests) {
		enum action action = request_judge(skb, &scope, job, flow, scan);

		if (action != ACTION_PASS)
			return action;
	}
	request_commit(skb, &scope, job, flow, scan);
	/* A request may come after the FIN, when the flow is no longer pinned. */
	if (UNLIKELY(caller->finished))
		flow_release(flow, CALL_SLOTS);
	if (UNLIKELY(scan_saw(scan, EVENT_TUNNEL)))
		flow_becomes_tunnel(flow, job->flow_id, scope.now_ns);
	if (UNLIKELY(protocol_takes_turns(flow->protocol)) && scan_is_chatter(scan))
		return ACTION_PASS;
passed:
	/* The wait for an answer starts at the last byte of the first request in line. */
	if (flow->pending && (!waiting || flow->pending == 1) &&
	    seq_before(caller->next, packet->seq + packet->payload_len)) {
		flow->started_ns = clock_fine_ns(scope.control);
		flow_schedule_by(scope.rules, flow, job->flow_id, flow->started_ns);
	}
	return ACTION_PASS;
}
