/* How often and how soon calls are tried again. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "portable.h"

#define BUDGET_WINDOW_NS (10 * SECOND_NS)

/* Starts as zero. */
struct budget {
	uint64_t began_ns;
	uint32_t calls, retries;
};

void budget_note_call(struct budget *budget, uint64_t now_ns);
/* Takes a retry if that keeps the window's within `share` of its calls. While there have been too
 * few calls for that, a window has `least`, so that a quiet caller is not left with none. */
bool budget_take(struct budget *budget, double share, uint32_t least, uint64_t now_ns);

/* The pause before a call's retry number `nth`, from 1. `chance` is from 0 to 1. */
uint64_t backoff_ns(uint32_t nth, double chance);
