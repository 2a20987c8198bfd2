/* The parser: from a frame, on any hook, to the few fields that decisions need. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "flow.h"

#define VLAN_TAG_LEN 4
#define MAX_VLAN_TAGS 2
#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_FRAGMENT_OFFSET 0xfff8
#define UDP_HEADER_LEN 8

enum tcp_flag {
	TCP_FIN = 0x01,
	TCP_SYN = 0x02,
	TCP_RST = 0x04,
	TCP_PSH = 0x08,
	TCP_ACK = 0x10,
};

/* TCP's header. UDP's and ICMP's are read as its first eight bytes. */
struct transport_header {
	__be16 port[2];
	union {
		__be32 seq;
		__be16 udp_len;
	};
	__be32 ack;
	__u8 words; /* in the upper four bits */
	__u8 flags;
	__be16 window;
	__sum16 checksum;
	__be16 urgent;
};

/* Of a packet that the parser has just read, the source is the tuple's caller. */
struct packet {
	struct tuple tuple;
	__u32 seq;
	__u32 ack;
	__u32 ip_len;
	__u32 payload_len;
	__u16 ip_at;
	__u16 transport_at;
	__u16 payload_at;
	__u16 window;
	__u8 flags;
	bool ipv6;
	bool fragment; /* the first of several */
	bool cut;      /* it ends inside its TCP header: only the ports and `seq` are known */
};

enum parsed {
	PARSED_OTHER, /* no circuit can match it */
	PARSED_PORTS,
	PARSED_UNREACHABLE, /* ICMP destination unreachable, at `transport_at` */
};

/* Nearly all frames have one of these shapes: Ethernet, IP and TCP or UDP, with nothing between
 * them and all in the linear part. Given one as a constant, the parser shrinks to a few loads. */
enum shape {
	SHAPE_ANY,
	SHAPE_TCP4,
	SHAPE_UDP4,
	SHAPE_TCP6,
	SHAPE_UDP6,
};

/* Calls `inlined` with the shape as a constant, or else evaluates `otherwise`. */
#define BY_SHAPE(shape, inlined, wire, otherwise) \
	((shape) == SHAPE_UDP4	 ? inlined(wire, SHAPE_UDP4) \
	 : (shape) == SHAPE_TCP4 ? inlined(wire, SHAPE_TCP4) \
	 : (shape) == SHAPE_UDP6 ? inlined(wire, SHAPE_UDP6) \
	 : (shape) == SHAPE_TCP6 ? inlined(wire, SHAPE_TCP6) \
				 : (otherwise))

/* What the hooks differ in. Exactly one of the contexts is set. */
struct wire {
	struct __sk_buff *skb;
	struct xdp_md *xdp;
	bool is_xdp;
	enum shape shape;
	bool wanted; /* its ports have been looked up already */
	const __u8 *data;
	const __u8 *end;
};

INLINE long wire_copy(const struct wire *wire, __u32 at, void *to, __u32 len)
{
	return wire->is_xdp ? bpf_xdp_load_bytes(wire->xdp, at, to, len)
			    : bpf_skb_load_bytes(wire->skb, at, to, len);
}

/* Points at `len` bytes, if they are in the linear part. */
INLINE const void *wire_in_place(const struct wire *wire, __u32 at, __u32 len)
{
	const __u8 *bytes = wire->data + at;

	OPAQUE(bytes);
	return LIKELY(bytes + len <= wire->end) ? bytes : NULL;
}

/* Points at `len` bytes: in place, or copied to `spare` from outside the linear part. XDP leaves
 * that rare case to TC, which sees every packet that it passes. */
INLINE const void *wire_at(const struct wire *wire, __u32 at, __u32 len, void *spare)
{
	if (wire->shape)
		return wire->data + at;
	return wire_in_place(wire, at, len)
		       ?: wire->is_xdp || wire_copy(wire, at, spare, len) ? NULL
									  : spare;
}

/* ---- IPv6 extension headers. A loop helper walks them, so no chain is too long. ---- */

#define MAX_HEADERS_LEN 0x7fff

struct chain {
	__u32 at;
	__u8 next;
	bool fragment;
};

struct chain_walk {
	void *context;
	struct chain *chain;
};

