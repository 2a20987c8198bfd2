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

/* Requests may be out that were never read, so answers cannot be paired with those that were. */
INLINE bool flow_is_out_of_step(const struct flow *flow)
{
	return (flow->flags & (FLOW_STRAYED | FLOW_PIPELINED)) == (FLOW_STRAYED | FLOW_PIPELINED);
}

/* Whether the caller has sent all of its request. */
INLINE bool request_is_whole(const struct flow *flow)
{
	const struct side *caller = &flow->side[CALLER];

	return caller->reader.state == READER_LOST ||
	       (caller->reader.state == READER_IDLE &&
		!seq_before(caller->next, caller->reader.at));
}

/* Whether the server owes an answer. Time that the caller takes to ask is not the server's. */
INLINE bool flow_awaits_answer(const struct scope *scope, const struct flow *flow)
{
	const struct side *server = &flow->side[SERVER];

	if (!flow->pending) /* for the greeting */
		return flow->protocol == PROTOCOL_MYSQL && flow->phase == PHASE_OPEN &&
		       flow->flags & FLOW_OPENING && !server->reader.number;
	if (flow->flags & (FLOW_PATIENT | FLOW_ANSWERING))
		return false;
	if (!(flow->flags & FLOW_PROVEN))
		return sees_turns(scope) && !sees_requests(scope);
	if (protocol_takes_turns(flow->protocol) && !(flow->flags & FLOW_HELLO) &&
	    !sees_turns(scope))
		return false;
	return flow->pending > 1 || request_is_whole(flow) || !server->window ||
	       server->ack != flow->side[CALLER].next;
}

/* How long the server has to answer; 0 is for ever. */
INLINE __u64 call_allowance_ns(const struct rules *rules, const struct flow *flow)
{
	if (flow->phase == PHASE_HANDSHAKE)
		return rules->connect_timeout_ns;
	if (flow->flags & FLOW_HELLO && rules->connect_timeout_ns)
		return LESSER(rules->timeout_ns - 1, rules->connect_timeout_ns - 1) + 1;
	return rules->timeout_ns ?: flow->protocol == PROTOCOL_DNS ? rules->connect_timeout_ns : 0;
}

/* Without turns, a TLS or opaque connection has nothing to tell after its opening. */
INLINE bool flow_needs_no_reading(const struct scope *scope, const struct flow *flow)
{
	return UNLIKELY(protocol_takes_turns(flow->protocol)) && !flow_has_call(flow) &&
	       !sees_turns(scope);
}

INLINE __u64 sooner(__u64 at_ns, __u64 from_ns, __u64 after_ns, __u64 now_ns)
{
	return after_ns && from_ns + after_ns > now_ns ? LESSER(at_ns, from_ns + after_ns) : at_ns;
}

/* Pins the flow and tells the daemon when to sweep it, or lets it go if it is closing. */
INLINE void flow_schedule_by(const struct rules *rules, struct flow *flow, __u32 flow_id,
			     __u64 now_ns)
{
	__u64 at_ns;

	if (UNLIKELY(flow->side[CALLER].finished ||
		     (flow->side[SERVER].finished && !flow_has_call(flow)))) {
		flow_unpin(flow, flow_id, now_ns);
		return;
	}
	if (flow->prompts || (flow_has_call(flow) && now_ns < flow->started_ns + 8 * SETTLE_NS))
		at_ns = now_ns + SETTLE_NS;
	else if (flow_has_call(flow) ||
		 rules->flags & (RULE_MAX_CONNECTIONS | RULE_CLIENT_MAX_CONNECTIONS))
		at_ns = now_ns + BULKHEAD_VISIT_NS;
	else
		at_ns = now_ns + IDLE_VISIT_NS;

	if (flow->phase == PHASE_HANDSHAKE || flow->pending ||
	    (flow->protocol == PROTOCOL_MYSQL && flow_has_call(flow))) {
		at_ns = sooner(at_ns, flow->started_ns, call_allowance_ns(rules, flow), now_ns);
		at_ns = sooner(at_ns, flow->started_ns, rules->slow_after_ns, now_ns);
	}
	flow_pin(flow, flow_id);
	flow_set_due(flow_id, at_ns);
}

