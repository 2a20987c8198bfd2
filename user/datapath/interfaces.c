/* Keeps the programs on the right devices, as targets, devices and routes come and go. */
#include "datapath/interfaces.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "datapath/patterns.h"
#include "datapath/strays.h"

/* Serves for any record that begins with a device's index. */
static int compare_indexes(const void *a, const void *b)
{
	uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

	return (left > right) - (left < right);
}

static struct attachment *find_attachment(const struct interfaces *interfaces, uint32_t index)
{
	_Static_assert(offsetof(struct attachment, device.index) == 0, "for compare_indexes()");

	if (!interfaces->count)
		return NULL;
	return bsearch(&index, interfaces->attachments, interfaces->count,
		       sizeof(struct attachment), compare_indexes);
}

static bool is_routed(const struct interfaces *interfaces, uint32_t index)
{
	return interfaces->routed && bsearch(&index, interfaces->routed, interfaces->routed_count,
					     sizeof(index), compare_indexes);
}

/* ---- Reading what has changed ---- */

static int refresh_network(struct interfaces *interfaces, struct error *error)
{
	AUTO_NETWORK struct network fresh = {};
	struct network old = interfaces->network;
	int result = network_read(&fresh, &interfaces->attacher.netlink, error);

	if (result < 0)
		return result;
	if (old.address_count != fresh.address_count ||
	    (old.address_count &&
	     memcmp(old.addresses, fresh.addresses, old.address_count * sizeof(union ip))))
		interfaces->addresses_changed = true;
	interfaces->network = fresh;
	fresh = old;
	interfaces->network_stale = false;
	return 0;
}

static void add_routed(void *context, const struct route *route)
{
	struct interfaces *interfaces = context;

	interfaces->routed =
		array_grow(interfaces->routed, interfaces->routed_count, sizeof(uint32_t));
	interfaces->routed[interfaces->routed_count++] = route->device;
}

static int refresh_routes(struct interfaces *interfaces, struct error *error)
{
	uint64_t version = tables_targets_version(interfaces->tables);
	int result;

	if (version != interfaces->targets_version) {
		choice_destinations(interfaces->tables, &interfaces->destinations);
		interfaces->targets_version = version;
		interfaces->routes_stale = true;
	}
	if (!interfaces->routes_stale)
		return 0;
	interfaces->routed_count = 0;
	result = routes_read(&interfaces->destinations, &interfaces->attacher.netlink, add_routed,
			     interfaces, error);
	if (interfaces->routed)
		qsort(interfaces->routed, interfaces->routed_count, sizeof(uint32_t),
		      compare_indexes);
	interfaces->routes_stale = result < 0;
	return result;
}

/* Without a notice of their own, IPv4 routes go with their device or its address. */
static void device_changed(struct interfaces *interfaces, uint32_t index)
{
	interfaces->network_stale = true;
	interfaces->routes_stale |= is_routed(interfaces, index);
}

/* Even a deleted device may be back, under the same index, by the time that it is looked for. */
static void doubt(struct interfaces *interfaces, uint32_t index)
{
	struct attachment *attachment = find_attachment(interfaces, index);

	if (attachment) {
		attachment->suspect = true;
		interfaces->network_stale = true; /* the device itself may be going */
	}
}

static void take_notice(void *context, const struct nlmsghdr *notice)
{
	const void *header = mnl_nlmsg_get_payload(notice);
	struct interfaces *interfaces = context;

	switch (notice->nlmsg_type) {
	case RTM_DELLINK:
		doubt(interfaces, ((const struct ifinfomsg *)header)->ifi_index);
		__attribute__((fallthrough));
	case RTM_NEWLINK:
		device_changed(interfaces, ((const struct ifinfomsg *)header)->ifi_index);
		break;
	case RTM_DELADDR:
		device_changed(interfaces, ((const struct ifaddrmsg *)header)->ifa_index);
		break;
	case RTM_NEWADDR:
	case RTM_NEWNETCONF:
		interfaces->network_stale = true;
		break;
	case RTM_NEWROUTE:
	case RTM_DELROUTE:
		interfaces->routes_stale |= routes_concern(&interfaces->destinations, notice);
		break;
	case RTM_DELQDISC:
	case RTM_DELTFILTER:
		doubt(interfaces, ((const struct tcmsg *)header)->tcm_ifindex);
		break;
	default:
		break;
	}
}

/* ---- Attaching and detaching ---- */