INLINE bool is_extension(__u8 header)
{
	return header == IPPROTO_HOPOPTS || header == IPPROTO_ROUTING ||
	       header == IPPROTO_FRAGMENT || header == IPPROTO_DSTOPTS || header == IPPROTO_AH;
}

INLINE long chain_step(const struct wire *wire, struct chain *chain)
{
	__u8 kind = chain->next;
	struct {
		__u8 next, len;
		__be16 fragment;
	} header;

	if (!is_extension(kind) || wire_copy(wire, chain->at, &header, sizeof(header)))
		return 1;
	if (kind == IPPROTO_FRAGMENT) {
		if (header.fragment & bpf_htons(IPV6_FRAGMENT_OFFSET))
			return 1;
		chain->fragment = header.fragment & bpf_htons(1);
		header.len = 0;
	}
	chain->at += kind == IPPROTO_AH ? (header.len + 2) * 4 : (header.len + 1) * 8;
	chain->next = header.next;
	return 0;
}

static long chain_step_skb(__u32 step UNUSED, struct chain_walk *walk)
{
	return chain_step(&(struct wire){.skb = walk->context}, walk->chain);
}

static long chain_step_xdp(__u32 step UNUSED, struct chain_walk *walk)
{
	return chain_step(&(struct wire){.xdp = walk->context, .is_xdp = true}, walk->chain);
}

FUNCTION chain_skip_skb(struct __sk_buff *skb, struct chain *chain)
{
	struct chain_walk walk = {skb, chain};

	return chain ? (int)bpf_loop(MAX_HEADERS_LEN / 8, chain_step_skb, &walk, 0) : 0;
}

FUNCTION chain_skip_xdp(struct xdp_md *xdp, struct chain *chain)
{
	struct chain_walk walk = {xdp, chain};

	return chain ? (int)bpf_loop(MAX_HEADERS_LEN / 8, chain_step_xdp, &walk, 0) : 0;
}

/* ---- The parser proper ---- */

INLINE __u8 shape_transport(enum shape shape)
{
	return !shape ? 0 : shape == SHAPE_TCP4 || shape == SHAPE_TCP6 ? IPPROTO_TCP : IPPROTO_UDP;
}

INLINE bool wire_holds(const struct wire *wire, __u32 len)
{
	return LIKELY(wire->data + ETH_HLEN + len <= wire->end);
}

INLINE bool wire_is_headerless(const struct wire *wire, const struct control *control)
{
	return !wire->is_xdp && control->headerless[wire->skb->ifindex & 0xffff];
}

INLINE enum shape shape_of(const struct wire *wire, const struct control *control)
{
	const __u32 tcp_len = sizeof(struct transport_header);
	const __be16 *ethertype = (const void *)(wire->data + ETH_HLEN - 2);
	const struct iphdr *v4 = (const void *)(wire->data + ETH_HLEN);
	const struct ipv6hdr *v6 = (const void *)(wire->data + ETH_HLEN);

	if (!wire_holds(wire, sizeof(*v4) + UDP_HEADER_LEN) ||
	    UNLIKELY(wire_is_headerless(wire, control)))
		return SHAPE_ANY;
	if (LIKELY(*ethertype == bpf_htons(ETH_P_IP))) {
		if (UNLIKELY(v4->ihl != 5 ||
			     v4->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET)))
			return SHAPE_ANY;
		if (v4->protocol == IPPROTO_UDP)
			return SHAPE_UDP4;
		if (v4->protocol == IPPROTO_TCP && wire_holds(wire, sizeof(*v4) + tcp_len))
			return SHAPE_TCP4;
	} else if (*ethertype == bpf_htons(ETH_P_IPV6)) {
		if (v6->nexthdr == IPPROTO_UDP && wire_holds(wire, sizeof(*v6) + UDP_HEADER_LEN))
			return SHAPE_UDP6;
		if (v6->nexthdr == IPPROTO_TCP && wire_holds(wire, sizeof(*v6) + tcp_len))
			return SHAPE_TCP6;
	}
	return SHAPE_ANY;
}

/* Reads the header at `transport_at`, unless its ports show that no circuit wants it. */
INLINE enum parsed parse_transport(const struct wire *wire, const struct control *control,
				   struct packet *packet, __u32 at, __u8 transport)
{
	const __u8 use = transport == IPPROTO_TCP ? PORT_TCP : PORT_UDP;
	const struct transport_header *header;
	struct transport_header spare;
	__u32 header_len = UDP_HEADER_LEN, len;

