/* Adaptive shedding: finds how many calls in flight a server bears within `target-latency`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "portable.h"

/* How often shed_step() wants to be called: at ten times a server's capacity, each moment of
 * delay in noticing costs nine more to work off. */
#define SHED_STEP_NS (20 * MS_NS)

/* Not 0, which would also stop the kernel from counting the calls in flight. */
#define SHED_NO_LIMIT (1U << 30)

/* Running totals, but for `inflight`. */
struct shed_sample {
	uint64_t answered;
	uint64_t answered_ns;
	uint64_t late; /* the answered calls that missed the target */
	uint64_t admitted;
	uint64_t shed;
	uint64_t inflight;
};

struct shed {
	bool limiting;
	double limit;
	double flowing; /* the part of `limit` that throughput accounts for */
	double extra;	/* and the rest */

	struct shed_sample last;
	uint64_t stepped_at_ns;

	/* Sums in which the past fades. */
	struct {
		double seconds, answered, answered_ns, late, admitted;
	} recent;

	uint64_t timely_at_ns; /* when answers were last on time, or there were none to wait for */
	uint64_t heard_at_ns;  /* when a call was last answered, or there was none to wait for */
	uint64_t unheard;      /* calls admitted since then */

	struct shed_sample span; /* the totals when the present second of limiting began */
	uint64_t span_at_ns;
};

void shed_start(struct shed *shed, const struct shed_sample *sample, uint64_t now_ns);
void shed_step(struct shed *shed, const struct shed_sample *sample, uint64_t target_ns,
	       uint64_t now_ns);

/* A call is shed when this many are in flight. */
uint32_t shed_above(const struct shed *shed);
uint32_t shed_preferred_above(const struct shed *shed);

/* Whether calls miss the target although nearly all are shed. */
bool shed_is_futile(const struct shed *shed, uint64_t target_ns);
