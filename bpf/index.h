/* The hash table from an address and port to an endpoint's id.
 *
 * A slot is one word, (tag << 16 | id), so the daemon and the kernel can both fill one without
 * a lock. A place lives within INDEX_PROBES slots of its home and never moves. */
#pragma once

#include "hash.h"

#define INDEX_EMPTY 0U
#define INDEX_REMOVED 1U /* free to fill, but a search goes on past it */

struct index_key {
	__u32 home;
	__u32 tag; /* already shifted, and never 0 */
};

/* A port and a transport as one word, as they lie in a struct place. */
INLINE __u32 door_of(__be16 port, __u8 transport)
{
	return port | transport << 16;
}

INLINE struct index_key index_key(const struct control *control, const union ip *ip, __u32 door)
{
	/* The first term is 0 for IPv4. Swapped, a pool's addresses differ in their low bits. */
	__u64 rest = hash_fold(hash_end(control, ip->halves[0])) ^ hash_end(control, door);
	__u64 hash = hash_end(control,
			      hash_mix(control->seed[0] ^ rest, __builtin_bswap64(ip->halves[1])));

	return (struct index_key){.home = hash >> 48, .tag = (__u32)(hash >> 32 | 1) << 16};
}

INLINE bool index_has_tag(__u32 slot, struct index_key key)
{
	return (slot & 0xffff0000U) == key.tag;
}

INLINE __u32 *index_free_slot(struct control *control, struct index_key key)
{
	__u32 *home = &control->index[key.home & 0xffff];

	UNROLLED
	for (__u32 i = 0; i < INDEX_PROBES; i++)
		if (home[i] <= INDEX_REMOVED)
			return &home[i];
	return 0;
}

INLINE bool index_claim(__u32 *slot, __u32 value)
{
	return SWAP_IF(*slot, LOAD(*slot) & INDEX_REMOVED, value);
}

/* Publishes an endpoint whose record is complete. Fails if there is no room, or if a rival with
 * the same tag takes the slot first: most likely the same place, so search again. */
INLINE bool index_insert(struct control *control, struct index_key key, __u32 id)
{
	__u32 *slot = index_free_slot(control, key);

	if (slot && index_claim(slot, key.tag | id))
		return true;
	if (!slot || index_has_tag(LOAD(*slot), key))
		return false;
	slot = index_free_slot(control, key);
	return slot && index_claim(slot, key.tag | id);
}

INLINE void index_remove(struct control *control, struct index_key key, __u32 id)
{
	for (__u32 i = 0; i < INDEX_PROBES; i++)
		SWAP_IF(control->index[key.home + i], key.tag | id, INDEX_REMOVED);
}
