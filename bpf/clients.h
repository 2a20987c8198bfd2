/* The table of sources for the `client-` limits: fixed memory, whatever the number of sources.
 *
 * A newcomer replaces the client of its set that has the least to lose. A heavy source has spent
 * the most, so a crowd of light ones never pushes it out. */
#pragma once

#include "hash.h"
#include "match.h"

#define NO_CLIENT (~0U)
#define KEEP_REFUSED_NS (10 * SECOND_NS)

struct client_key {
	__u32 set;
	__u32 tag;
};

/* As in struct client. */
INLINE __u64 client_source(const union ip *ip)
{
	return ip_is_ipv4(ip) ? ip->halves[1] : ip->halves[0];
}

INLINE struct client_key client_key(const struct scope *scope, __u64 source)
{
	const struct control *control = scope->control;
	__u64 seed = control->seed[0] + scope->rules->serial * HASH_ODD;
	__u64 hash = hash_end(control, hash_mix(seed, source));

	return (struct client_key){.set = (hash >> 50) % CLIENT_SETS,
				   .tag = (__u32)(hash >> 18) | 1};
}

/* A client's number is set * CLIENT_WAYS + way. */
INLINE struct client_set *client_set_of(__u32 client)
{
	return client_set_at(client / CLIENT_WAYS);
}

INLINE __u64 client_way(__u32 client)
{
	return INDEX(client, CLIENT_WAYS);
}

INLINE __u32 client_find(const struct scope *scope, const union ip *ip)
{
	struct client_key key = client_key(scope, client_source(ip));
	const struct client_set *set = client_set_at(key.set);

	if (!set)
		return NO_CLIENT;
	UNROLLED
	for (__u32 way = 0; way < CLIENT_WAYS; way++)
		if (set->tags[way] == key.tag)
			return key.set * CLIENT_WAYS + way;
	return NO_CLIENT;
}

/* Returns NO_CLIENT if every place has connections: such a source goes unlimited. */
FUNCTION client_add(__u64 source, __u32 endpoint_id)
{
	__u32 victim = CLIENT_WAYS, tag;
	__u64 lowest = ~0ULL;
	struct client_set *set;
	struct client_key key;
	struct client *client;
	struct scope scope;

	if (!scope_open(&scope, endpoint_id))
		return NO_CLIENT;
	key = client_key(&scope, source);
	set = client_set_at(key.set);
	if (!set)
		return NO_CLIENT;
	for (__u32 way = 0; way < CLIENT_WAYS; way++) {
		if (set->tags[way] == key.tag)
			return key.set * CLIENT_WAYS + way;
		if (set->connections[way] <= 0 && set->full_at_ns[way] < lowest) {
			lowest = set->full_at_ns[way];
			victim = way;
		}
	}
	if (victim >= CLIENT_WAYS)
		return NO_CLIENT;
	victim = client_way(victim);
	tag = LOAD(set->tags[victim]);
	if (tag != key.tag && SWAP_IF(set->tags[victim], tag, key.tag)) {
		client = &set->clients[victim];
		*client = (struct client){.source = {source, source >> 32},
					  .circuit_serial = scope.rules->serial};
		set->full_at_ns[victim] = scope.now_ns;
	}
	return LOAD(set->tags[victim]) == key.tag ? key.set * CLIENT_WAYS + victim : NO_CLIENT;
}

INLINE void client_keep(struct client_set *set, __u32 way, __u64 until_ns)
{
	if (set->full_at_ns[way] < until_ns)
		set->full_at_ns[way] = until_ns;
}

INLINE void client_refused(__u32 client, __u32 count, __u64 now_ns)
{
	struct client_set *set = client_set_of(client);

	if (!set)
		return;
	/* Only a ranking reads this, so a count lost between CPUs is not worth an atomic. */
	set->clients[client_way(client)].refused += count;
	client_keep(set, client_way(client), now_ns + KEEP_REFUSED_NS);
}
