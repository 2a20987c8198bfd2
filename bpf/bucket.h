/* The token bucket.
 *
 * Its state is one word, the time at which it was last empty, so CPUs share it without a lock,
 * 0 is a full bucket, and a change of rate or burst leaves an empty bucket empty. A taker needs
 * one whole token and may leave a debt: that way a packet larger than the burst is not starved,
 * and the debt keeps the long-run rate exact. */
#pragma once

#include "abi.h"

/* Added to the time, so that a bucket can have been filling since before the machine booted. */
#define BUCKET_EPOCH_NS (1ULL << 60)

/* 0 if there is a token now. */
INLINE __u64 bucket_wait_ns(__u64 bucket, const struct limit *limit, __u64 now_ns)
{
	__u64 token_at = bucket + limit->token_ns, now = now_ns + BUCKET_EPOCH_NS;

	return token_at > now ? token_at - now : 0;
}

INLINE __u64 bucket_cost_ns(const struct limit *limit, __u32 tokens)
{
	return tokens * limit->token_ns +
	       (((__u64)tokens * limit->token_fraction + (1U << 31)) >> 32);
}

/* What the bucket would be with that many tokens less. */
INLINE __u64 bucket_less(__u64 bucket, const struct limit *limit, __u32 tokens, __u64 now_ns)
{
	__u64 full = now_ns + BUCKET_EPOCH_NS - limit->burst_ns;

	return (bucket < full ? full : bucket) + bucket_cost_ns(limit, tokens);
}

/* Takes the tokens whether or not they are there, and tells whether the first one was. */
INLINE bool bucket_charge(__u64 *bucket, const struct limit *limit, __u32 tokens, __u64 now_ns)
{
	__u64 full = now_ns + BUCKET_EPOCH_NS - limit->burst_ns;
	__u64 cost_ns = bucket_cost_ns(limit, tokens);
	__u64 seen = LOAD(*bucket);

	/* Whoever beats this swap has itself cut the bucket down to its burst. */
	if (seen < full && SWAP_IF(*bucket, seen, full + cost_ns))
		return true;
	return !bucket_wait_ns(ADD(*bucket, cost_ns), limit, now_ns);
}

INLINE void bucket_refund(__u64 *bucket, const struct limit *limit, __u32 tokens)
{
	ADD(*bucket, -bucket_cost_ns(limit, tokens));
}

/* Takes the tokens, or leaves the bucket as it was. */
INLINE bool bucket_take(__u64 *bucket, const struct limit *limit, __u32 tokens, __u64 now_ns)
{
	if (bucket_wait_ns(LOAD(*bucket), limit, now_ns))
		return false;
	if (bucket_charge(bucket, limit, tokens, now_ns))
		return true;
	bucket_refund(bucket, limit, tokens);
	return false;
}

#ifndef __bpf__
/* `burst` is at least 1 and takes at most a year to fill; a token takes at most a day. */
INLINE struct limit limit_make(double per_second, double burst, __u64 tick_ns)
{
	double token_ns = (double)SECOND_NS / per_second;
	struct limit limit = {.token_ns = (__u64)token_ns,
			      .burst_ns = (__u64)(token_ns * burst + 1)};

	limit.token_fraction = (__u32)((token_ns - (double)limit.token_ns) * 4294967296.0);
	/* A tick's worth of tokens must fit beside the one being waited for, and ticks come late.
	 */
	limit.fine_clock = limit.burst_ns - limit.token_ns < 8 * tick_ns;
	return limit;
}
#endif
