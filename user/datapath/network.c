/* The devices and addresses of this network namespace, as netlink tells them. */
#include "datapath/network.h"

#include <errno.h>
#include <linux/if_arp.h>
#include <linux/netconf.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

#define READ_ATTEMPTS 20

static enum framing framing_of(uint16_t type)
{
	switch (type) {
	case ARPHRD_ETHER:
		return FRAMING_ETHERNET;
	case ARPHRD_LOOPBACK:
		return FRAMING_LOOPBACK;
	case ARPHRD_NONE:
	case ARPHRD_RAWIP:
	case ARPHRD_PPP:
	case ARPHRD_TUNNEL:
	case ARPHRD_TUNNEL6:
	case ARPHRD_SIT:
	case ARPHRD_IPGRE:
	case ARPHRD_IP6GRE:
		return FRAMING_NONE;
	default:
		return FRAMING_UNKNOWN;
	}
}

static void read_xdp(struct device *device, const struct nlattr *xdp)
{
	uint32_t native = netlink_u32(netlink_find_nested(xdp, IFLA_XDP_DRV_PROG_ID));
	uint32_t generic = netlink_u32(netlink_find_nested(xdp, IFLA_XDP_SKB_PROG_ID));

	device->xdp_program_id = native ? native : generic;
	device->xdp = native ? XDP_MODE_NATIVE : generic ? XDP_MODE_GENERIC : XDP_MODE_OFF;
}

static const struct nlattr *link_attribute(const struct nlmsghdr *message, uint16_t type)
{
	return netlink_find(message, sizeof(struct ifinfomsg), type);
}

static void add_device(void *context, const struct nlmsghdr *message)
{
	const struct ifinfomsg *info = mnl_nlmsg_get_payload(message);
	const struct nlattr *details = link_attribute(message, IFLA_LINKINFO);
	struct network *network = context;
	struct device device = {
		.index = info->ifi_index,
		.framing = framing_of(info->ifi_type),
		.up = info->ifi_flags & IFF_UP,
		.mtu = netlink_u32(link_attribute(message, IFLA_MTU)),
		.master = netlink_u32(link_attribute(message, IFLA_MASTER)),
	};

	if (!link_attribute(message, IFLA_LINK_NETNSID))
		device.parent = netlink_u32(link_attribute(message, IFLA_LINK));
	snprintf(device.name, sizeof(device.name), "%s",
		 netlink_text(link_attribute(message, IFLA_IFNAME)));
	snprintf(device.kind, sizeof(device.kind), "%s",
		 netlink_text(netlink_find_nested(details, IFLA_INFO_KIND)));
	text_escape(device.name, device.label, sizeof(device.label));
	read_xdp(&device, link_attribute(message, IFLA_XDP));

	network->devices = array_grow(network->devices, network->device_count, sizeof(device));
	network->devices[network->device_count++] = device;
}

static void add_address(void *context, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *info = mnl_nlmsg_get_payload(message);
	/* On a point-to-point link, IFA_ADDRESS is the other end's. */
	const struct nlattr *local = netlink_find(message, sizeof(*info), IFA_LOCAL);
	struct network *network = context;

	if (!local)
		local = netlink_find(message, sizeof(*info), IFA_ADDRESS);
	if (!local || (info->ifa_family != AF_INET && info->ifa_family != AF_INET6))
		return;
	network->addresses =
		array_grow(network->addresses, network->address_count, sizeof(union ip));
	network->addresses[network->address_count++] =
		ip_from_bytes(info->ifa_family, mnl_attr_get_payload(local));
}

static int compare_devices(const void *a, const void *b)
{
	uint32_t left = ((const struct device *)a)->index;
	uint32_t right = ((const struct device *)b)->index;

	return (left > right) - (left < right);
}

static int compare_addresses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(union ip));
}

static struct device *find_device(const struct network *network, uint32_t index)
{
	const struct device key = {.index = index};

	if (!network->devices)
		return NULL;
	return bsearch(&key, network->devices, network->device_count, sizeof(key), compare_devices);
}

const struct device *network_device(const struct network *network, uint32_t index)
{
	return find_device(network, index);
}

static void note_forwarding(void *context, const struct nlmsghdr *message)
{
	const size_t size = sizeof(struct netconfmsg);
	struct device *device =
		find_device(context, netlink_u32(netlink_find(message, size, NETCONFA_IFINDEX)));

	if (device && netlink_u32(netlink_find(message, size, NETCONFA_FORWARDING)))
		device->forwards = true;
}

static int read_devices(struct network *network, struct netlink *netlink)
{
	const struct netconfmsg any_family = {};
	const struct ifinfomsg any_link = {};
	struct netlink_request request;
	struct nlmsghdr *message =
		netlink_begin(&request, RTM_GETLINK, NLM_F_DUMP, &any_link, sizeof(any_link));
	int result;

	mnl_attr_put_u32(message, IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS);
	result = netlink_ask(netlink, message, add_device, network);
	if (result < 0 || !network->devices)
		return result;
	qsort(network->devices, network->device_count, sizeof(struct device), compare_devices);
	message = netlink_begin(&request, RTM_GETNETCONF, NLM_F_DUMP, &any_family,
				sizeof(any_family));
	return netlink_ask(netlink, message, note_forwarding, network);
}

static int read_addresses(struct network *network, struct netlink *netlink)
{
	const struct ifaddrmsg any = {};
	struct netlink_request request;
	struct nlmsghdr *message =
		netlink_begin(&request, RTM_GETADDR, NLM_F_DUMP, &any, sizeof(any));
	int result = netlink_ask(netlink, message, add_address, network);
	size_t last = 0;

	if (result < 0 || !network->addresses)
		return result;
	qsort(network->addresses, network->address_count, sizeof(union ip), compare_addresses);
	for (size_t i = 1; i < network->address_count; i++)
		if (!ip_equal(&network->addresses[last], &network->addresses[i]))
			network->addresses[++last] = network->addresses[i];
	network->address_count = last + 1;
	return 0;
}

int network_read(struct network *network, struct netlink *netlink, struct error *error)
{
	int result = -EAGAIN;

	for (int attempt = 0; attempt < READ_ATTEMPTS && result == -EAGAIN; attempt++) {
		struct network fresh = {};

		result = read_devices(&fresh, netlink);
		if (!result)
			result = read_addresses(&fresh, netlink);
		network_release(result ? &fresh : network);
		if (!result)
			*network = fresh;
	}
	if (result < 0)
		return error_set(error, -EIO, "cannot list the network devices: %s",
				 netlink->refusal.text);
	return 0;
}

void network_release(struct network *network)
{
	free(network->devices);
	free(network->addresses);
	*network = (struct network){};
}
