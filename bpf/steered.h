/* The table of steered connections: finding, taking and keeping a slot. */
#pragma once

#include "flows.h"
#include "steering.h"

ARRAY(shunt_steered, ARRAY, steered, STEERED_SLOTS, BPF_F_MMAPABLE)
ARRAY(shunt_steer_sets, ARRAY, steer_set, STEERED_SLOTS / STEERED_WAYS, 0)

_Static_assert(STEERED_WAYS == FLOW_WAYS, "for tagged_place() and lowest_way()");

#define NO_SLOT (~0U)
#define STEERED_BRIEF_S 4

INLINE struct flow_key slot_key(const struct control *control, const struct tuple *tuple)
{
	__u64 hash = hash_mix(control->seed[0], tuple->port[CALLER] << 16 | tuple->port[SERVER]);

	hash = hash_end(control, hash_ip(hash_ip(hash, &tuple->ip[CALLER]), &tuple->ip[SERVER]));
	return (struct flow_key){.set = (hash >> 32) * (STEERED_SLOTS / STEERED_WAYS) >> 32,
				 .tag = (__u32)(hash >> 8) | 1};
}

FUNCTION slot_find(const struct tuple *tuple)
{
	const struct control *control = the_control();
	const struct steer_set *set;
	const struct steered *slot;
	struct flow_key key;
	__u32 id;

	if (!tuple)
		return NO_SLOT;
	key = slot_key(control, tuple);
	set = steer_set_at(key.set);
	if (!set)
		return NO_SLOT;
	id = tagged_place(set->tags, key);
	slot = steered_at(id);
	return slot && slot->caller_port == tuple->port[CALLER] &&
			       slot->server_port == tuple->port[SERVER] &&
			       ip_same(&slot->caller, &tuple->ip[CALLER]) &&
			       ip_same(&slot->server, &tuple->ip[SERVER])
		       ? id
		       : NO_SLOT;
}

/* Takes the slot of the tuple's set that has been free the longest. */
FUNCTION slot_add(const struct tuple *tuple, __u32 now_s)
{
	const struct control *control = the_control();
	__u32 victim, lowest;
	struct steer_set *set;
	struct steered *slot;
	struct flow_key key;

	if (!tuple)
		return NO_SLOT;
	key = slot_key(control, tuple);
	set = steer_set_at(key.set);
	if (!set)
		return NO_SLOT;
	victim = lowest_way(set->until_s, &lowest);
	OPAQUE(victim);
	victim %= STEERED_WAYS;
	slot = steered_at(key.set * STEERED_WAYS + victim);
	if (!slot || lowest >= now_s ||
	    !SWAP_IF(set->until_s[victim], lowest, now_s + STEERED_BRIEF_S))
		return NO_SLOT;
	*slot = (struct steered){.caller = tuple->ip[CALLER],
				 .server = tuple->ip[SERVER],
				 .caller_port = tuple->port[CALLER],
				 .server_port = tuple->port[SERVER]};
	STORE(set->tags[victim], key.tag);
	return key.set * STEERED_WAYS + victim;
}

/* How long after a packet its slot is kept. A free one still works until it is taken. */
INLINE __u32 slot_life_s(const struct steered *slot)
{
	if (slot->state == STEERED_ANSWERED || (slot->state == STEERED_AHEAD && !slot->caller_done))
		return STEERED_IDLE_S;
	return slot->caller_done ? 0 : STEERED_BRIEF_S;
}

INLINE void slot_keep(__u32 id, const struct steered *slot, __u64 now_ns)
{
	struct steer_set *set = steer_set_at(id / STEERED_WAYS);
	__u32 until_s = clock_seconds(now_ns) + slot_life_s(slot), way = flow_way(id);

	if (set && set->until_s[way] != until_s)
		set->until_s[way] = until_s;
}

INLINE bool slot_is_free(__u32 id, __u64 now_ns)
{
	const struct steer_set *set = steer_set_at(id / STEERED_WAYS);

	return !set || set->until_s[flow_way(id)] < clock_seconds(now_ns);
}
