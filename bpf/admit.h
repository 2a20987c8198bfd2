/* Admission: takes the tokens and slots of a call that the policy passes, or none of them. */
#pragma once

#include "job.h"

#define RAMP_FLOOR_PERCENT 10

enum charge {
	CHARGE_TAKE,
	CHARGE_REFUND,
};

/* Returns the last meter whose bucket turned out empty, or METER_COUNT. */
INLINE enum meter charge_buckets(const struct scope *scope, const struct call *call, __u64 *buckets,
				 const struct limit *limits, __u32 meters, enum charge charge)
{
	enum meter empty = METER_COUNT;

	UNROLLED
	for (int meter = 0; meter < METER_COUNT; meter++) {
		const struct limit *limit = &limits[meter];

		if (!(meters & RULE_METER(meter)))
			continue;
		if (charge == CHARGE_REFUND)
			bucket_refund(&buckets[meter], limit, call->cost[meter]);
		else if (!bucket_charge(&buckets[meter], limit, call->cost[meter],
					clock_for_limit(scope->control, limit, scope->now_ns)))
			empty = meter;
	}
	return empty;
}

INLINE enum reason charge_client(const struct scope *scope, const struct call *call,
				 enum charge charge)
{
	struct client_set *set;
	enum meter empty;
	__u32 way, meters;
	__u64 *buckets;

	set = client_meters(scope, call) ? client_set_of(call->client) : NULL;
	if (!set)
		return REASON_NONE;
	way = client_way(call->client);
	buckets = set->clients[way].buckets;
	meters = client_meters(scope, call);
	empty = charge_buckets(scope, call, buckets, scope->rules->client_limits, meters, charge);
	UNROLLED
	for (int meter = 0; meter < METER_COUNT; meter++)
		if (meters & RULE_METER(meter))
			client_keep(set, way,
				    buckets[meter] + scope->rules->client_limits[meter].burst_ns -
					    BUCKET_EPOCH_NS);
	return empty < METER_COUNT ? REASON_CLIENT_RATE + empty : REASON_NONE;
}

INLINE enum reason charge_circuit(const struct scope *scope, const struct call *call,
				  enum charge charge)
{
	enum meter empty;

	empty = charge_buckets(scope, call, scope->circuit->usage.buckets, scope->rules->limits,
			       shared_meters(scope, call), charge);
	return empty < METER_COUNT ? REASON_RATE + empty : REASON_NONE;
}

/* `circuit` and `endpoint` are NULL once they have been removed. */
INLINE void slots_return(struct circuit *circuit, struct endpoint *endpoint, __u8 slots,
			 __u32 client, __u16 generation)
{
	if (slots & SLOT_CLIENT) {
		struct client_set *set = client_set_of(client);

		if (set)
			ADD(set->connections[client_way(client)], -1);
	}
	if (circuit && slots & SLOT_CONNECTION)
		ADD(circuit->usage.connections, -1);
	if (circuit && slots & SLOT_INFLIGHT)
		ADD(circuit->usage.inflight, -1);
	if (endpoint && slots & SLOT_PROBE)
		tally_undo(&endpoint->probes_taken, generation);
}

INLINE enum reason take_connection(const struct scope *scope, struct call *call)
{
	struct client_set *set = client_set_of(call->client);
	enum reason reason = REASON_NONE;

	call->slots |= SLOT_CONNECTION;
	if (bulkhead_is_full(scope, ADD(scope->circuit->usage.connections, 1),
			     scope->rules->max_connections))
		reason = REASON_MAX_CONNECTIONS;
	if (set && counts_client_connections(scope, call)) {
		call->slots |= SLOT_CLIENT;
		if (bulkhead_is_full(scope, ADD(set->connections[client_way(call->client)], 1),
				     scope->rules->client_max_connections))
			reason = REASON_CLIENT_MAX_CONNECTIONS;
	}
	return reason;
}

INLINE enum reason take_inflight(const struct scope *scope, struct call *call)
{
	struct usage *usage = &scope->circuit->usage;
	__s64 used = ADD(usage->inflight, 1);
	enum reason reason = check_inflight(scope, call, used);

	call->slots |= SLOT_INFLIGHT;
	if (has_rule(scope, RULE_TARGET_LATENCY) && reason == REASON_NONE) {
		ADD(usage->inflight_sum, used + 1);
		ADD(usage->inflight_samples, 1);
	}
	return reason;
}

/* Takes every slot that the call asks for, and says if one was not there after all. */
INLINE enum reason take_slots(const struct scope *scope, struct call *call)
{
	enum reason reason = REASON_NONE, full = REASON_NONE;

	if (call->stages & STAGE_CONNECTIONS)
		reason = take_connection(scope, call);
	if (call->stages & STAGE_INFLIGHT && has_rule(scope, RULES_INFLIGHT))
		full = take_inflight(scope, call);
	if (call->state == STATE_HALF_OPEN &&
	    (call->stages & (STAGE_BREAKER | STAGE_ADMITTED)) == STAGE_BREAKER) {
		call->slots |= SLOT_PROBE;
		if (tally_add(&scope->endpoint->probes_taken, call->generation) >
		    scope->rules->probes)
			reason = REASON_OPEN;
	}
	if (call->state == STATE_FORCED_CLOSED)
		return REASON_NONE;
	return LESSER(reason, full);
}