/* The same out of line. */
FUNCTION flow_schedule(struct flow *flow, __u32 flow_id, __u64 now_ns)
{
	if (flow)
		flow_schedule_by(&circuit_at(flow->circuit_id)->rules, flow, flow_id, now_ns);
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

/* A resolver that fails one name is not sick, however often it is asked for it. */
INLINE bool question_failed_before(const struct scope *scope, const struct flow *flow)
{
	struct lessons *lessons = lessons_of(scope);
	__u16 question = flow->token | 1;
	__u32 next;

	if (!lessons)
		return false;
	if (lessons->generation != flow->generation) {
		if (flow->generation != gate_generation(gate_now(scope->control, scope->rules,
								 scope->endpoint, scope->now_ns)))
			return false;
		__builtin_memset(lessons->questions, 0, sizeof(lessons->questions));
		lessons->generation = flow->generation;
	}
	UNROLLED
	for (int i = 0; i < REMEMBERED_QUESTIONS; i++)
		if (lessons->questions[i] == question)
			return true;
	next = lessons->next_question++;
	OPAQUE(next);
	lessons->questions[next % REMEMBERED_QUESTIONS] = question;
	return false;
}

INLINE void call_time(const struct scope *scope, struct flow *flow, bool answered)
{
	__u64 waited_ns = call_waited_ns(flow, clock_fine_ns(scope->control));

	if (UNLIKELY(scope->rules->slow_after_ns) && !(flow->flags & FLOW_ANSWERING))
		call_note_slow(scope, flow, waited_ns);
	if (answered)
		latency_count(scope, waited_ns);
	if (UNLIKELY(has_rule(scope, RULE_TARGET_LATENCY)) && flow->slots & SLOT_INFLIGHT &&
	    (answered || waited_ns > scope->rules->target_latency_ns))
		latency_steer(scope, waited_ns);
}

/* Counts the present call's outcome, if it has none yet. `result` is NO_OUTCOME, FAILURE_NONE or
 * a failure; `answered` is whether an answer came. */
INLINE void call_count_in(const struct scope *scope, struct flow *flow, __u32 result, bool answered)
{
	__u32 outcome;

	if (UNLIKELY(flow->flags & FLOW_COUNTED))
		return;
	if (UNLIKELY((flow->flags & (FLOW_OPENING | FLOW_SHADOW | FLOW_TALLIED)) == FLOW_OPENING))
		count_admitted(scope, 1);
	if (answered ? LIKELY(flow->pending && !(flow->flags & FLOW_PATIENT))
		     : flow_awaits_answer(scope, flow))
		call_time(scope, flow, answered);
	flow->flags |= FLOW_COUNTED;
	if (result == NO_OUTCOME)
		return;

	outcome = result ? OUTCOME_FAILED : OUTCOME_SUCCEEDED;
	if (UNLIKELY(flow->flags & FLOW_SLOW))
		outcome += OUTCOME_SLOW_SUCCEEDED;
	if (result == FAILURE_TIMEOUT || result == FAILURE_CONNECT_TIMEOUT ||
	    result == FAILURE_HELLO_TIMEOUT)
		ADD(scope->endpoint->timed_out, 1);
	if (result >= FAILURE_TIMEOUT && flow->protocol == PROTOCOL_DNS &&
	    question_failed_before(scope, flow)) {
		outcome_count(scope->endpoint_id, NO_SAY(flow->generation), outcome, result);
		return;
	}
	flow->slots &= ~SLOT_PROBE; /* spent, not given back */
	outcome_count_in(scope, flow->generation, outcome, result);
}

/* The same out of line. */
FUNCTION call_count(struct flow *flow, __u32 result, bool answered)
{
	struct scope scope;

	if (flow && scope_open(&scope, flow->endpoint_id))
		call_count_in(&scope, flow, result, answered);
	return 0;
}

/* Forgets the present call and any that were pipelined behind it. */
INLINE void call_clear(struct flow *flow)
{
	if (flow->slots & CALL_SLOTS)
		flow_release(flow, CALL_SLOTS);
	flow->flags &= ~CALL_FLAGS;
	flow->pending = 0;
	flow->marks = 0;
}

INLINE void call_end(struct flow *flow, __u32 result)
{
	if (flow_has_call(flow))
		call_count(flow, result, false);
	call_clear(flow);
}

/* The outcome of a call that got as far as a connection, and ends without an answer: a success
 * where a connection is all there is to see. */
INLINE __u32 call_result_of_connecting(const struct scope *scope, const struct flow *flow)
{
	bool sees_more = sees_requests(scope) || (sees_turns(scope) && expected_protocol(scope));

	if (flow->phase != PHASE_OPEN || flow->flags & FLOW_REUSED ||
	    (flow->pending && (flow->flags & FLOW_PROVEN || sees_turns(scope))))
		return NO_OUTCOME;
	if (flow->slots & SLOT_PROBE && !(scope->endpoint->flags & ENDPOINT_NEEDS_ANSWER))
		return FAILURE_NONE;
	return sees_more || (sees_turns(scope) && flow->slots & SLOT_PROBE) ? NO_OUTCOME
									    : FAILURE_NONE;
}

/* Answers no longer pair with requests: a subscription, replication, compression. */
INLINE void flow_becomes_tunnel(struct flow *flow, __u32 flow_id, __u64 now_ns)
{
	flow->flags |= FLOW_UNREAD | FLOW_PATIENT;
	call_end(flow, flow->flags & FLOW_REUSED ? NO_OUTCOME : FAILURE_NONE);
	flow_schedule(flow, flow_id, now_ns);
}

/* Ends the flow's call and gives back all that it holds. The record stays for a while, so that
 * retransmissions are known for what they are. */
INLINE void flow_retire(struct flow *flow, __u32 flow_id, __u32 result, __u64 useful_until_ns)
{
	call_end(flow, result);
	flow_release(flow, CONNECTION_SLOTS);
	flow_unpin(flow, flow_id, useful_until_ns);
}
