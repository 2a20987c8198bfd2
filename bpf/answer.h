/* The server's data: finds the answers in it, which are their requests' outcomes. */
#pragma once

#include "request.h"

/* After an unread HEAD, what looks like a status may lie in a body. */
INLINE __u32 result_of_status(const struct rules *rules, const struct flow *flow, __u32 status)
{
	if (LIKELY(!status_is_failure(rules, status)))
		return FAILURE_NONE;
	return flow_is_out_of_step(flow) ? NO_OUTCOME : status;
}

/* A service has answered requests that went by unread: out of order, or framed to mislead. They
 * are charged now, so that hiding requests gains nothing. Returns whether to cut the caller off. */
INLINE bool answers_unasked(const struct scope *scope, struct job *job, struct flow *flow,
			    __u32 count)
{
	job->call = (struct call){.cost[METER_CALLS] = count, .stages = STAGE_RATE | STAGE_NO_DEBT};
	job->reason = admit(job, MUST_ADMIT);
	count_admitted(scope, count);
	return overdraws_again(scope, flow, job->reason);
}

/* Ends the first call in line. */
INLINE void answer_call(const struct scope *scope, const struct job *job, struct flow *flow,
			__u32 result)
{
	if (UNLIKELY(flow->side[CALLER].finished) && result < 0xffff &&
	    flow->protocol != PROTOCOL_DNS)
		flow->unheard = 1 + result;
	if (LIKELY(result == FAILURE_NONE))
		call_count_in(scope, flow, FAILURE_NONE, true);
	else
		call_count(flow, result, true);
	flow->flags |= FLOW_REUSED;
	if (UNLIKELY(flow->pending > 1)) {
		flow->pending--;
		flow->marks >>= 1;
		flow->flags &= ~(FLOW_SLOW | FLOW_ANSWERING |
				 (flow->side[CALLER].finished ? 0 : FLOW_COUNTED));
		flow->started_ns = clock_fine_ns(scope->control);
	} else {
		if (flow->slots & SLOT_INFLIGHT)
			flow_release_now(flow, SLOT_INFLIGHT);
		call_clear(flow);
	}
	flow_schedule_by(scope->rules, flow, job->flow_id, scope->now_ns);
}

/* Returns whether to stop reading. */
INLINE bool answer_http(const struct job *job, struct flow *flow, struct scan *scan, __u32 status)
{
	struct scope scope;

	if (!scope_open(&scope, job->endpoint_id))
		return true;
	note_protocol(&scope, PROTOCOL_HTTP);
	scan->events |= EVENT_PROVEN;
	flow->protocol = PROTOCOL_HTTP;
	flow->flags |= FLOW_PROVEN;
	if (status < 200 && status != 101)
		return false;
	if (flow->marks & 1)
		scan->reader.flags |= HTTP_NO_BODY;
	if (UNLIKELY(status == 101 || (flow->flags & FLOW_CONNECT && status < 300))) {
		flow->flags |= FLOW_UNREAD;
		flow->pending = LESSER(flow->pending, 1);
	}
	if (LIKELY(flow_has_call(flow)))
		answer_call(&scope, job, flow, result_of_status(scope.rules, flow, status));
	else if (is_service(&scope) && status != 400 && status != 408)
		scan->requests++; /* servers send those two of their own accord */
	return flow->flags & FLOW_UNREAD;
}

/* `result` is FAILURE_NONE, a failure or NO_ANSWER. */
FUNCTION answer_other(struct job *job, struct flow *flow, __u32 result)
{
	struct scope scope;

	if (!job || !flow || result == NO_ANSWER || !scope_open(&scope, job->endpoint_id))
		return 0;
	if (!(flow->flags & FLOW_REUSED) || !scope.endpoint->protocol)
		note_protocol(&scope, flow->protocol);
	if (turn_after_hello(&scope, flow))
		return flow_schedule(flow, job->flow_id, scope.now_ns);
	/* Where turns are seen, neither a greeting nor what crossed the request is its answer. */
	if (flow->protocol == PROTOCOL_OPAQUE && sees_turns(&scope) &&
	    !(flow->pending && seq_before(flow->token, job->packet.ack)))
		return 0;
	if (flow_has_call(flow))
		answer_call(&scope, job, flow, !result && flow->marks & 1 ? NO_OUTCOME : result);
	return 0;
}

struct answer_loop {
	struct __sk_buff *skb;
	struct scan *scan;
	struct job *job;
	struct flow *flow;
};

