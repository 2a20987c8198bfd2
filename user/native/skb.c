/* The kernel's helpers that change a packet, on a buffer. No device finishes checksums here. */
#include "native/skb.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "portable.h"

long native_skb_store(struct native_skb *skb, __u32 at, const void *from, __u32 len,
		      __u64 flags UNUSED)
{
	if (!skb->room || (__u64)at + len > skb->len)
		return -EFAULT;
	memcpy(skb->data + at, from, len);
	return 0;
}

long native_skb_change_tail(struct native_skb *skb, __u32 len, __u64 flags UNUSED)
{
	if (len > skb->room)
		return -ENOMEM;
	if (len > skb->len)
		memset(skb->data_end, 0, len - skb->len);
	skb->len = len;
	skb->data_end = skb->data + len;
	return 0;
}

/* As in the kernel, this is for IP that no VLAN tag in the frame hides. */
long native_skb_adjust_room(struct native_skb *skb, __s32 change, __u32 mode UNUSED,
			    __u64 flags UNUSED)
{
	bool ipv4 = skb->protocol == htons(ETH_P_IP);
	__u32 at = ETH_HLEN + (ipv4 ? sizeof(struct ip) : sizeof(struct ip6_hdr)), gone = -change;

	if (!skb->room || (!ipv4 && skb->protocol != htons(ETH_P_IPV6)) ||
	    (__u64)at + gone > skb->len)
		return -EINVAL;
	memmove(skb->data + at, skb->data + at + gone, skb->len - at - gone);
	return native_skb_change_tail(skb, skb->len - gone, 0);
}

long native_skb_clone(struct native_skb *skb, __u32 ifindex UNUSED, __u64 flags UNUSED)
{
	if (skb->cloned)
		skb->cloned(skb);
	return 0;
}

static __u16 fold(__u64 sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static __u16 sum_of(const __u8 *bytes, __u32 len)
{
	__u64 sum = 0;

	for (__u32 at = 0; at < len; at++)
		sum += bytes[at] << 8 * (at % 2);
	return fold(sum);
}

__s64 native_csum_diff(const void *from, __u32 from_len, const void *to, __u32 to_len, __u32 seed)
{
	return fold((__u64)seed + (from_len ? (__u16)~sum_of(from, from_len) : 0) +
		    sum_of(to, to_len));
}

long native_csum_replace(struct native_skb *skb, __u32 at, __u64 from, __u64 to, __u64 flags UNUSED)
{
	__u16 checksum;

	if (native_skb_load(skb, at, &checksum, sizeof(checksum)))
		return -EFAULT;
	checksum = ~fold((__u64)(__u16)~checksum + (__u16)~fold(from) + fold(to));
	return native_skb_store(skb, at, &checksum, sizeof(checksum), 0);
}
