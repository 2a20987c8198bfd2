/* The link headers that captures have: see pcap-linktype(7). */
#include "replay/link.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <pcap/dlt.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include <linux/if_ether.h>

#include "base/memory.h"

#define NO_ETHERTYPE (-1)
#define TAG_LEN 4 /* a VLAN tag or an MPLS label */
#define PPPOE_LEN 8
#define PPP_IP 0x21
#define PPP_IPV6 0x57
#define PPP_ALL_STATIONS 0xff

struct link_type {
	int type;
	uint32_t header_len;
	int ethertype_at;
	uint32_t where_at, where_len;
};

/* BSD loopback names the family by a number that differs between systems; IP's version does not. */
static const struct link_type link_types[] = {
	{DLT_EN10MB, ETH_HLEN, 12, 0, 0},  {DLT_LINUX_SLL, 16, 14, 0, 4},
	{DLT_LINUX_SLL2, 20, 0, 4, 7},	   {DLT_RAW, 0, NO_ETHERTYPE, 0, 0},
	{DLT_IPV4, 0, NO_ETHERTYPE, 0, 0}, {DLT_IPV6, 0, NO_ETHERTYPE, 0, 0},
	{DLT_NULL, 4, NO_ETHERTYPE, 0, 0}, {DLT_LOOP, 4, NO_ETHERTYPE, 0, 0},
	{DLT_PPP, 2, NO_ETHERTYPE, 0, 0},  {DLT_PPP_SERIAL, 2, NO_ETHERTYPE, 0, 0},
	{14, 0, NO_ETHERTYPE, 0, 0}, /* OpenBSD's DLT_RAW */
};

const struct link_type *link_type_find(int type)
{
	for (size_t i = 0; i < ARRAY_SIZE(link_types); i++)
		if (link_types[i].type == type)
			return &link_types[i];
	return NULL;
}

static uint16_t number_at(const uint8_t *bytes)
{
	return bytes[0] << 8 | bytes[1];
}

/* These return where the IP header starts, or `held` or more if there is none. */

static uint32_t skip_ppp(const uint8_t *frame, uint32_t held, uint32_t protocol_at)
{
	uint16_t protocol = protocol_at + 2 <= held ? number_at(frame + protocol_at) : 0;

	return protocol == PPP_IP || protocol == PPP_IPV6 ? protocol_at + 2 : held;
}

static uint32_t skip_labels(const uint8_t *frame, uint32_t held, uint32_t at)
{
	for (; at + TAG_LEN <= held; at += TAG_LEN)
		if (frame[at + 2] & 1) /* the bottom of the stack */
			return at + TAG_LEN;
	return held;
}

static uint32_t skip_tags(const uint8_t *frame, uint32_t held, uint32_t at, uint16_t ethertype)
{
	for (; at + TAG_LEN <= held; ethertype = number_at(frame + at + 2), at += TAG_LEN) {
		if (ethertype == ETH_P_IP || ethertype == ETH_P_IPV6)
			return at;
		if (ethertype == ETH_P_PPP_SES)
			return skip_ppp(frame, held, at + PPPOE_LEN - 2);
		if (ethertype == ETH_P_MPLS_UC)
			return skip_labels(frame, held, at);
		if (ethertype != ETH_P_8021Q && ethertype != ETH_P_8021AD &&
		    ethertype != ETH_P_QINQ1)
			break;
	}
	return held;
}

static uint32_t skip_header(const struct link_type *type, const uint8_t *frame, uint32_t held)
{
	if (held <= type->header_len)
		return held;
	if (type->type == DLT_PPP || type->type == DLT_PPP_SERIAL)
		return skip_ppp(frame, held, frame[0] == PPP_ALL_STATIONS ? 2 : 0);
	if (type->ethertype_at == NO_ETHERTYPE)
		return type->header_len;
	return skip_tags(frame, held, type->header_len, number_at(frame + type->ethertype_at));
}

/* 0 where segmentation offload or BIG TCP left it unset. */
static uint32_t stated_len(const uint8_t *ip, bool ipv6)
{
	uint32_t len = number_at(
		ip + (ipv6 ? offsetof(struct ip6_hdr, ip6_plen) : offsetof(struct ip, ip_len)));

	return ipv6 && len ? len + sizeof(struct ip6_hdr) : len;
}

bool link_unwrap(const struct link_type *type, const uint8_t *frame, uint32_t held, uint32_t len,
		 struct sighting *sighting)
{
	uint32_t at = skip_header(type, frame, held);
	int version = at + sizeof(struct ip) <= held ? frame[at] >> 4 : 0;

	if (version != 4 && version != 6)
		return false;
	*sighting = (struct sighting){.bytes = frame + at, .ipv6 = version == 6};
	/* The IP header knows best: frames are padded, and tools that cut them may not say so. */
	sighting->len = stated_len(sighting->bytes, sighting->ipv6) ?: MAX(len, held) - at;
	sighting->held = MIN(held - at, sighting->len);
	if (type->where_len) {
		sighting->where = UINT64_MAX;
		memcpy(&sighting->where, frame + type->where_at, type->where_len);
		sighting->where_is_vague = type->type == DLT_LINUX_SLL;
	}
	return true;
}
