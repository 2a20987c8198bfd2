/* Runs the rig's programs in this process, with no system calls and no privileges. */
#include <linux/if_ether.h>

#include "../bpf/machine.h"
#include "native/programs.h"

/* Few, so that a look at every flow is quick, and sets fill up. */
#define FLOW_SETS 2
#define DEVICE 2

static struct native_memory memory;
static struct frame clone_sent;

struct machine machine_load(void)
{
	native_close();
	memory = native_open(FLOW_SETS);
	return (struct machine){memory.tables, {memory.counts, 1}, memory.due, FLOW_SETS};
}

static void keep_clone(const struct native_skb *skb)
{
	clone_sent.len = skb->len;
	memcpy(clone_sent.bytes, skb->data, skb->len);
}

bool machine_take_clone(struct frame *frame)
{
	frame->len = clone_sent.len;
	memcpy(frame->bytes, clone_sent.bytes, clone_sent.len);
	clone_sent.len = 0;
	return frame->len;
}

static struct native_skb skb_of(const struct frame *frame)
{
	struct native_skb skb = native_skb_on(rig.output.bytes, frame->len, FRAME_MAX);

	memcpy(rig.output.bytes, frame->bytes, frame->len);
	if (frame->len >= ETH_HLEN)
		skb.protocol = ((const struct ethhdr *)frame->bytes)->h_proto;
	skb.ifindex = DEVICE;
	skb.gso_size = rig.gso_size;
	skb.cloned = keep_clone;
	return skb;
}

int machine_run(enum hook hook, const struct frame *frame)
{
	struct native_skb skb = skb_of(frame);
	int verdict = hook == XDP ? native_xdp(&skb) : native_tc(&skb, hook == EGRESS).verdict;

	rig.output.len = skb.len;
	return verdict;
}

int machine_sweep(uint32_t flow_id)
{
	static const struct frame blank = {.len = SWEEP_FRAME};
	struct native_skb skb = skb_of(&blank);
	int result = native_sweep(&skb, flow_id).verdict;

	rig.output.len = skb.len;
	return result;
}