	header = wire_at(wire, at, UDP_HEADER_LEN, &spare);
	if (!header)
		return PARSED_OTHER;
	if (UNLIKELY(transport != IPPROTO_TCP && transport != IPPROTO_UDP)) {
		const __u8 *icmp = (const void *)header;

		packet->transport_at = at;
		/* "Fragmentation needed" shares its type with the real failures. */
		if (packet->ipv6 ? transport == IPPROTO_ICMPV6 && icmp[0] == 1
				 : transport == IPPROTO_ICMP && icmp[0] == 3 && icmp[1] != 4)
			return PARSED_UNREACHABLE;
		return PARSED_OTHER;
	}
	/* XDP judges calls only; TC also reads their answers. */
	if (!wire->wanted && !(control->ports[port_group(header->port[1])] & use) &&
	    (wire->is_xdp || !(control->ports[port_group(header->port[0])] & use)))
		return PARSED_OTHER;

	packet->tuple.port[CALLER] = header->port[0];
	packet->tuple.port[SERVER] = header->port[1];
	packet->tuple.transport = transport;
	packet->seq = bpf_ntohl(header->seq);
	len = packet->ip_at + packet->ip_len - at;
	if (transport == IPPROTO_TCP) {
		header = wire_at(wire, at, sizeof(*header), &spare);
		if (!header && wire->is_xdp)
			return PARSED_OTHER;
		header_len = header ? (header->words >> 4) * 4 : 0;
		if (header) {
			packet->ack = bpf_ntohl(header->ack);
			packet->flags = header->flags;
			packet->window = bpf_ntohs(header->window);
		}
		packet->cut = header_len < sizeof(*header) || (__s32)len < (__s32)header_len;
	} else if (UNLIKELY(packet->fragment) && len >= 512 && bpf_ntohs(header->udp_len) > len) {
		/* Later fragments have no ports, so the first pays for them all. An honest one is
		 * large, which keeps a small forgery from spending a whole datagram's bytes. */
		packet->ip_len += bpf_ntohs(header->udp_len) - len;
	}
	packet->transport_at = at;
	packet->payload_at = at + header_len;
	packet->payload_len = (__s32)len > (__s32)header_len ? len - header_len : 0;
	return PARSED_PORTS;
}

/* Lengths come from the IP header, as frames are padded. BIG TCP leaves it 0, and a forgery may
 * claim more than there is. */
INLINE void parse_length(const struct wire *wire, struct packet *packet, __u32 claimed, bool unset)
{
	packet->ip_len = claimed;
	if (!wire->is_xdp && (unset || claimed > wire->skb->len - packet->ip_at))
		packet->ip_len = wire->skb->len - packet->ip_at;
}

INLINE enum parsed parse_ipv4(const struct wire *wire, const struct control *control,
			      struct packet *packet, __u32 at, void *spare)
{
	const struct iphdr *ip = wire_at(wire, at, sizeof(*ip), spare);
	enum parsed parsed;

	if (!wire->shape) {
		if (!ip || ip->ihl < 5 || ip->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET))
			return PARSED_OTHER;
		packet->fragment = ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS);
	}
	parse_length(wire, packet, bpf_ntohs(ip->tot_len), !ip->tot_len);
	parsed = parse_transport(wire, control, packet,
				 at + (wire->shape ? sizeof(*ip) : ip->ihl * 4),
				 shape_transport(wire->shape) ?: ip->protocol);
	if (parsed == PARSED_PORTS) {
		packet->tuple.ip[CALLER] = ip_from_ipv4(ip->saddr);
		packet->tuple.ip[SERVER] = ip_from_ipv4(ip->daddr);
	}
	return parsed;
}

INLINE enum parsed parse_ipv6(const struct wire *wire, const struct control *control,
			      struct packet *packet, __u32 at, void *spare)
{
	const struct ipv6hdr *ip = wire_at(wire, at, sizeof(*ip), spare);
	const union ip *addresses;
	__u8 transport;

