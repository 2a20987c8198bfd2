/* Turns a packet into a reply: a TCP segment, a DNS answer or an ICMP error. */
#pragma once

#include "connect.h"
#include "texts.h"

#define REPLY_HOPS 64
#define ICMP_HEADER_LEN 8
#define TCP_CHECKSUM_AT 16
#define UDP_CHECKSUM_AT 6
#define IPV4_DONT_FRAGMENT 0x4000

/* An IP header that ends where the transport's starts, whichever its version. */
union ip_header {
	struct ipv6hdr v6;
	struct {
		__u8 unused[sizeof(struct ipv6hdr) - sizeof(struct iphdr)];
		struct iphdr v4;
	};
};

struct draft {
	union ip_header ip;
	union {
		struct transport_header tcp;
		struct {
			__u8 type, code;
			__sum16 checksum;
			__u32 unused;
			__u8 quoted[sizeof(struct ipv6hdr) + UDP_HEADER_LEN];
		} icmp;
		__be32 words[14];
	};
	__u8 slack[24]; /* the verifier pairs the IPv4 header's place with the IPv6 one's length */
};

_Static_assert(sizeof(struct draft) <= sizeof(struct scratch), "a draft lives in the scratch map");

INLINE __sum16 checksum_fold(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

INLINE __u32 ip_header_len(const struct packet *packet)
{
	return packet->ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

/* Fills a zeroed header for `len` bytes of `transport` that go to `receiver`. */
FUNCTION write_ip(union ip_header *ip, const struct packet *packet, enum role receiver,
		  __u32 transport, __u32 len)
{
	const union ip *from, *to;

	if (!ip || !packet)
		return 0;
	from = receiver == CALLER ? &packet->tuple.ip[SERVER] : &packet->tuple.ip[CALLER];
	to = receiver == CALLER ? &packet->tuple.ip[CALLER] : &packet->tuple.ip[SERVER];
	if (packet->ipv6) {
		ip->v6.version = 6;
		ip->v6.payload_len = bpf_htons(len);
		ip->v6.nexthdr = transport;
		ip->v6.hop_limit = REPLY_HOPS;
		__builtin_memcpy(&ip->v6.saddr, from, sizeof(*from));
		__builtin_memcpy(&ip->v6.daddr, to, sizeof(*to));
		return 0;
	}
	ip->v4.version = 4;
	ip->v4.ihl = sizeof(ip->v4) / 4;
	ip->v4.tot_len = bpf_htons(sizeof(ip->v4) + len);
	ip->v4.frag_off = bpf_htons(IPV4_DONT_FRAGMENT);
	ip->v4.ttl = REPLY_HOPS;
	ip->v4.protocol = transport;
	ip->v4.saddr = from->words[3];
	ip->v4.daddr = to->words[3];
	ip->v4.check = checksum_fold(bpf_csum_diff(NULL, 0, (void *)&ip->v4, sizeof(ip->v4), 0));
	return 0;
}

/* The 0xffff of a mapped IPv4 address adds nothing, so one sum serves both versions. */
INLINE __u32 pseudo_header_sum(const struct packet *packet, __u32 transport, __u32 len)
{
	return bpf_csum_diff(NULL, 0, (void *)packet->tuple.ip, sizeof(packet->tuple.ip),
			     bpf_htonl(transport + len));
}

INLINE struct draft *draft_begin(enum scratch_use use)
{
	struct draft *draft = (void *)scratch_at(use);

	if (draft)
		__builtin_memset(__builtin_assume_aligned(draft, 8), 0, sizeof(*draft));
	return draft;
}

/* Replaces the IP packet with the draft's header and `len` bytes more, and leaves room for
 * `text_len`. The transport header stays where it is, as a device that will finish the checksum
 * has been told that place. */
FUNCTION draft_store(struct __sk_buff *skb, struct packet *packet, const struct draft *draft,
		     __u64 len, __u32 text_len)
{
	__u32 options_len, frame_len;

	if (!packet || !draft || len > sizeof(draft->words))
		return -1;
	options_len = packet->transport_at - packet->ip_at - ip_header_len(packet);
	frame_len = packet->transport_at + len + text_len;
	/* Only a change of length makes the kernel forget a sum that the receiving device made. */
	if (frame_len == skb->len && bpf_skb_change_tail(skb, frame_len + 1, 0))
		return -1;
	if (bpf_skb_change_tail(skb, frame_len, 0) ||
	    (options_len && bpf_skb_adjust_room(skb, -options_len, BPF_ADJ_ROOM_NET, 0)))
		return -1;
	packet->transport_at -= options_len;
	if (packet->ipv6)
		return bpf_skb_store_bytes(skb, packet->ip_at, &draft->ip.v6,
					   sizeof(draft->ip.v6) + len, 0);
	return bpf_skb_store_bytes(skb, packet->ip_at, &draft->ip.v4, sizeof(draft->ip.v4) + len,
				   0);
}

/* Stores the text from byte `from` (0 or 2) on at `at`, and returns its sum or -1. */
FUNCTION text_store(struct __sk_buff *skb, __u32 at, struct text *text, __u32 from)
{
	__u64 last;

	if (!text)
		return -1;
	last = text->len - 1;
	OPAQUE(last);
	if (last >= sizeof(text->bytes) - 8)
		return -1;
	OPAQUE(last);
	if (last < 2)
		return -1;
	/* Sums are of whole words. */
	text->bytes[last + 1] = text->bytes[last + 2] = text->bytes[last + 3] = 0;
	if (from) {
		text->bytes[0] = text->bytes[1] = 0;
		if (bpf_skb_store_bytes(skb, at, text->bytes + 2, last - 1, 0))
			return -1;
	} else if (bpf_skb_store_bytes(skb, at, text->bytes, last + 1, 0)) {
		return -1;
	}
	return (__u16)~checksum_fold(
		bpf_csum_diff(NULL, 0, (void *)text->bytes, (last + 4) & ~3ULL, 0));
}

/* Completes a zeroed checksum field. If the device is to finish it, the helper keeps the first
 * sum alone, which is what devices expect; otherwise it keeps both. */
INLINE long checksum_store(struct __sk_buff *skb, __u32 at, __u32 pseudo_sum, struct draft *draft,
			   __u32 text_sum)
{
	__u32 sum = bpf_csum_diff(NULL, 0, draft->words, sizeof(draft->words), text_sum);

	return bpf_l4_csum_replace(skb, at, 0, pseudo_sum, BPF_F_PSEUDO_HDR)
		       ?: bpf_l4_csum_replace(skb, at, 0, sum, 0);
}

/* Makes the packet job->to[receiver], or with UDP a datagram, that carries `text` if there is one.
 */
FUNCTION write_segment(struct __sk_buff *skb, struct job *job, enum role receiver,
		       enum scratch_use use, struct text *text)
{
	struct draft *draft = draft_begin(use);
	__u32 header_len, text_len, transport;
	const struct segment *segment;
	const struct tuple *tuple;
	int text_sum = 0;

	if (!job || !draft)
		return -1;
	segment = receiver == CALLER ? &job->to[CALLER] : &job->to[SERVER];
	tuple = &job->packet.tuple;
	transport = tuple->transport;
	draft->tcp.port[0] = receiver == CALLER ? tuple->port[SERVER] : tuple->port[CALLER];
	draft->tcp.port[1] = receiver == CALLER ? tuple->port[CALLER] : tuple->port[SERVER];
	text_len = text ? text->len : 0;
	if (transport == IPPROTO_UDP) {
		header_len = UDP_HEADER_LEN;
		text_len -= 2; /* a DNS answer's length goes only over TCP */
		draft->tcp.udp_len = bpf_htons(header_len + text_len);
	} else {
		header_len = sizeof(draft->tcp);
		draft->tcp.seq = bpf_htonl(segment->seq);
		draft->tcp.ack = bpf_htonl(segment->ack);
		draft->tcp.words = sizeof(draft->tcp) / 4 << 4;
		draft->tcp.flags = segment->flags;
		draft->tcp.window = bpf_htons(segment->window);
	}
	write_ip(&draft->ip, &job->packet, receiver, transport, header_len + text_len);
	if (draft_store(skb, &job->packet, draft, header_len, text_len))
		return -1;
	if (text)
		text_sum = text_store(skb, job->packet.transport_at + header_len, text,
				      transport == IPPROTO_UDP ? 2 : 0);
	if (text_sum < 0)
		return -1;
	return checksum_store(
		skb,
		job->packet.transport_at +
			(transport == IPPROTO_UDP ? UDP_CHECKSUM_AT : TCP_CHECKSUM_AT),
		pseudo_header_sum(&job->packet, transport, header_len + text_len), draft, text_sum);
}

/* Makes a datagram the ICMP error that a closed port would give. */
FUNCTION write_unreachable(struct __sk_buff *skb, struct packet *packet)
{
	struct draft *draft = draft_begin(SCRATCH_PACKET);
	__u32 len, transport, pseudo_sum = 0, udp_len;
	struct transport_header *udp;

	if (!packet || !draft)
		return -1;
	udp_len = packet->payload_len + UDP_HEADER_LEN;
	len = ICMP_HEADER_LEN + ip_header_len(packet) + UDP_HEADER_LEN;
	transport = packet->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
	write_ip(&draft->ip, packet, SERVER, IPPROTO_UDP, udp_len);
	if (packet->ipv6) {
		draft->icmp.type = 1;
		draft->icmp.code = 4;
		__builtin_memcpy(draft->icmp.quoted, &draft->ip.v6, sizeof(draft->ip.v6));
		udp = (void *)draft->icmp.quoted + sizeof(draft->ip.v6);
		pseudo_sum = pseudo_header_sum(packet, transport, len);
	} else {
		draft->icmp.type = 3;
		draft->icmp.code = 3;
		__builtin_memcpy(draft->icmp.quoted, &draft->ip.v4, sizeof(draft->ip.v4));
		udp = (void *)draft->icmp.quoted + sizeof(draft->ip.v4);
	}
	udp->port[0] = packet->tuple.port[CALLER];
	udp->port[1] = packet->tuple.port[SERVER];
	udp->udp_len = bpf_htons(udp_len);
	draft->icmp.checksum = checksum_fold(
		bpf_csum_diff(NULL, 0, draft->words, sizeof(draft->words), pseudo_sum));
	__builtin_memset(&draft->ip, 0, sizeof(draft->ip));
	write_ip(&draft->ip, packet, CALLER, transport, len);
	if (draft_store(skb, packet, draft, len, 0))
		return -1;
	/* A device may still finish "UDP's checksum", in what is now an unused field. The message
	 * already adds up, so this makes the result 0 there. */
	return checksum_store(skb, packet->transport_at + UDP_CHECKSUM_AT, pseudo_sum, draft, 0);
}

/* Sends the packet back to where it came from. */
INLINE int send_back(struct __sk_buff *skb, const struct job *job)
{
	__be16 macs[2 * MAC_WORDS];

	/* On loopback both ways are one, and a redirect would lose the route. */
	if (skb->ifindex == LOOPBACK_IFINDEX)
		return TC_ACT_UNSPEC;
	if (job->packet.ip_at) {
		if (bpf_skb_load_bytes(skb, 0, macs, sizeof(macs)) || macs[0] & 1)
			return TC_ACT_SHOT; /* nobody speaks in the name of a multicast address */
		swap_macs(macs);
		if (bpf_skb_store_bytes(skb, 0, macs, sizeof(macs), 0))
			return TC_ACT_SHOT;
	}
	return bpf_redirect(skb->ifindex, job->egress ? BPF_F_INGRESS : 0);
}

INLINE bool may_reply_to_stranger(struct control *control)
{
	return !control->reply_limit.burst_ns ||
	       bucket_take(&control->reply_bucket, &control->reply_limit, 1,
			   clock_coarse_ns(control));
}

/* Carries out an action that sends something, and returns the hook's verdict. */
FUNCTION reply(struct __sk_buff *skb, const struct job *shared, enum action action)
{
	struct control *control = the_control();
	struct text *text = (void *)scratch_at(SCRATCH_TEXT);
	struct job copy, *job = &copy;
	bool onward, back;

	if (!shared)
		return TC_ACT_SHOT;
	copy = *shared; /* the clone below passes the hooks, and so uses this CPU's job */
	if (!job->caller_is_real && !may_reply_to_stranger(control))
		return TC_ACT_SHOT;
	if (action == ACTION_UNREACHABLE)
		return write_unreachable(skb, &job->packet) ? TC_ACT_SHOT : send_back(skb, job);

	if (action == ACTION_REFUSE_QUERY)
		job->to[CALLER].flags = TCP_FIN;
	if (!(job->to[CALLER].flags & TCP_FIN)) {
		text = NULL;
	} else if (!text_write(skb, job, text)) {
		job->to[CALLER].flags = TCP_RST | TCP_ACK;
		text = NULL;
	}

	onward = job->sender == CALLER ? job->to[SERVER].flags : job->to[CALLER].flags;
	back = job->sender == CALLER ? job->to[CALLER].flags : job->to[SERVER].flags;
	if (onward && !write_segment(skb, job, !sender_of(job), SCRATCH_PACKET,
				     job->sender == SERVER ? text : NULL))
		bpf_clone_redirect(skb, skb->ifindex, job->egress ? 0 : BPF_F_INGRESS);
	/* The sender's TCP must believe that the segment left, or it sends it again at once. */
	if (!back)
		return TC_ACT_STOLEN;
	if (write_segment(skb, job, sender_of(job), SCRATCH_PACKET,
			  job->sender == CALLER ? text : NULL))
		return TC_ACT_SHOT;
	return send_back(skb, job);
}
