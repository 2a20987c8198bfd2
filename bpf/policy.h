/* The policy: may this call pass, and if not, for what reason?
 *
 * policy_check() only reads, and is all that XDP runs. TC runs it too and then takes what the
 * call uses (admit.h), so a packet is charged once however many hooks it meets. */
#pragma once

#include "bucket.h"
#include "clients.h"
#include "gate.h"

enum stage {
	/* Bits 0 to 3 are RULE_METER()s. */
	STAGE_CONNECTIONS = 1 << 4,
	STAGE_INFLIGHT = 1 << 5,
	STAGE_SHED = 1 << 6,
	STAGE_BREAKER = 1 << 7,
	STAGE_NO_SLOTS = 1 << 8, /* the caller may be forged: look at bulkheads, take nothing */
	STAGE_ADMITTED = 1 << 9, /* the breaker admitted its handshake, under `generation` */
	STAGE_QUEUED = 1 << 10,	 /* behind another request, and a flow holds one probe at most */
	STAGE_NO_DEBT = 1 << 11, /* a stranger's segment could hold a thousand requests */
};

#define STAGE_RATE RULE_METER(METER_CALLS)
#define STAGE_VOLUME (RULE_METER(METER_PACKETS) | RULE_METER(METER_BYTES))

/* Most circuits have no other flags, and get a copy of the policy that is cut down to these. */
#define RULES_PLAIN \
	(RULE_METER(METER_CALLS) | RULE_METER(METER_CONNECTS) | RULE_SERVICE | RULE_DROP | \
	 RULE_BREAKER | RULE_TURNS | RULE_MAX_CONNECTIONS | RULE_MAX_INFLIGHT)

struct call {
	/* What it asks for. */
	__u32 cost[METER_COUNT];
	__u16 stages;
	__u8 classes; /* enum caller_class */

	/* What it gets. */
	__u8 slots;
	__u8 reason; /* within admit() */
	__u32 client;
	__u64 wait_ns; /* if refused: until another try may pass */
	__u16 generation;
	__u8 state;
	bool shadow;
	bool prepaid; /* it is one call more than it costs */
};

/* A generation that is not in force, for calls whose outcomes must decide nothing. */
#define NO_SAY(generation) ((generation) ^ 0x8000)

/* `segments` is how many packets a GSO or GRO packet is on the wire. */
INLINE void call_for_packet(struct call *call, const struct packet *packet, __u32 segments)
{
	call->stages = STAGE_VOLUME;
	call->cost[METER_PACKETS] = segments;
	call->cost[METER_BYTES] =
		packet->ip_len + (segments - 1) * (packet->payload_at - packet->ip_at);
	if (packet->tuple.transport == IPPROTO_UDP) {
		call->stages |= STAGE_RATE | STAGE_BREAKER;
		call->cost[METER_CALLS] = segments;
	}
}

INLINE void call_for_syn(struct call *call, const struct scope *scope, const struct packet *packet)
{
	call->stages |= RULE_METER(METER_CONNECTS) | STAGE_CONNECTIONS;
	call->stages |= is_service(scope) ? STAGE_NO_SLOTS : 0;
	call->cost[METER_CONNECTS] = 1;
	call->cost[METER_CALLS] = 1;
	/* A health check must get as far as naming its path. */
	if (has_rule(scope, RULE_EXEMPT_PATHS) && !packet->payload_len)
		return;
	call->stages |= STAGE_SHED | STAGE_BREAKER;
	if (!sees_requests(scope) || packet->payload_len)
		call->stages |= STAGE_RATE;
}

INLINE __u32 shared_meters(const struct scope *scope, const struct call *call)
{
	return has_rule(scope, call->stages & RULES_METERS);
}

INLINE __u32 client_meters(const struct scope *scope, const struct call *call)
{
	if (call->classes & CALLER_PROXY)
		return 0;
	return has_rule(scope, RULES_CLIENT_METERS) >> METER_COUNT & call->stages;
}

