/* Which devices the traffic to a set of addresses and prefixes can leave by. */
#include "datapath/routes.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"

#define LOOPBACK_INDEX 1 /* in every namespace */

/* ---- Destinations ---- */

void destinations_add(struct destinations *destinations, const struct prefix *prefix)
{
	destinations->items = array_grow(destinations->items, destinations->count, sizeof(*prefix));
	destinations->items[destinations->count++] = *prefix;
	destinations->has_length[prefix->bits] = true;
}

void destinations_sort(struct destinations *destinations)
{
	struct prefix *items = destinations->items;
	size_t last = 0;

	if (!items)
		return;
	qsort(items, destinations->count, sizeof(*items), prefix_compare);
	for (size_t i = 1; i < destinations->count; i++)
		if (prefix_compare(&items[last], &items[i]))
			items[++last] = items[i];
	destinations->count = last + 1;
}

void destinations_release(struct destinations *destinations)
{
	free(destinations->items);
	*destinations = (struct destinations){};
}

/* The destinations within `prefix` follow one another from this position on. */
static size_t first_within(const struct destinations *destinations, const struct prefix *prefix)
{
	size_t low = 0, high = destinations->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (prefix_compare(&destinations->items[middle], prefix) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool is_within(const struct destinations *destinations, size_t position,
		      const struct prefix *prefix)
{
	return position < destinations->count &&
	       prefix_contains(prefix, &destinations->items[position].ip);
}

/* Whether `prefix` is part of a wider destination. */
static bool is_part(const struct destinations *destinations, const struct prefix *prefix)
{
	for (uint32_t bits = 0; bits < prefix->bits; bits++) {
		struct prefix wider;

		if (!destinations->has_length[bits])
			continue;
		wider = prefix_make(&prefix->ip, bits);
		if (bsearch(&wider, destinations->items, destinations->count, sizeof(wider),
			    prefix_compare))
			return true;
	}
	return false;
}

static bool overlaps(const struct destinations *destinations, const struct prefix *prefix)
{
	return is_within(destinations, first_within(destinations, prefix), prefix) ||
	       is_part(destinations, prefix);
}

/* ---- Choosing ---- */

/* The local table comes first, as in the kernel's rules; then by table, longest prefix first. */
static int compare_routes(const void *a, const void *b)
{
	const struct route *left = a, *right = b;
	uint32_t left_rank = left->table - RT_TABLE_LOCAL,
		 right_rank = right->table - RT_TABLE_LOCAL;

	if (left_rank != right_rank)
		return left_rank < right_rank ? -1 : 1;
	return (int)right->prefix.bits - (int)left->prefix.bits;
}

/* Whether `best`, an earlier route to the same destination, leaves no traffic for `route`. */
static bool hides(const struct route *best, const struct route *route)
{
	if (!best)
		return false;
	if (best->table == route->table)
		return best->prefix.bits > route->prefix.bits;
	return best->table == RT_TABLE_LOCAL && best->local;
}

void routes_choose(const struct destinations *destinations, struct route *routes, size_t count,
		   route_visit *visit, void *context)
{
	AUTO_FREE const struct route **best = must(calloc(destinations->count + 1, sizeof(void *)));

	if (count)
		qsort(routes, count, sizeof(*routes), compare_routes);
	for (size_t i = 0; i < count; i++) {
		const struct route *route = &routes[i];
		bool taken = is_part(destinations, &route->prefix);

		for (size_t at = first_within(destinations, &route->prefix);
		     is_within(destinations, at, &route->prefix); at++) {
			/* ::/0 holds the mapped IPv4 addresses, but does not route them. */
			if (ip_is_v4(&destinations->items[at].ip) != ip_is_v4(&route->prefix.ip) ||
			    hides(best[at], route))
				continue;
			best[at] = route;
			taken = true;
		}
		if (taken && route->device)
			visit(context, route);
	}
}

/* ---- The kernel's routes ---- */

struct harvest {
	const struct destinations *destinations;
	struct route *routes;
	size_t count;
};

static bool read_prefix(const struct nlmsghdr *message, struct prefix *prefix)
{
	const struct rtmsg *info = mnl_nlmsg_get_payload(message);
	const struct nlattr *address = netlink_find(message, sizeof(*info), RTA_DST);

	if ((info->rtm_family != AF_INET && info->rtm_family != AF_INET6) ||
	    info->rtm_flags & RTM_F_CLONED)
		return false;
	prefix->ip = ip_from_bytes(info->rtm_family,
				   address ? mnl_attr_get_payload(address) : &in6addr_any);
	prefix->bits = info->rtm_dst_len + (info->rtm_family == AF_INET ? IPV4_MAPPED_BITS : 0);
	return true;
}

bool routes_concern(const struct destinations *destinations, const struct nlmsghdr *message)
{
	struct prefix prefix;

	return read_prefix(message, &prefix) && overlaps(destinations, &prefix);
}

static void keep_path(struct harvest *harvest, struct route route, uint32_t device)
{
	route.device = device;
	harvest->routes = array_grow(harvest->routes, harvest->count, sizeof(route));
	harvest->routes[harvest->count++] = route;
}

static void keep_paths(struct harvest *harvest, struct route route, const struct nlattr *multipath)
{
	struct rtnexthop *hop = mnl_attr_get_payload(multipath);
	int left = mnl_attr_get_payload_len(multipath);

	while (left >= (int)sizeof(*hop) && RTNH_OK(hop, left)) {
		keep_path(harvest, route, hop->rtnh_ifindex);
		left -= RTNH_ALIGN(hop->rtnh_len);
		hop = RTNH_NEXT(hop);
	}
}

/* Keeps only what matters, so that a router's full table takes no memory. */
static void keep_route(void *context, const struct nlmsghdr *message)
{
	const struct rtmsg *info = mnl_nlmsg_get_payload(message);
	struct route route = {.local = info->rtm_type == RTN_LOCAL};
	struct harvest *harvest = context;
	const struct nlattr *multipath;

	if (!read_prefix(message, &route.prefix) || !overlaps(harvest->destinations, &route.prefix))
		return;
	route.table = netlink_u32(netlink_find(message, sizeof(*info), RTA_TABLE));
	multipath = netlink_find(message, sizeof(*info), RTA_MULTIPATH);
	if (route.local)
		keep_path(harvest, route, LOOPBACK_INDEX);
	else if (info->rtm_type >= RTN_BLACKHOLE)
		keep_path(harvest, route, 0);
	else if (multipath)
		keep_paths(harvest, route, multipath);
	else
		keep_path(harvest, route,
			  netlink_u32(netlink_find(message, sizeof(*info), RTA_OIF)));
}

int routes_read(const struct destinations *destinations, struct netlink *netlink,
		route_visit *visit, void *context, struct error *error)
{
	struct harvest harvest = {.destinations = destinations};
	const struct rtmsg any = {};
	struct netlink_request request;
	struct nlmsghdr *message =
		netlink_begin(&request, RTM_GETROUTE, NLM_F_DUMP, &any, sizeof(any));
	int result = destinations->count ? netlink_ask(netlink, message, keep_route, &harvest) : 0;
	AUTO_FREE struct route *routes = harvest.routes;

	if (result < 0)
		return error_set(error, -EIO, "cannot list the routes: %s", netlink->refusal.text);
	routes_choose(destinations, routes, harvest.count, visit, context);
	return 0;
}
