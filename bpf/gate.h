/* The breaker's state as the kernel sees it: one word that the daemon stores.
 *
 * The daemon adds 1 to the generation at every change of state, and calls carry the generation
 * that admitted them. Where the next state is certain, the kernel does not wait for the daemon:
 * gate_now() gives the state and generation that the daemon is about to store. */
#pragma once

#include "abi.h"

#define GATE_FOREVER (~0ULL)
#define GATE_LOW_BITS 0xfffffULL
#define HOLD_NS SECOND_NS

/* `until_ns`, kept to about a millisecond, ends an open or forced state, or a closed one's ramp. */
INLINE __u64 gate_make(enum breaker_state state, __u16 generation, __u64 until_ns)
{
	return (until_ns & ~GATE_LOW_BITS) | (__u64)generation << 4 | state;
}

INLINE enum breaker_state gate_state(__u64 gate)
{
	return (enum breaker_state)(gate & 0xf);
}

INLINE __u16 gate_generation(__u64 gate)
{
	return gate >> 4;
}

INLINE __u64 gate_until_ns(__u64 gate)
{
	return gate & ~GATE_LOW_BITS;
}

/* A tally is a count that belongs to one generation, and is 0 for any other. */
INLINE __u32 tally_read(__u64 tally, __u16 generation)
{
	return tally >> 32 == generation ? (__u32)tally : 0;
}

/* Returns the new count. */
INLINE __u32 tally_add(__u64 *tally, __u16 generation)
{
	__u64 seen = LOAD(*tally);

	if (seen >> 32 != generation)
		SWAP_IF(*tally, seen, (__u64)generation << 32);
	return (__u32)ADD(*tally, 1) + 1;
}

INLINE void tally_undo(__u64 *tally, __u16 generation)
{
	if (tally_read(LOAD(*tally), generation))
		ADD(*tally, -1);
}

/* Whether the kernel is refusing this generation's calls until the daemon opens the breaker. */
INLINE bool gate_held(const struct endpoint *endpoint, __u16 generation, __u64 now_ns)
{
	__u64 hold = LOAD(endpoint->hold);

	return now_ns < gate_until_ns(hold) && gate_generation(hold) == generation;
}

/* Whether the stored gate is surely the one in force. */
INLINE bool gate_stands(__u64 gate, __u64 now_ns)
{
	return gate_state(gate) == STATE_CLOSED ||
	       (gate_state(gate) != STATE_HALF_OPEN && now_ns < gate_until_ns(gate));
}

INLINE __u64 gate_now(const struct control *control, const struct rules *rules,
		      const struct endpoint *endpoint, __u64 now_ns)
{
	__u64 gate = LOAD(endpoint->gate);
	enum breaker_state state = gate_state(gate);
	__u16 generation = gate_generation(gate);

	if (LIKELY(gate_stands(gate, now_ns)))
		return gate;
	if (state >= STATE_FORCED_OPEN)
		return gate_make(STATE_CLOSED, generation + 1, 0);

	generation += state == STATE_OPEN;
	if (now_ns >= LOAD(control->lease_until_ns))
		return gate_make(STATE_CLOSED, generation + 1, 0);
	if (state == STATE_OPEN && LOAD(endpoint->flags) & ENDPOINT_CHECKED)
		return gate_make(STATE_OPEN, gate_generation(gate), now_ns + SECOND_NS);
	if (tally_read(LOAD(endpoint->probes_passed), generation) >= rules->probes &&
	    !gate_held(endpoint, generation, now_ns))
		return gate_make(STATE_CLOSED, generation + 1, now_ns + rules->ramp_ns);
	return gate_make(STATE_HALF_OPEN, generation, 0);
}
