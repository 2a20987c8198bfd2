/* What the benchmark's helpers share, beyond the lab's tools. */
#pragma once

#include <linux/if_ether.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "../lab/tool.h"

struct frame {
	uint8_t bytes[ETH_FRAME_LEN];
	size_t length;
};

static inline void frame_from_hex(struct frame *frame, const char *hex)
{
	frame->length = strspn(hex, "0123456789abcdef") / 2;
	if (frame->length < ETH_HLEN || frame->length > sizeof(frame->bytes))
		errx(2, "\"%s\" is not an Ethernet frame in hexadecimal", hex);
	for (size_t i = 0; i < frame->length; i++)
		frame->bytes[i] = strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
}

/* Includes what the kernel does on the thread's behalf, and no time spent asleep or preempted. */
static inline double thread_cpu_ns(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (double)used.tv_sec * 1e9 + (double)used.tv_nsec;
}