	if (!ip)
		return PARSED_OTHER;
	packet->ipv6 = true;
	parse_length(wire, packet, bpf_ntohs(ip->payload_len) + sizeof(*ip), !ip->payload_len);
	addresses = (const void *)&ip->saddr;
	packet->tuple.ip[CALLER] = addresses[0];
	packet->tuple.ip[SERVER] = addresses[1];
	transport = shape_transport(wire->shape) ?: ip->nexthdr;
	at += sizeof(*ip);
	if (UNLIKELY(transport != IPPROTO_TCP && transport != IPPROTO_UDP) &&
	    is_extension(transport)) {
		struct chain chain __attribute__((aligned(8))) = {0};

		chain.at = at;
		chain.next = transport;
		if (wire->is_xdp)
			chain_skip_xdp(wire->xdp, &chain);
		else
			chain_skip_skb(wire->skb, &chain);
		at = chain.at;
		if (at > MAX_HEADERS_LEN)
			return PARSED_OTHER;
		OPAQUE(at);
		at &= MAX_HEADERS_LEN;
		transport = chain.next;
		packet->fragment = chain.fragment;
	}
	return parse_transport(wire, control, packet, at, transport);
}

/* Parses the IP packet at `at` into a zeroed `packet`. */
INLINE enum parsed parse_ip(const struct wire *wire, const struct control *control,
			    struct packet *packet, __u32 at, __be16 ethertype)
{
	struct ipv6hdr spare __attribute__((aligned(8)));

	packet->ip_at = at;
	if (ethertype == bpf_htons(ETH_P_IP))
		return parse_ipv4(wire, control, packet, at, &spare);
	if (ethertype == bpf_htons(ETH_P_IPV6))
		return parse_ipv6(wire, control, packet, at, &spare);
	return PARSED_OTHER;
}

INLINE bool is_vlan(__be16 ethertype)
{
	return ethertype == bpf_htons(ETH_P_8021Q) || ethertype == bpf_htons(ETH_P_8021AD);
}

INLINE enum parsed parse_frame(const struct wire *wire, const struct control *control,
			       struct packet *packet)
{
	__be16 ethertype, spare;
	__u32 at = 0;

	if (wire->shape) {
		at = ETH_HLEN;
		ethertype = wire->shape <= SHAPE_UDP4 ? bpf_htons(ETH_P_IP) : bpf_htons(ETH_P_IPV6);
	} else if (wire_is_headerless(wire, control)) {
		ethertype = wire->skb->protocol;
	} else {
		for (at = ETH_HLEN;; at += VLAN_TAG_LEN) {
			const __be16 *field = wire_at(wire, at - 2, 2, &spare);

			if (!field)
				return PARSED_OTHER;
			ethertype = *field;
			if (LIKELY(!is_vlan(ethertype)) ||
			    at == ETH_HLEN + MAX_VLAN_TAGS * VLAN_TAG_LEN)
				break;
		}
	}
	return parse_ip(wire, control, packet, at, ethertype);
}

/* Reads a frame of a common shape once more. That is cheaper than keeping its fields meanwhile, as
 * BPF has few registers. Any other is left as it was parsed. */
INLINE void parse_again(struct wire wire, struct packet *packet)
{
	wire.wanted = true;
	if (wire.shape)
		parse_frame(&wire, NULL, packet);
}

INLINE struct wire wire_of_skb(struct __sk_buff *skb)
{
	return (struct wire){
		.skb = skb, .data = (void *)(long)skb->data, .end = (void *)(long)skb->data_end};
}

INLINE struct wire wire_of_xdp(struct xdp_md *xdp)
{
	return (struct wire){.xdp = xdp,
			     .is_xdp = true,
			     .data = (void *)(long)xdp->data,
			     .end = (void *)(long)xdp->data_end};
}

INLINE bool is_syn(const struct packet *packet)
{
	return (packet->flags & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_SYN;
}

/* How many packets a GSO or GRO packet is on the wire. */
INLINE __u32 wire_segments(const struct __sk_buff *skb, const struct packet *packet)
{
	__u32 size = skb->gso_size;

	return size && packet->payload_len > size ? (packet->payload_len + size - 1) / size : 1;
}

/* The sequence number after the packet's last. */
INLINE __u32 packet_end(const struct packet *packet)
{
	return packet->seq + packet->payload_len + !!(packet->flags & TCP_SYN) +
	       !!(packet->flags & TCP_FIN);
}
