/* The programs' entry points. */
#include "sweep.h"
#include "tc.h"
#include "xdp.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("xdp.frags") int shunt_xdp(struct xdp_md *xdp)
{
	return xdp_judge(xdp);
}

SEC("tc") int shunt_ingress(struct __sk_buff *skb)
{
	return tc_judge(skb, false);
}

SEC("tc") int shunt_egress(struct __sk_buff *skb)
{
	return tc_judge(skb, true);
}

/* The last two are never attached: the daemon runs them through BPF_PROG_TEST_RUN. */

SEC("tc") int shunt_sweep(struct __sk_buff *skb)
{
	return sweep(skb, skb->cb[0]);
}

SEC("tc") int shunt_clock(struct __sk_buff *skb UNUSED)
{
	clock_align(the_control());
	return 0;
}