static void drop_attachment(struct interfaces *interfaces, struct attachment *attachment)
{
	bool gone = !network_device(&interfaces->network, attachment->device.index);

	attachment_detach_soon(attachment, &interfaces->attacher);
	log_info("%s: detached, as %s", attachment->device.label,
		 gone ? "the device is gone" : "no target needs it");
	if (gone)
		interfaces->vanished[interfaces->vanished_count++ % REMEMBERED_DEVICES] =
			attachment->status;
}

static void begin_attachment(struct interfaces *interfaces, struct attachment *attachment,
			     const struct device *device)
{
	attachment_init(attachment, device);
	for (size_t i = 0; i < REMEMBERED_DEVICES; i++) {
		struct interface_status *vanished = &interfaces->vanished[i];

		if (strcmp(vanished->name, device->label))
			continue;
		log_warning("%s: the device was recreated; reattaching", device->label);
		attachment->status.reattached = vanished->reattached + 1;
		vanished->name[0] = '\0';
	}
}

static void update_attachment(struct interfaces *interfaces, struct attachment *attachment,
			      const struct device *device, const struct choice *choice)
{
	struct error known = attachment->problem;

	attachment_update(attachment, &interfaces->attacher, device, choice);
	if (interfaces->started && *attachment->problem.text &&
	    strcmp(known.text, attachment->problem.text))
		log_warning("%s", attachment->problem.text);
}

/* New devices come before old ones go, so that traffic which moves is never out of sight. */
static void apply(struct interfaces *interfaces, const struct choice *choices)
{
	const struct network *network = &interfaces->network;
	AUTO_FREE struct attachment *old = interfaces->attachments;
	struct attachment *next = NULL;
	size_t count = 0;

	for (size_t i = 0; i < interfaces->count; i++)
		if (!network_device(network, old[i].device.index))
			drop_attachment(interfaces, &old[i]);

	for (size_t i = 0; i < network->device_count; i++) {
		const struct device *device = &network->devices[i];
		const struct attachment *existing = find_attachment(interfaces, device->index);

		if (!choices[i].tc)
			continue;
		next = array_grow(next, count, sizeof(*next));
		if (existing)
			next[count] = *existing;
		else
			begin_attachment(interfaces, &next[count], device);
		update_attachment(interfaces, &next[count++], device, &choices[i]);
	}

	for (size_t i = 0; i < network->device_count; i++) {
		struct attachment *existing =
			find_attachment(interfaces, network->devices[i].index);

		if (existing && !choices[i].tc)
			drop_attachment(interfaces, existing);
	}
	interfaces->attachments = next;
	interfaces->count = count;
}

static int update(struct interfaces *interfaces, struct error *error)
{
	const struct network *network = &interfaces->network;
	AUTO_FREE struct choice *choices = NULL;

	if (interfaces->network_stale && refresh_network(interfaces, error) < 0)
		return -EIO;
	if (!interfaces->patterns.count && refresh_routes(interfaces, error) < 0)
		return -EIO;

	choices = must(calloc(network->device_count + 1, sizeof(*choices)));
	for (size_t i = 0; i < network->device_count; i++) {
		const struct device *device = &network->devices[i];

		/* A device that is down keeps its programs, to be covered the moment it is back. */
		choices[i].needed = is_routed(interfaces, device->index) ||
				    (!device->up && find_attachment(interfaces, device->index));
	}
	choice_make(network, &interfaces->patterns, interfaces->xdp,
		    choice_demand(interfaces->tables), choices);
	apply(interfaces, choices);
	return 0;
}

void interfaces_update(struct interfaces *interfaces)
{
	struct error error;

	if (update(interfaces, &error) < 0)
		log_warning("%s; trying again at the next change", error.text);
}

static void read_notices(struct interfaces *interfaces)
{
	if (!netlink_drain(&interfaces->notices, take_notice, interfaces))
		return;
	interfaces->network_stale = interfaces->routes_stale = true;
	for (size_t i = 0; i < interfaces->count; i++)
		interfaces->attachments[i].suspect = true;
}

bool interfaces_follow(struct interfaces *interfaces)
{
	bool changed;

	read_notices(interfaces);
	if (interfaces->network_stale || (interfaces->routes_stale && !interfaces->patterns.count))
		interfaces_update(interfaces);
	changed = interfaces->addresses_changed;
	interfaces->addresses_changed = false;
	return changed;
}

/* ---- Start and stop ---- */

