/* The devices and addresses of this network namespace, as netlink tells them. /sys will not do:
 * it shows the namespace of whoever mounted it. */
#pragma once

#include <net/if.h>

#include "base/address.h"
#include "core/settings.h"
#include "datapath/datapath.h"
#include "datapath/netlink.h"

enum framing {
	FRAMING_UNKNOWN, /* CAN, InfiniBand, radio: the programs cannot read it */
	FRAMING_ETHERNET,
	FRAMING_LOOPBACK,
	FRAMING_NONE, /* tun, WireGuard, IP tunnels */
};

struct device {
	uint32_t index;
	char name[IF_NAMESIZE];
	char label[INTERFACE_NAME_SIZE]; /* the name, fit to print */
	char kind[IF_NAMESIZE];		 /* "veth", "bridge"; empty for hardware */
	enum framing framing;
	bool up;
	bool forwards;
	uint32_t mtu;
	uint32_t master; /* the bridge or bond that it is part of, or 0 */
	uint32_t parent; /* the device here that it sends through, or 0 */
	enum xdp_mode xdp;
	uint32_t xdp_program_id;
};

struct network {
	struct device *devices; /* by rising index */
	size_t device_count;
	union ip *addresses; /* sorted and distinct */
	size_t address_count;
};

/* Replaces the picture, or leaves it as it was. */
int network_read(struct network *network, struct netlink *netlink, struct error *error);
void network_release(struct network *network);
#define AUTO_NETWORK CLEANUP(network_release)

/* NULL if there is none. */
const struct device *network_device(const struct network *network, uint32_t index);
