/* The clock that the daemon shares with the BPF programs, and the time of day. */
#pragma once

#include <stdint.h>
#include <time.h>

#include "portable.h"

#define CLOCK_TEXT_SIZE sizeof("2000-01-01T00:00:00.000Z")

uint64_t clock_now_ns(void);
/* Since 1970. */
uint64_t clock_wall_ns(void);

/* For a replay: both clocks stand at these times. With 0 they run again. */
void clock_stop_at(uint64_t now_ns, uint64_t wall_ns);

/* As RFC 3339 has it, in UTC and to the millisecond. Returns `text`. */
char *clock_format(uint64_t wall_ns, char text[static CLOCK_TEXT_SIZE]);
