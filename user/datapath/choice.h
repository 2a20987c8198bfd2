/* Which devices get which programs: a pure function of the tables, settings and network. */
#pragma once

#include "datapath/network.h"
#include "datapath/routes.h"

/* What the circuits ask of the devices. */
struct demand {
	bool everywhere;    /* a service, or discovery */
	bool service_drops; /* a service has traffic that XDP could drop */
	bool upstream_drops;
};

struct choice {
	bool needed; /* the one input: an upstream's traffic can leave by it */
	bool tc;
	bool stacked; /* its packets have already crossed another chosen device */
	enum xdp_mode xdp;
	const char *xdp_reason;
};

struct demand choice_demand(const struct tables *tables);
void choice_destinations(const struct tables *tables, struct destinations *destinations);

/* Completes `choices`, which has a record for each of the network's devices. */
void choice_make(const struct network *network, const struct text_list *patterns, enum xdp_mode xdp,
		 struct demand demand, struct choice *choices);
