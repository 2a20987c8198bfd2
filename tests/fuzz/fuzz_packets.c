/* The packet parser and the replies: sound frames of every shape, damaged anywhere, on any hook. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <string.h>
#include <sys/param.h>

#include "../bpf/machine.h"
#include "traffic.h"

static struct frame sound_frame(struct input *input, struct talk *talk)
{
	uint8_t shape = take_byte(input), kind = take_byte(input), flags = take_byte(input);
	struct wrapping wrapping = {.vlan_tags = shape % 4,
				    .options = shape / 4 % 4,
				    .first_fragment = shape & 0x10,
				    .no_length = shape & 0x20,
				    .padding = shape & 0x40 ? 9 : 0};
	struct message message = next_packet(talk, kind % 2, flags, "");
	struct input payload = take_bytes(input, take_byte(input));

	memcpy(message.payload, payload.bytes, payload.len);
	message.len = payload.len;
	talk->next[kind % 2] += payload.len;
	rig.gso_size = kind & 2 ? 16 : 0;
	return kind & 4 ? frame_icmp(&message, rig.ipv6 ? 1 : 3, kind / 32)
			: frame_build(&message, &wrapping);
}

static void damage(struct input *input, struct frame *frame)
{
	uint8_t how = take_byte(input);

	for (int changes = how % 4; changes; changes--) {
		size_t at = take_byte(input) % frame->len;

		frame->bytes[at] = take_byte(input);
	}
	if (how & 4)
		frame->len = 1 + take_byte(input) % frame->len;
}

/* A packet that passes is as it was, and one that is only observed passes. */
static void run_everywhere(const struct frame *frame, enum hook hook)
{
	bool dropped_early = hook == INGRESS && machine_run(XDP, frame) == XDP_DROP;
	bool passed = machine_run(hook, frame) == TC_ACT_UNSPEC;
	struct frame clone;

	machine_take_clone(&clone);
	require(!passed || (rig.output.len == frame->len &&
			    !memcmp(rig.output.bytes, frame->bytes, frame->len)));
	require((passed && !dropped_early) || !(rig.circuit->rules.flags & RULE_OBSERVE));
}

void fuzz(struct input input)
{
	struct talk talk;

	traffic_begin(&input, take_byte(&input) % 2);
	talk = talk_from(0);
	while (input.len) {
		uint8_t step = take_byte(&input);
		struct frame frame = sound_frame(&input, &talk);

		damage(&input, &frame);
		run_everywhere(&frame, step % 2 ? INGRESS : EGRESS);
		if (step & 2)
			set_breaker(step / 4 % (STATE_FORCED_CLOSED + 1), SECONDS);
	}
	rig.loses_prompts = true; /* the rig could not take apart those for damaged frames */
	traffic_end();
}