/* While a breaker that has just closed ramps up, a shrinking share of calls is refused. */
INLINE bool ramp_refuses(const struct scope *scope, const struct call *call)
{
	__u64 gate = gate_now(scope->control, scope->rules, scope->endpoint, scope->now_ns);

	if (call->state != STATE_CLOSED || gate_until_ns(gate) <= scope->now_ns ||
	    (call->stages & (STAGE_BREAKER | STAGE_ADMITTED)) != STAGE_BREAKER)
		return false;
	return bpf_get_prandom_u32() % 1000 * scope->rules->ramp_ns <
	       LESSER(gate_until_ns(gate) - scope->now_ns, scope->rules->ramp_ns) *
		       (1000 - 10 * RAMP_FLOOR_PERCENT);
}

/* Keeps the earliest stage's reason. */
INLINE void note_reason(struct call *call, enum reason reason)
{
	if (UNLIKELY(reason != REASON_NONE) && reason < call->reason)
		call->reason = reason;
	FORGET();
}

/* Takes everything. Another CPU may have come between the check and this: then it notes why the
 * call should not have passed. */
INLINE void take(const struct scope *scope, struct call *call, const union ip *ip)
{
	if ((client_meters(scope, call) ||
	     (counts_client_connections(scope, call) && !(call->stages & STAGE_NO_SLOTS))) &&
	    call->client == NO_CLIENT)
		call->client = client_add(client_source(ip), scope->endpoint_id);
	if (client_meters(scope, call))
		note_reason(call, charge_client(scope, call, CHARGE_TAKE));
	if (shared_meters(scope, call))
		note_reason(call, charge_circuit(scope, call, CHARGE_TAKE));
	if (!(call->stages & STAGE_NO_SLOTS) &&
	    (call->stages & STAGE_CONNECTIONS || call->state == STATE_HALF_OPEN ||
	     has_rule(scope, RULES_INFLIGHT)))
		note_reason(call, take_slots(scope, call));
}

/* Undoes take(). */
INLINE void give_back(const struct scope *scope, struct call *call)
{
	charge_client(scope, call, CHARGE_REFUND);
	charge_circuit(scope, call, CHARGE_REFUND);
	slots_return(scope->circuit, scope->endpoint, call->slots, call->client, call->generation);
	call->slots = 0;
}

enum manner {
	MAY_REFUSE,
	MAY_DELAY, /* a refusal now is tried again, so it is not counted */
	MUST_ADMIT,
};

/* Returns why the call from `ip` is refused or, with MUST_ADMIT, why it would have been. */
INLINE enum reason admit_call(const struct scope *scope, struct call *call, const union ip *ip,
			      enum manner manner)
{
	enum reason reason;

	/* A source that is not in the table has a token, but maybe not a pipeline's worth. */
	if (client_meters(scope, call) && UNLIKELY(call->stages & STAGE_NO_DEBT))
		client_add(client_source(ip), scope->endpoint_id);
	reason = policy_check(scope, call, ip);
	if (reason == REASON_NONE && has_rule(scope, RULE_RAMP) && ramp_refuses(scope, call))
		reason = REASON_RAMP;
	call->reason = reason;
	FORGET();
	reason = call->reason;
	if (UNLIKELY(manner == MUST_ADMIT))
		call->stages &= ~STAGE_BREAKER;
	if (reason == REASON_NONE || manner == MUST_ADMIT) {
		take(scope, call, ip);
		if (UNLIKELY(call->reason != REASON_NONE) && manner != MUST_ADMIT) {
			give_back(scope, call);
			FORGET();
			reason = call->reason;
		}
	}
	if (call->state != STATE_CLOSED &&
	    (call->stages & STAGE_NO_SLOTS || !(call->stages & (STAGE_BREAKER | STAGE_ADMITTED))))
		call->generation = NO_SAY(call->generation);
	if (reason == REASON_NONE)
		return REASON_NONE;

	call->shadow = has_rule(scope, RULE_OBSERVE) && manner != MUST_ADMIT;
	if (manner == MAY_REFUSE || call->shadow)
		count_refusal(scope, reason, call->client,
			      reason_is_volume(reason) ? call->cost[METER_PACKETS]
						       : call->cost[METER_CALLS] + call->prepaid);
	if (call->shadow)
		call->generation = NO_SAY(gate_generation(LOAD(scope->endpoint->gate)));
	return has_rule(scope, RULE_OBSERVE) ? REASON_NONE : reason;
}

/* The same for job->call. */
FUNCTION admit(struct job *job, enum manner manner)
{
	struct scope scope;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return REASON_NONE;
	return BY_RULES(&scope, RULES_PLAIN,
			admit_call(&scope, &job->call, &job->packet.tuple.ip[CALLER], manner));
}
