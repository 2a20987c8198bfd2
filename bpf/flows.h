/* The table of flows: finding, locking, replacing.
 *
 * It is an array of sets, so a look-up costs no helper call. Only a flow that holds no slot and
 * no call can be replaced: losing one of those loses no count. */
#pragma once

#include "admit.h"

#define NO_FLOW (~0U)
#define LOCK_SPINS (1 << 16)

struct flow_key {
	__u32 set;
	__u32 tag;
};

INLINE struct flow_key flow_key(const struct scope *scope, const struct tuple *tuple)
{
	const struct control *control = scope->control;
	__u64 rest = (__u64)scope->endpoint->serial << 32 | (__u32)tuple->port[CALLER] << 16 |
		     tuple->query_id;
	__u64 hash = hash_ip(hash_mix(control->seed[0], rest), &tuple->ip[CALLER]);

	hash = hash_end(control, hash_mix(hash, tuple->ip[SERVER].halves[1]));
	return (struct flow_key){.set = ((hash >> 32) * control->flow_sets >> 32) +
					(is_service(scope) ? control->flow_sets : 0),
				 .tag = (__u32)(hash >> 8) | 1};
}

INLINE bool flow_is(const struct flow *flow, const struct scope *scope, const struct tuple *tuple)
{
	return flow->endpoint_serial == scope->endpoint->serial &&
	       flow->tuple.port[CALLER] == tuple->port[CALLER] &&
	       flow->tuple.query_id == tuple->query_id && flow->tuple.is_query == tuple->is_query &&
	       ip_same(&flow->tuple.ip[CALLER], &tuple->ip[CALLER]) &&
	       ip_same(&flow->tuple.ip[SERVER], &tuple->ip[SERVER]);
}

/* The number of the first of a set's places that has the key's tag, or NO_FLOW. */
INLINE __u32 tagged_place(const __u32 tags[static FLOW_WAYS], struct flow_key key)
{
	UNROLLED
	for (__u32 way = 0; way < FLOW_WAYS; way++)
		if (tags[way] == key.tag)
			return key.set * FLOW_WAYS + BLURRED(way);
	return NO_FLOW;
}

/* The flow that has the tuple's tag. It is the tuple's only if flow_is() says so. */
INLINE __u32 flow_find(const struct scope *scope, const struct tuple *tuple)
{
	struct flow_key key = flow_key(scope, tuple);
	const struct flow_set *set = flow_set_at(key.set);

	return set ? tagged_place(set->tags, key) : NO_FLOW;
}

struct lock_wait {
	struct flow *flow;
};

static long flow_lock_spin(__u32 spin UNUSED, struct lock_wait *wait)
{
	return !LOAD(wait->flow->lock) && SWAP_IF(wait->flow->lock, 0, 1);
}

FUNCTION flow_lock_slowly(struct flow *flow)
{
	struct lock_wait wait = {flow};

	/* The loop counts the spin that succeeds, so one more stands for failure. */
	return flow && bpf_loop(LOCK_SPINS, flow_lock_spin, &wait, 0) < LOCK_SPINS;
}

/* The two directions and the sweep may run on different CPUs. A bpf_spin_lock would forbid the
 * helper calls that read a packet. This lock gives up if its holder has lost its CPU. */
INLINE bool flow_lock(struct flow *flow)
{
	return LIKELY(SWAP_IF(flow->lock, 0, 1)) || flow_lock_slowly(flow);
}

INLINE void flow_unlock(struct flow *flow)
{
	RELEASE(flow->lock);
}

INLINE __u64 flow_way(__u32 flow_id)
{
	return INDEX(flow_id, FLOW_WAYS);
}

INLINE void flow_rank(__u32 flow_id, __u32 rank)
{
	struct flow_set *set = flow_set_at(flow_id / FLOW_WAYS);

	if (set)
		set->ranks[flow_way(flow_id)] = rank;
}

INLINE void flow_set_due(__u32 flow_id, __u64 at_ns)
{
	struct due *due = due_at(flow_id / FLOW_WAYS);

	if (due)
		STORE(due->at_ns[flow_way(flow_id)], at_ns);
}

INLINE void flow_pin(struct flow *flow, __u32 flow_id)
{
	if (LIKELY(flow->flags & FLOW_PINNED))
		return;
	flow_rank(flow_id, RANK_PINNED);
	flow->flags |= FLOW_PINNED;
}

/* Lets the flow be replaced: after those that are worth keeping for less long. */
INLINE void flow_unpin(struct flow *flow, __u32 flow_id, __u64 useful_until_ns)
{
	flow->flags &= ~FLOW_PINNED;
	flow_rank(flow_id, useful_until_ns >> 26);
	flow_set_due(flow_id, 0);
}

/* Gives back those of `slots` that the flow holds. */
INLINE void flow_release_now(struct flow *flow, __u32 slots)
{
	struct endpoint *endpoint = endpoint_at(flow->endpoint_id);
	struct circuit *circuit = circuit_at(flow->circuit_id);

	slots_return(circuit->rules.serial == flow->circuit_serial ? circuit : NULL,
		     endpoint->serial == flow->endpoint_serial ? endpoint : NULL,
		     flow->slots & slots, flow->client, flow->generation);
	flow->slots &= ~slots;
}

