/* Latency: the kernel's wrapping bins, turned into totals and into recent percentiles. */
#pragma once

#include <stdint.h>

#include "abi.h"

#define LATENCY_HALF_NS (5 * SECOND_NS)

/* All answers so far. */
struct latency_totals {
	uint64_t sum_ns;
	uint64_t bins[LATENCY_BINS];
};

/* The answers of the present LATENCY_HALF_NS and of the one before. All zero is none. */
struct recent_latency {
	uint64_t half; /* the time of the last addition, in LATENCY_HALF_NS */
	uint32_t bins[2][LATENCY_BINS];
};

/* Returns what `current` holds beyond `seen`, which then catches up. */
struct latency latency_take_new(struct latency *seen, const struct latency *current);

void latency_add_total(struct latency_totals *totals, const struct latency *fresh);
void latency_add_recent(struct recent_latency *recent, const struct latency *fresh,
			uint64_t now_ns);

/* The time within which `share` of recent answers came; 0 if there were none. */
uint64_t latency_percentile_ns(const struct recent_latency *recent, double share, uint64_t now_ns);
