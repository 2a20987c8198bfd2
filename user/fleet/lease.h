/* A host's part of one circuit's `fleet-rate`: the demand that it measures, and what it admits. */
#pragma once

#include <jansson.h>

#include "core/settings.h"

#define WHOLE_SHARE 1000000000 /* as in script.lua */
#define DEMAND_SAMPLES 4

/* What the server has given. */
struct grant {
	uint32_t share;		/* of WHOLE_SHARE */
	double lowest, highest; /* `fleet-rate` among the members; 0 before the first grant */
};

/* It starts as zero. */
struct lease {
	struct grant grant;
	double demand; /* calls a second */
	struct {
		uint64_t at_ns, calls;
	} samples[DEMAND_SAMPLES]; /* oldest first */
};

/* `calls` is a running total of those that the rate admitted or refused. */
void lease_observe(struct lease *lease, const struct settings *settings, uint64_t calls,
		   uint64_t now_ns);

/* A new array: the lease as a beat asks for it. */
json_t *lease_request(const struct lease *lease, const struct settings *settings);

/* The limit on calls for the kernel: the share, within the circuit's own `rate`. */
struct rate lease_rate(const struct lease *lease, const struct settings *settings);

static inline bool lease_is_granted(const struct lease *lease)
{
	return lease->grant.lowest > 0;
}
