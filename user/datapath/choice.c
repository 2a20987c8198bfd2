/* Which devices get which programs: a pure function of the tables, settings and network. */
#include "datapath/choice.h"

#include <string.h>

#include "datapath/patterns.h"

/* ---- What the tables ask for ---- */

static bool is_target(enum endpoint_origin origin)
{
	return origin == ORIGIN_NAMED || origin == ORIGIN_PREFIX;
}

static const struct rules *rules_of(const struct tables *tables, uint32_t endpoint)
{
	return &tables->circuits[tables->endpoints[endpoint].circuit].rules;
}

struct demand choice_demand(const struct tables *tables)
{
	struct demand demand = {.everywhere = tables->control->discovery};

	for (uint32_t id = 0; id < tables_endpoint_limit(tables); id++) {
		const struct rules *rules = rules_of(tables, id);
		bool service = rules->flags & RULE_SERVICE;
		bool udp = tables->endpoints[id].place.transport == IPPROTO_UDP;

		if (!is_target(tables_origin(tables, id)))
			continue;
		demand.everywhere |= service;
		if (rules->flags & RULE_OBSERVE)
			continue;
		if (service && (udp || rules->flags & RULES_VOLUME || rules->flags & RULE_DROP))
			demand.service_drops = true;
		if (!service && rules->flags & RULE_DROP)
			demand.upstream_drops = true;
	}
	return demand;
}

void choice_destinations(const struct tables *tables, struct destinations *destinations)
{
	destinations_release(destinations);
	for (uint32_t id = 0; id < tables_endpoint_limit(tables); id++) {
		struct prefix prefix = {tables->endpoints[id].place.ip, tables_bits(tables, id)};

		if (is_target(tables_origin(tables, id)) &&
		    !(rules_of(tables, id)->flags & RULE_SERVICE))
			destinations_add(destinations, &prefix);
	}
	destinations_sort(destinations);
}

/* ---- TC ---- */

static struct choice *choice_for(const struct network *network, struct choice *choices,
				 uint32_t index)
{
	const struct device *device = network_device(network, index);

	return device ? &choices[device - network->devices] : NULL;
}

/* Traffic from one port of a bridge to another never crosses the bridge's own hooks. */
static bool is_port_of_needed_bridge(const struct network *network, const struct choice *choices,
				     const struct device *device)
{
	const struct device *master = network_device(network, device->master);

	return master && !strcmp(master->kind, "bridge") &&
	       choices[master - network->devices].needed;
}

static bool carries_targets(const struct network *network, const struct choice *choices,
			    const struct device *device, struct demand demand)
{
	if (choices[device - network->devices].needed ||
	    is_port_of_needed_bridge(network, choices, device))
		return true;
	if (!device->up || device->framing == FRAMING_UNKNOWN)
		return false;
	return demand.everywhere ||
	       (demand.upstream_drops && device->forwards && device->framing == FRAMING_ETHERNET);
}

/* ---- XDP ---- */

static bool mark(struct choice *choice)
{
	bool is_new = choice && !choice->stacked;

	if (is_new)
		choice->stacked = true;
	return is_new;
}

/* XDP refuses by looking at a bucket, so it must not see a packet that TC has charged below. */
static void mark_stacked(const struct network *network, struct choice *choices)
{
	for (bool changed = true; changed;) {
		changed = false;
		for (size_t i = 0; i < network->device_count; i++) {
			const struct device *device = &network->devices[i];
			const struct choice *parent = choice_for(network, choices, device->parent);
			/* Each end of a veth pair is the other's parent. */
			bool inherits = strcmp(device->kind, "veth");

			if (parent && (parent->tc || (parent->stacked && inherits)))
				changed |= mark(&choices[i]);
			if (choices[i].tc || choices[i].stacked)
				changed |= mark(choice_for(network, choices, device->master));
		}
	}
}

static const char *why_not_xdp(const struct device *device, const struct choice *choice,
			       enum xdp_mode xdp, struct demand demand)
{
	if (xdp == XDP_MODE_OFF)
		return "xdp is set to off";
	if (device->framing == FRAMING_LOOPBACK)
		return "loopback has no use for XDP";
	if (device->framing != FRAMING_ETHERNET)
		return "the device has no Ethernet header";
	if (choice->stacked)
		return "its packets have already crossed another attached device";
	if (xdp != XDP_MODE_AUTO)
		return NULL;
	if (!demand.service_drops && !demand.upstream_drops)
		return "no circuit drops inbound traffic";
	if (!demand.service_drops && !device->forwards && !device->master)
		return "no circuit drops inbound traffic, as the device does not forward";
	if (!strcmp(device->kind, "veth"))
		return "on veth, XDP would slow all other traffic";
	return NULL;
}

static void choose_xdp(const struct device *device, struct choice *choice, enum xdp_mode xdp,
		       struct demand demand)
{
	choice->xdp_reason = why_not_xdp(device, choice, xdp, demand);
	if (choice->xdp_reason) {
		choice->xdp = XDP_MODE_OFF;
	} else if (xdp == XDP_MODE_AUTO) {
		choice->xdp = XDP_MODE_NATIVE;
		choice->xdp_reason = "a circuit drops inbound traffic";
	} else {
		choice->xdp = xdp;
		choice->xdp_reason = "the xdp setting asks for it";
	}
}

void choice_make(const struct network *network, const struct text_list *patterns, enum xdp_mode xdp,
		 struct demand demand, struct choice *choices)
{
	for (size_t i = 0; i < network->device_count; i++) {
		const struct device *device = &network->devices[i];

		choices[i].tc = patterns->count ? patterns_match(patterns, device)
						: carries_targets(network, choices, device, demand);
	}
	mark_stacked(network, choices);
	for (size_t i = 0; i < network->device_count; i++)
		choose_xdp(&network->devices[i], &choices[i], xdp, demand);
}
