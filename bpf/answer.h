/* The server's data: finds the answers in it, which are their requests' outcomes. */
#pragma once

#include "request.h"

enum after_answer {
	GO_ON,
	GO_ON_WITHOUT_BODY,
	STOP_READING,
	CUT_CONNECTION,
};

INLINE __u32 result_of_status(const struct rules *rules, __u32 status)
{
	__u32 bit = status - 100;

	if (bit >= 8 * sizeof(rules->fail_on))
		return FAILURE_NONE;
	OPAQUE(bit);
	return rules->fail_on[bit / 64 % 8] >> bit % 64 & 1 ? status : FAILURE_NONE;
}

/* A service has answered a request that went by unread: out of order, or framed to mislead.
 * It is charged now, so that hiding requests gains nothing. */
INLINE enum after_answer answer_unasked(const struct scope *scope, struct job *job,
					struct flow *flow)
{
	job->call = (struct call){.cost[METER_CALLS] = 1, .stages = STAGE_RATE};
	job->reason = admit(job, MUST_ADMIT);
	count_admitted(scope, 1);
	return overdraws_again(scope, flow, job->reason) ? CUT_CONNECTION : GO_ON;
}

/* Ends the first call in line. */
INLINE void answer_call(const struct scope *scope, const struct job *job, struct flow *flow,
			__u32 result)
{
	if (UNLIKELY(flow->side[CALLER].finished) && result < 0xffff &&
	    flow->protocol != PROTOCOL_DNS)
		flow->unheard = 1 + result;
	call_count(flow, result, true);
	flow->flags |= FLOW_REUSED;
	if (flow->pending > 1) {
		flow->pending--;
		flow->marks >>= 1;
		flow->flags &= ~(FLOW_SLOW | FLOW_ANSWERING |
				 (flow->side[CALLER].finished ? 0 : FLOW_COUNTED));
		flow->started_ns = clock_fine_ns(scope->control);
	} else {
		call_clear(flow);
	}
	flow_schedule(flow, job->flow_id, scope->now_ns);
}

FUNCTION answer_http(struct job *job, struct flow *flow, __u32 status)
{
	enum after_answer after;
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return STOP_READING;
	note_protocol(&scope, PROTOCOL_HTTP);
	flow->protocol = PROTOCOL_HTTP;
	flow->flags |= FLOW_PROVEN;
	if (status < 200 && status != 101)
		return GO_ON;
	after = flow->marks & 1 ? GO_ON_WITHOUT_BODY : GO_ON;
	if (UNLIKELY(status == 101 || (flow->flags & FLOW_CONNECT && status < 300))) {
		after = STOP_READING;
		flow->pending = LESSER(flow->pending, 1);
	}
	if (LIKELY(flow_has_call(flow)))
		answer_call(&scope, job, flow, result_of_status(scope.rules, status));
	/* Servers send these two of their own accord. */
	else if (is_service(&scope) && status != 400 && status != 408 &&
		 answer_unasked(&scope, job, flow) == CUT_CONNECTION)
		return CUT_CONNECTION;
	return after;
}

/* `result` is FAILURE_NONE, a failure, NO_OUTCOME or NO_ANSWER. */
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

INLINE bool answer_http_event(struct answer_loop *loop, __u32 status)
{
	enum after_answer after = answer_http(loop->job, loop->flow, status);

	loop->scan->events |= 1 << EVENT_PROVEN;
	if (after == GO_ON_WITHOUT_BODY)
		loop->scan->reader.flags |= HTTP_NO_BODY;
	else if (after == STOP_READING)
		loop->flow->flags |= FLOW_UNREAD;
	else if (after == CUT_CONNECTION)
		loop->flow->phase = PHASE_CUT;
	return after >= STOP_READING;
}

/* Returns whether to stop. */
INLINE bool answer_event(struct answer_loop *loop)
{
	int event = scan_step(loop->skb, loop->scan, true);
	struct scan *scan = loop->scan;
	struct flow *flow = loop->flow;

	if (LIKELY(event == EVENT_NONE))
		return false;
	if (event == SCAN_OVER)
		return true;
	if (event & EVENT_ANSWER && scan->protocol <= PROTOCOL_HTTP)
		return answer_http_event(loop, event & ~EVENT_ANSWER);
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
		scan->events |= 1 << EVENT_TUNNEL;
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
	if (UNLIKELY(flow->phase == PHASE_CUT)) {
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
