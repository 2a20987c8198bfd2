/* Seeded hashes for the tables, so that a stranger cannot aim at one set. */
#pragma once

#include "abi.h"

#define HASH_ODD 0x9e3779b97f4a7c15ULL

INLINE __u64 hash_fold(__u64 hash)
{
	return hash ^ hash >> 32;
}

INLINE __u64 hash_mix(__u64 hash, __u64 word)
{
	return hash_fold((hash ^ word) * HASH_ODD);
}

/* The upper half is the better one. */
INLINE __u64 hash_end(const struct control *control, __u64 hash)
{
	return hash * control->seed[1];
}

INLINE __u64 hash_ip(__u64 hash, const union ip *ip)
{
	return hash_mix(hash_mix(hash, ip->halves[0]), ip->halves[1]);
}

/* A path's hash is control->seed[0] with each byte mixed in. */
INLINE __u64 path_hash(const struct control *control, const char *path)
{
	__u64 hash = control->seed[0];

	while (*path)
		hash = hash_mix(hash, (__u8)*path++);
	return hash;
}
