/* At millions of calls a second, CPUs would queue for the bucket's word. Each therefore takes a few
 * tokens in advance.
 *
 * They are good only until the coarse clock ticks, so no more pass than if each were taken singly.
 * Those left over are lost, so they come only from the very top of the bucket. */
#pragma once

#include "bucket.h"
#include "match.h"

#define ADVANCE_BELOW_TOKEN_NS 1000
#define ADVANCE_TOKENS 32
#define ADVANCE_TOP 128 /* this part of the burst */

/* Pays `rate` for some calls, unless it returns false. */
INLINE bool advance_pays(const struct scope *scope, __u32 calls)
{
	const struct limit *limit = &scope->rules->limits[METER_CALLS];
	__u64 *bucket = &scope->circuit->usage.buckets[METER_CALLS], *advance;
	const __u64 none_left = scope->now_ns << 8; /* the tokens left are added to this */
	struct cpu_counts *counts;

	if (!has_rule(scope, RULE_METER(METER_CALLS)) ||
	    limit->token_ns >= ADVANCE_BELOW_TOKEN_NS || calls > ADVANCE_TOKENS)
		return false;
	counts = cpu_counts_at(bpf_get_smp_processor_id());
	if (!counts)
		return false;
	advance = &counts->advances[INDEX(scope->circuit_id, MAX_CIRCUITS)];
	if (LIKELY(*advance - calls - none_left < ADVANCE_TOKENS)) {
		*advance -= calls;
		return true;
	}
	if (limit->fine_clock ||
	    bucket_wait_ns(bucket_less(LOAD(*bucket), limit, ADVANCE_TOKENS, scope->now_ns) +
				   limit->burst_ns - limit->burst_ns / ADVANCE_TOP,
			   limit, scope->now_ns) ||
	    !bucket_take(bucket, limit, ADVANCE_TOKENS, scope->now_ns))
		return false;
	*advance = none_left + ADVANCE_TOKENS - calls;
	return true;
}
