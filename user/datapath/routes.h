/* Which devices the traffic to a set of addresses and prefixes can leave by.
 *
 * Rules can send a packet to any routing table, by its source or its mark, so the best route of
 * every table counts, with all its paths and at every metric: a failover then finds the programs
 * already there. */
#pragma once

#include "base/address.h"
#include "datapath/netlink.h"

struct destinations {
	struct prefix *items;
	size_t count;
	bool has_length[IP_BITS + 1];
};

/* One path of a route. */
struct route {
	struct prefix prefix;
	uint32_t table;
	uint32_t device; /* 0 if it leads nowhere */
	bool local;	 /* the addresses are this host's */
};

typedef void route_visit(void *context, const struct route *route);

/* Add them all, then sort them, which drops repeats. */
void destinations_add(struct destinations *destinations, const struct prefix *prefix);
void destinations_sort(struct destinations *destinations);
void destinations_release(struct destinations *destinations);

/* Whether an RTM_NEWROUTE or RTM_DELROUTE message has to do with any of them. */
bool routes_concern(const struct destinations *destinations, const struct nlmsghdr *message);

/* Visits those of `routes` that some destination's traffic can take. It sorts `routes`. */
void routes_choose(const struct destinations *destinations, struct route *routes, size_t count,
		   route_visit *visit, void *context);
/* The same with the kernel's routes. */
int routes_read(const struct destinations *destinations, struct netlink *netlink,
		route_visit *visit, void *context, struct error *error);
