/* The life of a flow's call: its deadlines, and the ways in which it ends. */
#pragma once

#include "outcome.h"

/* How long a connection may stay without a request before its handshake is its outcome. It is
 * also the pace at which a waiting call is looked at. */
#define SETTLE_NS SECOND_NS
#define BULKHEAD_VISIT_NS (5 * SECOND_NS)
#define IDLE_VISIT_NS (60 * SECOND_NS)

/* Besides FAILURE_NONE and the failures. */
#define NO_OUTCOME (~0U)

INLINE bool flow_has_call(const struct flow *flow)
{
	return flow->pending || flow->flags & FLOW_OPENING;
}

/* Whether the present call is an HTTP request that the server has had the chance to answer.
 * Time that the caller takes to send it is not the server's. */
INLINE bool flow_awaits_answer(const struct flow *flow)
{
	const struct side *caller = &flow->side[CALLER], *server = &flow->side[SERVER];

	if (!flow->pending || !(flow->flags & FLOW_HTTP))
		return false;
	return flow->pending > 1 || caller->reader.state <= HTTP_IDLE || !server->window ||
	       server->ack != caller->next;
}

INLINE __u64 sooner(__u64 at_ns, __u64 from_ns, __u64 after_ns, __u64 now_ns)
{
	return after_ns && from_ns + after_ns > now_ns ? LESSER(at_ns, from_ns + after_ns) : at_ns;
}

/* Pins the flow and tells the daemon when to sweep it, or lets it go if it is closing. */
FUNCTION flow_schedule(struct flow *flow, __u32 flow_id, __u64 now_ns)
{
	const struct circuit *circuit;
	const struct rules *rules;
	__u64 at_ns;

	if (!flow)
		return 0;
	circuit = circuit_at(flow->circuit_id);
	if (!circuit)
		return 0;
	if (flow->side[CALLER].finished || (flow->side[SERVER].finished && !flow_has_call(flow))) {
		flow_unpin(flow, flow_id, now_ns);
		return 0;
	}
	rules = &circuit->rules;
	if (flow->prompts || (flow_has_call(flow) && now_ns < flow->started_ns + 8 * SETTLE_NS))
		at_ns = now_ns + SETTLE_NS;
	else if (flow_has_call(flow) || rules->max_connections || rules->client_max_connections)
		at_ns = now_ns + BULKHEAD_VISIT_NS;
	else
		at_ns = now_ns + IDLE_VISIT_NS;

	if (flow->phase == PHASE_HANDSHAKE) {
		at_ns = sooner(at_ns, flow->started_ns, rules->connect_timeout_ns, now_ns);
	} else if (flow->pending) {
		at_ns = sooner(at_ns, flow->started_ns, rules->timeout_ns, now_ns);
		at_ns = sooner(at_ns, flow->started_ns, rules->slow_after_ns, now_ns);
	}
	flow_pin(flow, flow_id);
	flow_set_due(flow_id, at_ns);
	return 0;
}

INLINE __u64 call_waited_ns(const struct flow *flow, __u64 now_ns)
{
	return now_ns > flow->started_ns ? now_ns - flow->started_ns : 0;
}

INLINE void call_note_slow(const struct scope *scope, struct flow *flow, __u64 waited_ns)
{
	if (!scope->rules->slow_after_ns || waited_ns < scope->rules->slow_after_ns ||
	    flow->flags & (FLOW_SLOW | FLOW_COUNTED))
		return;
	flow->flags |= FLOW_SLOW;
	outcome_count(scope->endpoint_id, flow->generation, OUTCOME_SLOW, FAILURE_SLOW);
}

/* Counts the present call's outcome, if it has none yet. `result` is NO_OUTCOME, FAILURE_NONE or
 * a failure; `answered` is whether a status line came. */
FUNCTION call_count(struct flow *flow, __u32 result, bool answered)
{
	struct scope scope;
	__u32 outcome;

	if (!flow || flow->flags & FLOW_COUNTED || !scope_open(&scope, flow->endpoint_id))
		return 0;
	if ((flow->flags & (FLOW_OPENING | FLOW_SHADOW)) == FLOW_OPENING)
		count_admitted(&scope, 1);
	if (answered ? flow->pending : flow_awaits_answer(flow)) {
		__u64 waited_ns = call_waited_ns(flow, clock_fine_ns(scope.control));
		__u64 target_ns = scope.rules->target_latency_ns;

		call_note_slow(&scope, flow, waited_ns);
		if (answered)
			latency_count(&scope, waited_ns);
		if (target_ns && flow->slots & SLOT_INFLIGHT && (answered || waited_ns > target_ns))
			latency_steer(&scope, waited_ns);
	}
	flow->flags |= FLOW_COUNTED;
	if (result == NO_OUTCOME)
		return 0;

	outcome = result ? OUTCOME_FAILED : OUTCOME_SUCCEEDED;
	if (flow->flags & FLOW_SLOW)
		outcome += OUTCOME_SLOW_SUCCEEDED;
	if (result == FAILURE_TIMEOUT || result == FAILURE_CONNECT_TIMEOUT)
		ADD(scope.endpoint->timed_out, 1);
	flow->slots &= ~SLOT_PROBE; /* spent, not given back */
	outcome_count(scope.endpoint_id, flow->generation, outcome, result);
	return 0;
}

/* Forgets the present call and any that were pipelined behind it. */
INLINE void call_clear(struct flow *flow)
{
	if (flow->slots & CALL_SLOTS)
		flow_release(flow, CALL_SLOTS);
	flow->flags &= ~CALL_FLAGS;
	flow->pending = 0;
	flow->heads = 0;
}

INLINE void call_end(struct flow *flow, __u32 result)
{
	if (flow_has_call(flow))
		call_count(flow, result, false);
	call_clear(flow);
}

/* The outcome of a call that got as far as a connection, and ends without an HTTP answer: a
 * success where a connection is all there is to see. */
INLINE __u32 call_result_of_connecting(const struct scope *scope, const struct flow *flow)
{
	if (flow->phase != PHASE_OPEN || flow->flags & (FLOW_HTTP | FLOW_REUSED))
		return NO_OUTCOME;
	if (flow->slots & SLOT_PROBE)
		return scope->endpoint->flags & ENDPOINT_NEEDS_ANSWER && sees_requests(scope)
			       ? NO_OUTCOME
			       : FAILURE_NONE;
	return sees_requests(scope) ? NO_OUTCOME : FAILURE_NONE;
}

/* Ends the flow's call and gives back all that it holds. The record stays for a while, so that
 * retransmissions are known for what they are. */
INLINE void flow_retire(struct flow *flow, __u32 flow_id, __u32 result, __u64 useful_until_ns)
{
	call_end(flow, result);
	flow_release(flow, CONNECTION_SLOTS);
	flow_unpin(flow, flow_id, useful_until_ns);
}
