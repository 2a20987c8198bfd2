/* Moves a circuit's limit on calls while calls go on. */
#include "datapath/pace.h"

#include <math.h>
#include <sys/param.h>

#include "bucket.h"

static double token_ns(const struct limit *limit)
{
	return (double)limit->token_ns + ldexp(limit->token_fraction, -32);
}

/* A bucket holds time, so at a hundred times the rate it would hold a hundred times the tokens, or
 * the debt. This is what to add to it so that it does not. */
static int64_t correction_ns(uint64_t bucket, const struct limit *old, const struct limit *new,
			     uint64_t now_ns)
{
	double credit_ns = (double)(int64_t)(now_ns + BUCKET_EPOCH_NS - bucket);
	double wanted_ns = credit_ns * token_ns(new) / token_ns(old);

	if (credit_ns >= (double)old->burst_ns)
		return (int64_t)fmin(0, credit_ns - (double)new->burst_ns);
	return (int64_t)(credit_ns - fmax(wanted_ns, -(double)BUCKET_EPOCH_NS));
}

void pace_set(struct tables *tables, uint32_t circuit, struct rate rate, uint64_t now_ns)
{
	struct limit *limit = &tables->circuits[circuit].rules.limits[METER_CALLS];
	struct limit new = limit_make(rate.per_second, rate.burst, tables->control->tick_ns);
	__u64 *bucket = &tables->circuits[circuit].usage.buckets[METER_CALLS];
	int64_t shift_ns = correction_ns(LOAD(*bucket), limit, &new, now_ns);

	/* In this order, a call that comes in between finds no fewer tokens than there are. */
	__atomic_add_fetch(bucket, MIN(shift_ns, 0), __ATOMIC_SEQ_CST);
	STORE(limit->token_ns, new.token_ns);
	STORE(limit->token_fraction, new.token_fraction);
	STORE(limit->burst_ns, new.burst_ns);
	STORE(limit->fine_clock, new.fine_clock);
	__atomic_add_fetch(bucket, MAX(shift_ns, 0), __ATOMIC_SEQ_CST);
}

struct rate pace_get(const struct tables *tables, uint32_t circuit)
{
	const struct rules *rules = &tables->circuits[circuit].rules;
	const struct limit *limit = &rules->limits[METER_CALLS];

	if (!(rules->flags & RULE_METER(METER_CALLS)))
		return (struct rate){0};
	return (struct rate){SECOND_NS / token_ns(limit),
			     (double)limit->burst_ns / token_ns(limit)};
}

uint64_t pace_mark(const struct tables *tables, uint32_t circuit, uint64_t now_ns)
{
	const struct circuit *record = &tables->circuits[circuit];

	/* The programs' clock may be a tick behind. */
	return bucket_less(LOAD(record->usage.buckets[METER_CALLS]),
			   &record->rules.limits[METER_CALLS], 0,
			   now_ns - tables->control->tick_ns);
}

uint64_t pace_taken_since(const struct tables *tables, uint32_t circuit, uint64_t mark)
{
	const struct circuit *record = &tables->circuits[circuit];
	uint64_t bucket = LOAD(record->usage.buckets[METER_CALLS]);

	if (bucket <= mark)
		return 0;
	return llround((double)(bucket - mark) / token_ns(&record->rules.limits[METER_CALLS]));
}
