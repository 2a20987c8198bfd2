/* The outcomes of an endpoint's calls over a sliding window. */
#pragma once

#include <stdint.h>

#include "abi.h"

#define WINDOW_SLOTS 10

struct window_counts {
	uint64_t ended;
	uint64_t failed; /* of `ended` */
	uint64_t timed;	 /* calls known to be slow or not: they ended in time, or outlasted it */
	uint64_t slow;	 /* of `timed` */
};

/* It slides by a tenth of its length at a time. */
struct window {
	struct window_counts sum;
	struct window_counts slots[WINDOW_SLOTS];
	struct window_counts seen; /* the running totals at the last update */
	uint64_t seen_at_ns;
	uint64_t slot_began_ns;
	uint32_t slot;
};

/* `totals` are running totals by enum outcome. This one forgets all that they hold so far. */
void window_clear(struct window *window, const __u64 totals[static OUTCOME_COUNT], uint64_t now_ns);
/* Slides the window up to now, and adds what is new in `totals`. */
void window_update(struct window *window, const __u64 totals[static OUTCOME_COUNT],
		   uint64_t length_ns, uint64_t now_ns);
