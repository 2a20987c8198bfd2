/* The server's data: reads the status of each answer, which is its request's outcome. */
#pragma once

#include "request.h"

enum after_status {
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
INLINE enum after_status answer_unasked(const struct scope *scope, struct job *job,
					struct flow *flow)
{
	job->call = (struct call){.cost[METER_CALLS] = 1, .stages = STAGE_RATE};
	job->reason = admit(job, MUST_ADMIT);
	count_admitted(scope, 1);
	return overdraws_again(scope, flow, job->reason) ? CUT_CONNECTION : GO_ON;
}

FUNCTION answer_status(struct job *job, struct flow *flow, __u32 status)
{
	enum after_status after;
	struct scope scope;
	__u32 result;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return STOP_READING;
	if (UNLIKELY(scope.endpoint->protocol != PROTOCOL_HTTP))
		scope.endpoint->protocol = PROTOCOL_HTTP;
	flow->flags |= FLOW_HTTP;
	if (status < 200 && status != 101)
		return GO_ON;
	after = flow->heads & 1 ? GO_ON_WITHOUT_BODY : GO_ON;
	if (status == 101 || (flow->flags & FLOW_CONNECT && status < 300))
		after = STOP_READING;
	if (UNLIKELY(!flow_has_call(flow))) {
		/* Servers send these two of their own accord. */
		if (is_service(&scope) && status != 400 && status != 408 &&
		    answer_unasked(&scope, job, flow) == CUT_CONNECTION)
			return CUT_CONNECTION;
		return after;
	}

	result = result_of_status(scope.rules, status);
	if (UNLIKELY(flow->side[CALLER].finished))
		flow->unheard = 1 + result;
	call_count(flow, result, true);
	flow->flags |= FLOW_REUSED;
	if (flow->pending > 1 && after != STOP_READING) {
		flow->pending--;
		flow->heads >>= 1;
		flow->flags &= flow->side[CALLER].finished ? ~0U : ~(FLOW_SLOW | FLOW_COUNTED);
		flow->started_ns = clock_fine_ns(scope.control);
	} else {
		call_clear(flow);
	}
	flow_schedule(flow, job->flow_id, scope.now_ns);
	return after;
}

struct answer_loop {
	struct __sk_buff *skb;
	struct scan *scan;
	struct job *job;
	struct flow *flow;
};

static long answer_step(__u32 step UNUSED, struct answer_loop *loop)
{
	int event = scan_step(loop->skb, loop->scan, true);
	enum after_status after;

	if (LIKELY(event < HTTP_ANSWERED))
		return event < 0;
	loop->scan->proven = true;
	after = answer_status(loop->job, loop->flow, event);
	if (after == GO_ON_WITHOUT_BODY)
		loop->scan->reader.flags |= HTTP_NO_BODY;
	else if (after == STOP_READING)
		loop->flow->flags |= FLOW_OPAQUE;
	else if (after == CUT_CONNECTION)
		loop->flow->phase = PHASE_CUT;
	return after >= STOP_READING;
}

/* The connection is not HTTP after all, so that it was made is its outcome. A service that speaks
 * HTTP stays watched: a stranger must not be able to talk its way out of the limits. */
INLINE void flow_is_not_http(const struct scope *scope, struct flow *flow, __u32 flow_id)
{
	bool doubtful = flow->flags & FLOW_REUSED || scope->rules->protocol == PROTOCOL_HTTP;

	call_end(flow, doubtful ? NO_OUTCOME : FAILURE_NONE);
	if (!doubtful && !(is_service(scope) && sees_requests(scope))) {
		flow->flags |= FLOW_OPAQUE;
		if (scope->endpoint->protocol != PROTOCOL_OPAQUE)
			scope->endpoint->protocol = PROTOCOL_OPAQUE;
	}
	flow->flags |= FLOW_REUSED;
	flow_schedule(flow, flow_id, scope->now_ns);
}

FUNCTION answer_read(struct __sk_buff *skb, struct job *job, struct flow *flow)
{
	struct side *server;
	struct scope scope;
	struct scan *scan;
	bool lost;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	server = &flow->side[SERVER];
	lost = server->reader.state == HTTP_LOST;
	/* With no call to decide, only a service has a use for answers: it charges for them. */
	if (lost ? !is_service(&scope) || seq_before(job->packet.seq, server->next)
		 : !reader_wants(&server->reader, &job->packet))
		goto passed;
	scan = scan_begin(&job->packet, &server->reader);
	if (!scan)
		return ACTION_PASS;
	bpf_loop(SCAN_STEPS, answer_step, &(struct answer_loop){skb, scan, job, flow}, 0);
	if (UNLIKELY(flow->phase == PHASE_CUT)) {
		flow->side[CALLER].next = job->packet.ack;
		server->next = job->packet.seq;
		return flow_refuse(job, flow, job->reason, FAREWELL_RESET);
	}
	if (lost && !scan->proven)
		return ACTION_PASS;
	server->reader = scan->reader;
	if (UNLIKELY(server->reader.state == HTTP_LOST))
		flow_is_not_http(&scope, flow, job->flow_id);
passed:
	/* A pipelined request is not late while the answer before it is still coming. */
	if (UNLIKELY(flow->pending) && flow->flags & FLOW_PIPELINED &&
	    server->reader.state > HTTP_STATUS)
		flow->started_ns = clock_fine_ns(scope.control);
	return ACTION_PASS;
}
