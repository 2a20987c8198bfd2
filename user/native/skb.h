/* A packet as the natively built programs see it, and the kernel's helpers that work on one. */
#pragma once

#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* It stands for both struct __sk_buff and struct xdp_md, whose addresses have only 32 bits. */
struct native_skb {
	uint8_t *data;
	uint8_t *data_end; /* a capture may hold fewer than `len` bytes */
	__u32 len;
	__u32 protocol;
	__u32 ifindex;
	__u32 ingress_ifindex;
	__u32 tc_index;
	__u32 mark;
	__u32 priority;
	__u32 pkt_type;
	__u32 gso_size;
	__u32 vlan_present, vlan_tci, vlan_proto;
	__u32 cb[5];

	/* Not the kernel's. */
	__u32 room; /* how far the packet may grow; 0 if it must not be written */
	void (*cloned)(const struct native_skb *skb); /* takes the copies that are sent */
};

static inline struct native_skb native_skb_on(uint8_t *bytes, __u32 len, __u32 room)
{
	return (struct native_skb){
		.data = bytes, .data_end = bytes + len, .len = len, .room = room};
}

static inline __u32 native_skb_held(const struct native_skb *skb)
{
	return skb->data_end - skb->data;
}

static inline long native_skb_load(const struct native_skb *skb, __u32 at, void *to, __u32 len)
{
	if ((__u64)at + len > native_skb_held(skb)) {
		memset(to, 0, len);
		return -EFAULT;
	}
	memcpy(to, skb->data + at, len);
	return 0;
}

long native_skb_store(struct native_skb *skb, __u32 at, const void *from, __u32 len, __u64 flags);
long native_skb_change_tail(struct native_skb *skb, __u32 len, __u64 flags);
/* Only takes bytes away, from behind the fixed part of the IP header. */
long native_skb_adjust_room(struct native_skb *skb, __s32 change, __u32 mode, __u64 flags);
long native_skb_clone(struct native_skb *skb, __u32 ifindex, __u64 flags);

__s64 native_csum_diff(const void *from, __u32 from_len, const void *to, __u32 to_len, __u32 seed);
long native_csum_replace(struct native_skb *skb, __u32 at, __u64 from, __u64 to, __u64 flags);
