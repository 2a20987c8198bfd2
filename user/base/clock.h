/* The clock that the daemon shares with the BPF programs. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "portable.h"

static inline uint64_t clock_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}
