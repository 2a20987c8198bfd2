/* Counts an outcome, and holds the endpoint at once when it is the one that trips the breaker. */
#pragma once

#include "flows.h"

INLINE void hold_endpoint(const struct scope *scope, __u16 generation)
{
	if (gate_held(scope->endpoint, generation, scope->now_ns))
		return;
	STORE(scope->endpoint->hold, gate_make(STATE_OPEN, generation, scope->now_ns + HOLD_NS));
	wake_daemon(scope->endpoint_id);
}

INLINE void decide_closed(const struct scope *scope, __u16 generation, enum outcome outcome)
{
	struct endpoint *endpoint = scope->endpoint;
	__u32 hold_after = scope->rules->hold_after;

	if (outcome == OUTCOME_SUCCEEDED || outcome == OUTCOME_SLOW_SUCCEEDED) {
		if (UNLIKELY(tally_read(LOAD(endpoint->streak), generation)))
			STORE(endpoint->streak, (__u64)generation << 32);
	} else if (outcome != OUTCOME_SLOW &&
		   tally_add(&endpoint->streak, generation) >= hold_after && hold_after &&
		   daemon_is_alive(scope)) {
		hold_endpoint(scope, generation);
	} else if (!LOAD(endpoint->woken)) {
		STORE(endpoint->woken, 1);
		wake_daemon(scope->endpoint_id);
	}
}

INLINE void decide_half_open(const struct scope *scope, __u16 generation, enum outcome outcome)
{
	if (outcome == OUTCOME_SUCCEEDED) {
		tally_add(&scope->endpoint->probes_passed, generation);
		wake_daemon(scope->endpoint_id);
	} else {
		hold_endpoint(scope, generation);
	}
}

/* Linux 6.1 forgets the bound of a value that was put on the stack before the test. */
INLINE void outcome_add(__u64 counts[OUTCOME_COUNT], __u64 outcome)
{
	OPAQUE(outcome);
	if (outcome < OUTCOME_COUNT)
		ADD(counts[outcome], 1);
}

/* `failure` is an enum failure or an HTTP status; FAILURE_NONE for a success. */
INLINE void outcome_count_in(const struct scope *scope, __u32 generation, __u64 outcome,
			     __u32 failure)
{
	struct endpoint *endpoint = scope->endpoint;
	__u64 gate = gate_now(scope->control, scope->rules, endpoint, scope->now_ns);

	if (UNLIKELY(gate_generation(gate) != generation)) {
		outcome_add(endpoint->late, outcome);
		return;
	}
	if (UNLIKELY(failure)) {
		/* One-way datagrams have no successes to end a streak, so time does. */
		if (failure == FAILURE_PORT_UNREACHABLE &&
		    scope->now_ns > endpoint->failed_at_ns + scope->rules->window_ns)
			STORE(endpoint->streak, (__u64)generation << 32);
		endpoint->last_failure = failure;
		endpoint->failed_at_ns = scope->now_ns;
	}
	outcome_add(endpoint->deciding, outcome);
	if (!has_rule(scope, RULE_BREAKER) || endpoint->flags & ENDPOINT_CATCH_ALL)
		return;
	if (LIKELY(gate_state(gate) == STATE_CLOSED))
		decide_closed(scope, generation, outcome);
	else if (gate_state(gate) == STATE_HALF_OPEN)
		decide_half_open(scope, generation, outcome);
}

/* The same out of line. */
FUNCTION outcome_count(__u32 endpoint_id, __u32 generation, __u64 outcome, __u32 failure)
{
	struct scope scope;

	if (scope_open(&scope, endpoint_id))
		outcome_count_in(&scope, generation, outcome, failure);
	return 0;
}

/* The inverse of latency_bin_start_ns(). */
INLINE __u64 latency_bin(__u64 latency_ns)
{
	__u64 steps = latency_ns >> 13, doublings = 0;

	for (int shift = 16; shift; shift /= 2) {
		/* 1 if steps >> shift is still 4 or more. */
		__u64 more = (3 - (steps >> shift)) >> 63;

		if (shift >= 8 && LIKELY(!more))
			continue;
		OPAQUE(more);
		doublings += more * shift;
		steps >>= more * shift;
	}
	return doublings * 4 + steps;
}

INLINE void latency_count(const struct scope *scope, __u64 latency_ns)
{
	struct latency *latency = latency_at(scope->endpoint_id);
	__u64 bin = latency_bin(latency_ns);

	if (!latency)
		return;
	OPAQUE(bin);
	ADD(latency->bins[bin < LATENCY_BINS ? bin : LATENCY_BINS - 1], 1);
	ADD(latency->sum_ns, latency_ns);
}

/* What the daemon steers `target-latency` by. */
INLINE void latency_steer(const struct scope *scope, __u64 latency_ns)
{
	struct usage *usage = &scope->circuit->usage;

	ADD(usage->timed_ns, latency_ns);
	ADD(usage->timed_calls, 1);
	if (latency_ns > scope->rules->target_latency_ns)
		ADD(usage->timed_over_target, 1);
}
