/* The two clocks: a free one that moves in ticks, and a fine one that costs a helper call. */
#pragma once

#include "maps.h"

INLINE __u64 clock_coarse_ns(const struct control *control)
{
	return bpf_jiffies64() * control->tick_ns + LOAD(control->clock_offset_ns);
}

INLINE __u64 clock_fine_ns(const struct control *control)
{
	return control->tick_ns ? bpf_ktime_get_ns() : control->clock_offset_ns;
}

INLINE __u64 clock_for_limit(const struct control *control, const struct limit *limit,
			     __u64 coarse_ns)
{
	return UNLIKELY(limit->fine_clock) ? clock_fine_ns(control) : coarse_ns;
}

/* Roughly seconds, and never 0. */
INLINE __u32 clock_seconds(__u64 now_ns)
{
	return (now_ns >> 30) + 1;
}

/* Keeps the coarse clock just behind the fine one. Each correction downwards comes closer to
 * the instant of a tick, so it settles. */
INLINE void clock_align(struct control *control)
{
	__u64 coarse_ns = clock_coarse_ns(control);
	__u64 lag_ns = clock_fine_ns(control) - coarse_ns;

	if (lag_ns > 4 * control->tick_ns)
		STORE(control->clock_offset_ns, control->clock_offset_ns + lag_ns);
}
