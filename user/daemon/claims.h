/* Turns targets into the endpoints and prefixes that they call for now, each with one owner. */
#pragma once

#include "daemon/agent.h"

struct claim {
	struct place place;
	uint32_t bits; /* IP_BITS unless it is a prefix */
	const struct target *target;
	struct live_circuit *circuit;
	struct live_endpoint *endpoint; /* for the caller to fill in */
};

struct claims {
	struct claim *items; /* sorted by place and bits, and distinct in those */
	size_t count;
};

/* Of every circuit's `wanted` targets. Where names or `:PORT` targets meet on one address, a
 * written address beats a name, a name beats `:PORT`, and then the first circuit by name wins. */
struct claims claims_gather(struct agent *agent);
void claims_release(struct claims *claims);

struct claim *claims_find(const struct claims *claims, const struct place *place, uint32_t bits);