static bool is_in_use(void *context, uint32_t device, enum hook hook, bool is_link)
{
	const struct attachment *attachment = find_attachment(context, device);

	return attachment && (is_link ? attachment_has_link(attachment, hook)
				      : attachment_has_filter(attachment, hook));
}

int interfaces_start(struct interfaces *interfaces, struct error *error)
{
	size_t failures = 0;
	int result = update(interfaces, error);

	if (result < 0)
		return result;
	for (size_t i = 0; i < interfaces->count; i++) {
		const struct attachment *attachment = &interfaces->attachments[i];

		if (!attachment->tc &&
		    (++failures == interfaces->count ||
		     patterns_have(&interfaces->patterns, attachment->device.name)))
			return error_set(error, -EIO, "%s", attachment->problem.text);
	}
	strays_remove(&interfaces->attacher, &interfaces->network, is_in_use, interfaces);
	interfaces->started = true;
	return 0;
}

static int subscribe(struct interfaces *interfaces, struct error *error)
{
	const int groups[] = {RTNLGRP_LINK,	  RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR,
			      RTNLGRP_IPV4_ROUTE, RTNLGRP_IPV6_ROUTE,  RTNLGRP_IPV4_NETCONF,
			      RTNLGRP_TC,	  RTNLGRP_IPV6_NETCONF};
	int result = netlink_open(&interfaces->notices, NETLINK_ROUTE, error);

	for (size_t i = 0; i < ARRAY_SIZE(groups) && !result; i++)
		if (mnl_socket_setsockopt(interfaces->notices.socket, NETLINK_ADD_MEMBERSHIP,
					  (void *)&groups[i], sizeof(groups[i])))
			return error_set(error, -EIO, "cannot follow the network's changes: %m");
	return result;
}

int interfaces_configure(struct interfaces *interfaces, const struct agent_settings *agent,
			 struct error *error)
{
	int result = patterns_replace(&interfaces->patterns, &agent->interfaces,
				      &interfaces->network, error);

	if (!result)
		interfaces->xdp = agent->xdp;
	return result;
}

int interfaces_open(struct interfaces *interfaces, const struct instance *instance,
		    const struct agent_settings *agent, struct error *error)
{
	int result = attacher_open(&interfaces->attacher, instance, error);

	interfaces->attacher.tcx = agent->tc != TC_MODE_CLSACT && links_have_tcx();
	if (agent->tc == TC_MODE_TCX && !interfaces->attacher.tcx)
		return error_set(
			error, -ENOTSUP,
			"this kernel has no TCX, which came with Linux 6.6; use --tc auto");
	/* Subscribing first leaves no moment in which a change could be missed. */
	if (!result)
		result = subscribe(interfaces, error);
	if (!result)
		result = network_read(&interfaces->network, &interfaces->attacher.netlink, error);
	return result ? result : interfaces_configure(interfaces, agent, error);
}

void interfaces_detach(struct interfaces *interfaces)
{
	for (size_t i = 0; i < interfaces->count; i++)
		attachment_detach(&interfaces->attachments[i], &interfaces->attacher);
	interfaces->count = 0;
	strays_remove(&interfaces->attacher, &interfaces->network, NULL, NULL);
}

void interfaces_close(struct interfaces *interfaces)
{
	for (size_t i = 0; i < interfaces->count; i++)
		attachment_abandon(&interfaces->attachments[i]);
	free(interfaces->attachments);
	free(interfaces->routed);
	destinations_release(&interfaces->destinations);
	network_release(&interfaces->network);
	patterns_release(&interfaces->patterns);
	netlink_close(&interfaces->notices);
	attacher_close(&interfaces->attacher);
}

void interfaces_warnings(const struct interfaces *interfaces,
			 void (*warn)(void *context, const char *text), void *context)
{
	struct error warning;

	for (size_t i = 0; i < interfaces->count; i++)
		if (*interfaces->attachments[i].problem.text)
			warn(context, interfaces->attachments[i].problem.text);
	for (size_t i = 0; i < interfaces->patterns.count; i++) {
		if (pattern_matches_any(interfaces->patterns.items[i], &interfaces->network))
			continue;
		error_set(&warning, 0,
			  "no interface matches \"%s\"; shunt attaches when one appears",
			  interfaces->patterns.items[i]);
		warn(context, warning.text);
	}
	if (!interfaces->count && !interfaces->patterns.count && interfaces->destinations.count)
		warn(context, "no route leads to any target; shunt attaches when one appears");
}
