/* Stands around a program under BPF_PROG_TEST_RUN: varies the packet, and counts every verdict. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define NOT_CALLED 99

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The word at `vary_at` takes `vary_count` values from `vary_from` on, in random order. */
const volatile __u32 vary_at, vary_from, vary_count;

__u64 random_state, passed, dropped;

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__type(key, __u32);
	__type(value, __u32);
	__uint(max_entries, 1);
} subject SEC(".maps");

static __always_inline void vary(void *data, const void *end)
{
	__be32 *word = data + vary_at;

	if (vary_count < 2 || (void *)(word + 1) > end)
		return;
	random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
	*word = bpf_htonl(vary_from + ((random_state >> 32) * vary_count >> 32));
}

/* A tail call from a function returns to the function's caller, which so sees the verdict. These
 * are global and weak so that neither the verifier nor the compiler assumes their result. */
__weak __noinline int call_xdp(struct xdp_md *xdp)
{
	bpf_tail_call(xdp, &subject, 0);
	return NOT_CALLED;
}

__weak __noinline int call_tc(struct __sk_buff *skb)
{
	bpf_tail_call(skb, &subject, 0);
	return NOT_CALLED;
}

SEC("xdp.frags") int drive_xdp(struct xdp_md *xdp)
{
	int verdict;

	vary((void *)(long)xdp->data, (void *)(long)xdp->data_end);
	verdict = call_xdp(xdp);
	if (verdict == XDP_PASS)
		passed++;
	else if (verdict == XDP_DROP)
		dropped++;
	return XDP_DROP;
}

SEC("tc") int drive_tc(struct __sk_buff *skb)
{
	int verdict;

	vary((void *)(long)skb->data, (void *)(long)skb->data_end);
	/* Every repeat gets the same skb, and shunt skips one that it has marked as judged. */
	skb->tc_index = 0;
	verdict = call_tc(skb);
	if (verdict == TC_ACT_UNSPEC)
		passed++;
	else if (verdict == TC_ACT_SHOT)
		dropped++;
	return TC_ACT_SHOT;
}