INLINE bool counts_client_connections(const struct scope *scope, const struct call *call)
{
	return call->stages & STAGE_CONNECTIONS && has_rule(scope, RULE_CLIENT_MAX_CONNECTIONS) &&
	       !(call->classes & CALLER_PROXY);
}

/* The first meter whose bucket is empty, or METER_COUNT. */
INLINE enum meter check_buckets(const struct scope *scope, struct call *call, const __u64 *buckets,
				const struct limit *limits, __u32 meters)
{
	UNROLLED
	for (int meter = 0; meter < METER_COUNT; meter++) {
		const struct limit *limit = &limits[meter];
		__u64 bucket, now_ns;

		if (!(meters & RULE_METER(meter)))
			continue;
		bucket = LOAD(buckets[meter]);
		now_ns = clock_for_limit(scope->control, limit, scope->now_ns);
		if (meter == METER_CALLS && call->stages & STAGE_NO_DEBT)
			bucket = bucket_less(bucket, limit, call->cost[meter] - 1, now_ns);
		call->wait_ns = bucket_wait_ns(bucket, limit, now_ns);
		if (call->wait_ns)
			return meter;
	}
	return METER_COUNT;
}

/* Whether a bulkhead of `size`, with `used` taken by others, refuses. Only the daemon's sweep
 * brings back the slots of vanished peers, so without it none refuses. */
INLINE bool bulkhead_is_full(const struct scope *scope, __s64 used, __u32 size)
{
	return size && used >= size && daemon_is_alive(scope);
}

INLINE enum reason check_inflight(const struct scope *scope, const struct call *call, __s64 used)
{
	const struct rules *rules = scope->rules;

	if (call->stages & STAGE_INFLIGHT && bulkhead_is_full(scope, used, rules->max_inflight))
		return REASON_MAX_INFLIGHT;
	if (call->stages & STAGE_SHED && has_rule(scope, RULE_TARGET_LATENCY) &&
	    bulkhead_is_full(scope, used,
			     call->classes & CALLER_PREFERRED ? rules->shed_preferred_above
							      : rules->shed_above))
		return REASON_SHED;
	return REASON_NONE;
}

INLINE enum reason check_limits(const struct scope *scope, struct call *call, const union ip *ip)
{
	const struct usage *usage = &scope->circuit->usage;
	const struct rules *rules = scope->rules;
	const struct client_set *set = NULL;
	enum meter meter;

	/* The client's limits come first, so that a heavy source spends only its own tokens. */
	if (client_meters(scope, call) || counts_client_connections(scope, call)) {
		call->client = BLURRED(client_find(scope, ip));
		set = client_set_of(call->client);
	}
	if (set) {
		meter = check_buckets(scope, call, set->clients[client_way(call->client)].buckets,
				      rules->client_limits, client_meters(scope, call));
		if (meter < METER_COUNT)
			return REASON_CLIENT_RATE + meter;
	}
	meter = check_buckets(scope, call, usage->buckets, rules->limits,
			      shared_meters(scope, call));
	if (meter < METER_COUNT)
		return REASON_RATE + meter;

	if (set && counts_client_connections(scope, call) &&
	    bulkhead_is_full(scope, set->connections[client_way(call->client)],
			     rules->client_max_connections))
		return REASON_CLIENT_MAX_CONNECTIONS;
	if (call->stages & STAGE_CONNECTIONS && has_rule(scope, RULE_MAX_CONNECTIONS) &&
	    bulkhead_is_full(scope, LOAD(usage->connections), rules->max_connections))
		return REASON_MAX_CONNECTIONS;
	if (call->stages & (STAGE_INFLIGHT | STAGE_SHED) && has_rule(scope, RULES_INFLIGHT))
		return check_inflight(scope, call, LOAD(usage->inflight));
	return REASON_NONE;
}

