/* What shunt is measured against: empty programs, and rate limiters as tutorials write them.
 *
 * The limiters read plain IPv4 and UDP only, and keep a count of tokens and a time per bucket. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct headers {
	struct ethhdr ethernet;
	struct iphdr ip;
	struct udphdr udp;
} __attribute__((packed));

/* Tokens are held as the nanoseconds that it takes to earn them. */
struct rate {
	__u64 token_ns, burst_ns;
};

struct bucket {
	__u64 credit_ns, filled_at_ns;
};

struct destination {
	__be32 address;
	__be16 port;
	__u16 zero;
};

struct limiter {
	struct rate rate;
	struct bucket bucket;
	struct bpf_spin_lock lock;
};

#define MAP(name, kind, key_type, value_type, entries) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__type(key, key_type); \
		__type(value, value_type); \
		__uint(max_entries, entries); \
	} name SEC(".maps")

MAP(limiters, HASH, struct destination, struct limiter, 16384);
MAP(source_rate, ARRAY, __u32, struct rate, 1);
/* As many sources as shunt's table holds, and room for a whole million. */
MAP(sources_64k, LRU_HASH, __be32, struct bucket, 1 << 16);
MAP(sources_1m, LRU_HASH, __be32, struct bucket, 1 << 20);
MAP(verdicts, PERCPU_ARRAY, __u32, __u64, XDP_PASS + 1);

static __always_inline const struct headers *datagram(const struct xdp_md *xdp)
{
	const struct headers *headers = (void *)(long)xdp->data;

	if ((void *)(headers + 1) > (void *)(long)xdp->data_end ||
	    headers->ethernet.h_proto != bpf_htons(ETH_P_IP) || headers->ip.ihl != 5 ||
	    headers->ip.protocol != IPPROTO_UDP)
		return NULL;
	return headers;
}

static __always_inline bool take(struct bucket *bucket, const struct rate *rate, __u64 now_ns)
{
	if (now_ns > bucket->filled_at_ns) {
		bucket->credit_ns += now_ns - bucket->filled_at_ns;
		bucket->filled_at_ns = now_ns;
	}
	if (bucket->credit_ns > rate->burst_ns)
		bucket->credit_ns = rate->burst_ns;
	if (bucket->credit_ns < rate->token_ns)
		return false;
	bucket->credit_ns -= rate->token_ns;
	return true;
}

static __always_inline int counted(bool pass)
{
	__u32 verdict = pass ? XDP_PASS : XDP_DROP;
	__u64 *count = bpf_map_lookup_elem(&verdicts, &verdict);

	if (count)
		++*count;
	return verdict;
}

SEC("xdp") int textbook(struct xdp_md *xdp)
{
	const struct headers *headers = datagram(xdp);
	struct limiter *limiter;
	__u64 now_ns;
	bool pass;

	if (!headers)
		return XDP_PASS;
	limiter = bpf_map_lookup_elem(
		&limiters, &(struct destination){headers->ip.daddr, headers->udp.dest, 0});
	if (!limiter)
		return XDP_PASS;
	now_ns = bpf_ktime_get_ns();
	bpf_spin_lock(&limiter->lock);
	pass = take(&limiter->bucket, &limiter->rate, now_ns);
	bpf_spin_unlock(&limiter->lock);
	return counted(pass);
}

/* The kernel allows no spin lock in an LRU map, so these go without. */
static __always_inline int limit_source(const struct xdp_md *xdp, void *sources)
{
	const struct rate *rate = bpf_map_lookup_elem(&source_rate, &(__u32){0});
	const struct headers *headers = datagram(xdp);
	struct bucket *bucket, fresh;
	__be32 source;
	__u64 now_ns;

	if (!headers || !rate)
		return XDP_PASS;
	source = headers->ip.saddr;
	now_ns = bpf_ktime_get_ns();
	bucket = bpf_map_lookup_elem(sources, &source);
	if (bucket)
		return counted(take(bucket, rate, now_ns));
	fresh = (struct bucket){rate->burst_ns - rate->token_ns, now_ns};
	bpf_map_update_elem(sources, &source, &fresh, BPF_ANY);
	return counted(true);
}

SEC("xdp") int textbook_64k(struct xdp_md *xdp)
{
	return limit_source(xdp, &sources_64k);
}

SEC("xdp") int textbook_1m(struct xdp_md *xdp)
{
	return limit_source(xdp, &sources_1m);
}

SEC("xdp") int empty_xdp(struct xdp_md *xdp __attribute__((unused)))
{
	return XDP_DROP;
}

SEC("tc") int empty_tc(struct __sk_buff *skb __attribute__((unused)))
{
	return TC_ACT_SHOT;
}
