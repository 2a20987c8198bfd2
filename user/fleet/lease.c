/* A host's part of one circuit's `fleet-rate`. No I/O. */
#include "fleet/lease.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

#define START_PART 0.05
#define LEAST_RATE (1 / 86400.0) /* for limit_make() */

/* Sums over ten thousand hosts must keep all their digits in the script's JSON, which has 14. */
#define MOST_DEMAND 1e7

/* Demand is the mean over the last second; for a low rate, over the time of some twenty calls. */
#define SHORTEST_SAMPLE_S 0.22
#define LONGEST_SAMPLE_S 15.0
#define CALLS_PER_SAMPLE 5

void lease_observe(struct lease *lease, const struct settings *settings, uint64_t calls,
		   uint64_t now_ns)
{
	double sample_s =
		fmin(fmax(CALLS_PER_SAMPLE / settings->fleet_rate.per_second, SHORTEST_SAMPLE_S),
		     LONGEST_SAMPLE_S);
	__typeof__(&lease->samples[0]) oldest = lease->samples,
				       newest = oldest + DEMAND_SAMPLES - 1;
	double elapsed_s;

	for (size_t i = 0; !newest->at_ns && i < DEMAND_SAMPLES; i++) {
		lease->samples[i].at_ns = now_ns;
		lease->samples[i].calls = calls;
	}
	elapsed_s = (double)(now_ns - oldest->at_ns) / SECOND_NS;
	lease->demand = (double)(calls - oldest->calls) / fmax(elapsed_s, SHORTEST_SAMPLE_S);
	if ((double)(now_ns - newest->at_ns) / SECOND_NS < sample_s)
		return;
	memmove(oldest, oldest + 1, (DEMAND_SAMPLES - 1) * sizeof(*oldest));
	newest->at_ns = now_ns;
	newest->calls = calls;
}

json_t *lease_request(const struct lease *lease, const struct settings *settings)
{
	/* A share above the host's own `rate` would be lost to the fleet. */
	double usable = fmin(settings->rates[METER_CALLS].per_second ?: MOST_DEMAND, MOST_DEMAND);

	return must(json_pack("[o, I, I, b]",
			      json_sprintf("%.12g", settings->fleet_rate.per_second),
			      (json_int_t)llround(1000 * fmin(lease->demand, usable)),
			      (json_int_t)lease->grant.share, settings->mode == MODE_OBSERVE));
}

struct rate lease_rate(const struct lease *lease, const struct settings *settings)
{
	const struct rate *fleet = &settings->fleet_rate, *own = &settings->rates[METER_CALLS];
	struct rate rate = {settings->fleet_start_rate ?: START_PART * fleet->per_second, 0};

	if (lease_is_granted(lease))
		rate.per_second = fmin(lease->grant.lowest, fleet->per_second) *
				  lease->grant.share / WHOLE_SHARE;
	rate.per_second = fmax(rate.per_second, LEAST_RATE);
	rate.burst = fmax(fleet->burst * rate.per_second / fleet->per_second, 1);
	if (own->per_second)
		return (struct rate){fmin(rate.per_second, own->per_second),
				     fmin(rate.burst, own->burst)};
	return rate;
}