/* Returns whether to stop. */
INLINE bool answer_event(struct answer_loop *loop)
{
	struct scan *scan = loop->scan;
	struct flow *flow = loop->flow;
	int event;

	if (!scan_refill(loop->skb, scan))
		return true;
	if (LIKELY(scan->protocol <= PROTOCOL_HTTP)) {
		event = http_step_start(&scan->reader, &scan->window, true);
		if (event && answer_http(loop->job, flow, scan, event & ~EVENT_ANSWER))
			return true;
		http_step_rest(&scan->reader, &scan->window, true);
		return false;
	}
	event = scan_step_other(scan, true);
	if (event == EVENT_NONE || event == SCAN_OVER)
		return event;
	if (event & EVENT_ANSWER || event == EVENT_RECORD) {
		answer_other(loop->job, flow,
			     event == EVENT_RECORD
				     ? turn_record(loop->job, flow, scan->reader.number)
				     : event & ~EVENT_ANSWER);
	} else if (event == EVENT_PROGRESS) {
		flow->flags |= flow->pending ? FLOW_ANSWERING : 0;
	} else if (event == EVENT_TLS) {
		scan->protocol = flow->protocol = PROTOCOL_TLS;
		reader_restart(&scan->reader, scan->reader.at, READER_FRESH);
		reader_restart(&flow->side[CALLER].reader, flow->side[CALLER].reader.at,
			       READER_FRESH);
	} else {
		scan->events |= EVENT_TUNNEL;
		return true;
	}
	return false;
}

static long answer_step(__u32 step UNUSED, struct answer_loop *loop)
{
	return stop_if(answer_event(loop) || scan_is_over(loop->scan));
}

/* The server's bytes are not what the reader expected. On a new connection that makes it opaque,
 * unless it is a service's that speaks something better: a stranger must not be able to talk its
 * way out of the limits. */
FUNCTION answer_unreadable(struct job *job, struct flow *flow)
{
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return 0;
	if (flow->flags & FLOW_REUSED || protocol_has_requests(scope.rules->protocol) ||
	    (is_service(&scope) && sees_requests(&scope))) {
		call_end(flow, NO_OUTCOME);
		flow->flags |= FLOW_REUSED;
		return flow_schedule(flow, job->flow_id, scope.now_ns);
	}
	flow->protocol = PROTOCOL_OPAQUE;
	flow->flags = (flow->flags | FLOW_PROVEN) & ~FLOW_HELLO;
	reader_restart(&flow->side[SERVER].reader, job->packet.seq + job->packet.payload_len, 0);
	reader_restart(&flow->side[CALLER].reader, flow->side[CALLER].next, 0);
	return answer_other(job, flow, FAILURE_NONE);
}

FUNCTION answer_read(struct __sk_buff *skb, struct job *job, struct flow *flow)
{
	struct side *server;
	struct scope scope;
	struct scan *scan;
	bool lost;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id) ||
	    flow_needs_no_reading(&scope, flow))
		return ACTION_PASS;
	server = &flow->side[SERVER];
	lost = server->reader.state == READER_LOST;
	/* With no call to decide, only an HTTP service has a use for answers: it charges for them.
	 */
	if (lost ? !is_service(&scope) || flow->protocol > PROTOCOL_HTTP ||
			    seq_before(job->packet.seq, server->next)
		 : !reader_wants(&server->reader, &job->packet))
		goto passed;
	scan = scan_begin(skb, &job->packet, flow, SERVER);
	if (!scan)
		return ACTION_PASS;
	if (UNLIKELY(!flow->protocol) && scan->reader.flags & READER_FRESH) {
		scan->protocol = flow->protocol = scan_recognise(scan, true);
		flow->flags |= flow->protocol ? FLOW_PROVEN : 0;
	}
	if (!scan_is_over(scan))
		bpf_loop(SCAN_STEPS, answer_step, &(struct answer_loop){skb, scan, job, flow}, 0);
	if (UNLIKELY(scan->requests) && answers_unasked(&scope, job, flow, scan->requests)) {
		flow->side[CALLER].next = job->packet.ack;
		server->next = job->packet.seq;
		return flow_refuse(job, flow, job->reason, FAREWELL_RESET);
	}
	if (lost && !scan_saw(scan, EVENT_PROVEN))
		return ACTION_PASS;
	server->reader = scan->reader;
	if (UNLIKELY(scan_saw(scan, EVENT_TUNNEL)))
		flow_becomes_tunnel(flow, job->flow_id, clock_fine_ns(scope.control));
	else if (UNLIKELY(server->reader.state == READER_LOST))
		answer_unreadable(job, flow);
passed:
	/* A pipelined request is not late while the answer before it is still coming. */
	if (UNLIKELY(flow->pending) && flow->flags & FLOW_PIPELINED &&
	    (server->reader.state > READER_IDLE || seq_before(server->next, server->reader.at)))
		flow->started_ns = clock_fine_ns(scope.control);
	return ACTION_PASS;
}
