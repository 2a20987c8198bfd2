/* Latency: the kernel's wrapping bins, turned into totals and into recent percentiles. */
#include "core/latency.h"

#include <string.h>

struct latency latency_take_new(struct latency *seen, const struct latency *current)
{
	struct latency fresh = {.sum_ns = current->sum_ns - seen->sum_ns};

	for (int bin = 0; bin < LATENCY_BINS; bin++)
		fresh.bins[bin] = current->bins[bin] - seen->bins[bin];
	*seen = *current;
	return fresh;
}

void latency_add_total(struct latency_totals *totals, const struct latency *fresh)
{
	totals->sum_ns += fresh->sum_ns;
	for (int bin = 0; bin < LATENCY_BINS; bin++)
		totals->bins[bin] += fresh->bins[bin];
}

void latency_add_recent(struct recent_latency *recent, const struct latency *fresh, uint64_t now_ns)
{
	uint64_t half = now_ns / LATENCY_HALF_NS;

	if (half > recent->half + 1)
		memset(recent->bins, 0, sizeof(recent->bins));
	else if (half > recent->half)
		memset(recent->bins[half % 2], 0, sizeof(recent->bins[0]));
	recent->half = half;
	for (int bin = 0; bin < LATENCY_BINS; bin++)
		recent->bins[half % 2][bin] += fresh->bins[bin];
}

static uint64_t recent_count(const struct recent_latency *recent, int bin, uint64_t now_ns)
{
	uint64_t half = now_ns / LATENCY_HALF_NS;

	if (half <= recent->half)
		return (uint64_t)recent->bins[0][bin] + recent->bins[1][bin];
	return half == recent->half + 1 ? recent->bins[recent->half % 2][bin] : 0;
}

uint64_t latency_percentile_ns(const struct recent_latency *recent, double share, uint64_t now_ns)
{
	uint64_t total = 0;
	double rank;

	for (int bin = 0; bin < LATENCY_BINS; bin++)
		total += recent_count(recent, bin, now_ns);
	if (!total)
		return 0;

	rank = share * (double)total;
	for (int bin = 0; bin < LATENCY_BINS - 1; bin++) {
		double count = (double)recent_count(recent, bin, now_ns);
		uint64_t start_ns = latency_bin_start_ns(bin);
		uint64_t width_ns = latency_bin_start_ns(bin + 1) - start_ns;

		if (count && rank <= count)
			return start_ns + (uint64_t)((double)width_ns * rank / count);
		rank -= count;
	}
	return latency_bin_start_ns(LATENCY_BINS - 1);
}