INLINE enum reason check_breaker(const struct scope *scope, struct call *call, __u64 gate)
{
	const struct endpoint *endpoint = scope->endpoint;

	if (call->state == STATE_OPEN || call->state == STATE_FORCED_OPEN) {
		call->wait_ns = gate_until_ns(gate) - scope->now_ns;
		return REASON_OPEN;
	}
	if (UNLIKELY(gate_held(endpoint, call->generation, scope->now_ns)))
		return REASON_OPEN;
	if (call->state == STATE_HALF_OPEN && !(call->stages & STAGE_ADMITTED) &&
	    (call->stages & STAGE_QUEUED ||
	     tally_read(LOAD(endpoint->probes_taken), call->generation) >= scope->rules->probes))
		return REASON_OPEN;
	return REASON_NONE;
}

/* Strikes out the stages that do not apply to the call, and checks the rest. */
INLINE enum reason policy_check(const struct scope *scope, struct call *call, const union ip *ip)
{
	__u64 gate = LOAD(scope->endpoint->gate);
	enum reason reason = REASON_NONE;

	if (UNLIKELY(!gate_stands(gate, scope->now_ns)))
		gate = BLURRED(
			gate_now(scope->control, scope->rules, scope->endpoint, scope->now_ns));
	if (call->generation != gate_generation(gate))
		call->stages &= ~STAGE_ADMITTED;
	call->generation = gate_generation(gate);
	call->state = gate_state(gate);
	call->client = NO_CLIENT;
	call->classes |= match_caller(scope, ip);

	if (UNLIKELY(call->classes & CALLER_EXEMPT || caller_is_outside(scope, call->classes))) {
		call->stages = 0;
		call->classes |= CALLER_EXEMPT;
	} else if (UNLIKELY(call->state == STATE_FORCED_CLOSED)) {
		/* Slots are still counted, so that the bulkheads are right when the bypass ends. */
		call->stages &= STAGE_CONNECTIONS | STAGE_INFLIGHT | STAGE_NO_SLOTS;
	} else {
		if (has_rule(scope, RULES_METERS | RULES_PER_CLIENT | RULE_MAX_CONNECTIONS |
					    RULES_INFLIGHT))
			reason = check_limits(scope, call, ip);
		if (reason == REASON_NONE && call->stages & STAGE_BREAKER)
			reason = check_breaker(scope, call, gate);
	}
	return reason;
}

INLINE bool reason_is_volume(enum reason reason)
{
	return (1 << reason) & (1 << REASON_PACKET_RATE | 1 << REASON_BYTE_RATE |
				1 << REASON_CLIENT_PACKET_RATE | 1 << REASON_CLIENT_BYTE_RATE);
}

/* Whether the refusal is a plain drop, with no reply. */
INLINE bool refusal_is_silent(const struct scope *scope, const struct packet *packet,
			      enum reason reason)
{
	return has_rule(scope, RULE_DROP) || reason_is_volume(reason) ||
	       (is_service(scope) && packet->tuple.transport == IPPROTO_UDP &&
		!packet->tuple.is_query && expected_protocol(scope) != PROTOCOL_DNS);
}

INLINE void count_calls(const struct scope *scope, enum fate_of_call fate, __u32 count)
{
	struct cpu_counts *counts = cpu_counts_at(bpf_get_smp_processor_id());

	if (counts)
		counts->calls[fate][INDEX(scope->endpoint_id, MAX_ENDPOINTS)] += count;
}

INLINE void count_admitted(const struct scope *scope, __u32 count)
{
	count_calls(scope, CALLS_ADMITTED, count);
}

INLINE void count_refusal(const struct scope *scope, enum reason reason, __u32 client, __u32 count)
{
	if (reason == REASON_OPEN) {
		count_calls(scope, CALLS_REFUSED_OPEN, count);
	} else if (reason == REASON_RAMP) {
		count_calls(scope, CALLS_REFUSED_RAMP, count);
	} else {
		struct cpu_counts *counts = cpu_counts_at(bpf_get_smp_processor_id());

		if (counts)
			counts->refusals[INDEX(scope->circuit_id, MAX_CIRCUITS)]
				.by_reason[INDEX(reason, REASON_SLOTS)] += count;
		if (has_rule(scope, RULES_PER_CLIENT) && reason >= REASON_CLIENT_RATE &&
		    reason <= REASON_CLIENT_MAX_CONNECTIONS)
			client_refused(client, count, scope->now_ns);
	}
}