/* The same out of line. */
FUNCTION flow_release(struct flow *flow, __u32 slots)
{
	if (flow)
		flow_release_now(flow, slots);
	return 0;
}

/* Makes a locked flow, which holds nothing, a blank one for the job's tuple. */
FUNCTION flow_blank(const struct job *job, struct flow *flow)
{
	const __u32 from = __builtin_offsetof(struct flow, started_ns);
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return 0;
	__builtin_memset(&flow->started_ns, 0, sizeof(*flow) - from);
	FORGET(); /* see ZERO() */
	flow->tuple = job->packet.tuple;
	/* A MySQL server speaks first, so its silence is an unanswered call. */
	flow->protocol =
		scope.rules->protocol
			?: (scope.endpoint->protocol == PROTOCOL_MYSQL ? PROTOCOL_MYSQL : 0);
	flow->flags = flow->protocol ? FLOW_PROVEN : 0;
	flow->endpoint_serial = scope.endpoint->serial;
	flow->endpoint_id = scope.endpoint_id;
	flow->circuit_serial = scope.rules->serial;
	flow->circuit_id = scope.circuit_id;
	flow->started_ns = scope.now_ns;
	flow_unpin(flow, job->flow_id, scope.now_ns + 3 * SECOND_NS);
	return 0;
}

enum flow_search {
	FLOW_ABSENT,
	FLOW_LOCKED,
	FLOW_BUSY,
};

/* Finds and locks the job's flow, and sets job->flow_id and `found`. */
INLINE enum flow_search flow_search(const struct scope *scope, struct job *job, struct flow **found)
{
	struct flow *flow;

	job->flow_id = flow_find(scope, &job->packet.tuple);
	flow = flow_at(job->flow_id);
	if (!flow)
		return FLOW_ABSENT;
	if (UNLIKELY(!flow_lock(flow))) {
		job->flow_id = NO_FLOW;
		return FLOW_BUSY;
	}
	if (LIKELY(flow_is(flow, scope, &job->packet.tuple))) {
		*found = flow;
		return FLOW_LOCKED;
	}
	flow_unlock(flow);
	job->flow_id = NO_FLOW;
	return FLOW_ABSENT;
}

/* The same out of line, for the rarer paths. */
FUNCTION flow_open(struct job *job)
{
	struct scope scope;
	struct flow *flow;

	return job && scope_open(&scope, job->endpoint_id) ? flow_search(&scope, job, &flow)
							   : FLOW_ABSENT;
}

INLINE __u32 lowest_way(const __u32 ranks[static FLOW_WAYS], __u32 *rank)
{
	__u32 victim = 0, lowest = ~0U;

	UNROLLED
	for (__u32 way = 0; way < FLOW_WAYS; way++) {
		/* Arithmetic, not a branch: the verifier would follow each of 2^16 ways. */
		__u64 lower = ((__u64)ranks[way] - lowest) >> 32;

		OPAQUE(lower);
		lowest ^= (lowest ^ ranks[way]) & lower;
		victim ^= (victim ^ way) & lower;
	}
	*rank = lowest;
	return victim;
}

/* Gives a job that has no flow a blank, locked one, unless its set is full. */
FUNCTION flow_add(struct job *job)
{
	__u32 victim, lowest;
	struct flow_set *set;
	struct flow_key key;
	struct scope scope;
	struct flow *flow;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return FLOW_ABSENT;
	key = flow_key(&scope, &job->packet.tuple);
	set = flow_set_at(key.set);
	if (!set)
		return FLOW_ABSENT;
	victim = lowest_way(set->ranks, &lowest);
	flow = flow_at(key.set * FLOW_WAYS + victim);
	if (lowest == RANK_PINNED || !flow || !flow_lock(flow))
		return FLOW_ABSENT;
	if (flow->flags & FLOW_PINNED) {
		flow_unlock(flow);
		return FLOW_ABSENT;
	}
	job->flow_id = key.set * FLOW_WAYS + victim;
	flow_blank(job, flow);
	set->tags[flow_way(victim)] = key.tag;
	return FLOW_LOCKED;
}

INLINE void flow_close_job(const struct job *job)
{
	struct flow *flow = flow_at(job->flow_id);

	if (flow)
		flow_unlock(flow);
}

/* Moves what admit() has just given the job's call into its flow. */
INLINE void flow_receive(struct flow *flow, const struct job *job)
{
	const struct call *call = &job->call;

	if (UNLIKELY(flow->slots & SLOT_PROBE) && flow->generation != call->generation)
		flow_release(flow, SLOT_PROBE);
	flow->generation = call->generation;
	flow->slots |= call->slots;
	if (UNLIKELY(call->slots & SLOT_CLIENT))
		flow->client = call->client;
	flow->flags &= ~(FLOW_SHADOW | FLOW_EXEMPT);
	flow->flags |= (call->shadow ? FLOW_SHADOW : 0) |
		       (call->classes & CALLER_EXEMPT ? FLOW_EXEMPT : 0);
}
