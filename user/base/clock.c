/* The clock that the daemon shares with the BPF programs, and the time of day. */
#include "base/clock.h"

#include <stdio.h>

static uint64_t stopped_ns, stopped_wall_ns;

static uint64_t read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * SECOND_NS + (uint64_t)now.tv_nsec;
}

uint64_t clock_now_ns(void)
{
	return stopped_ns ?: read_ns(CLOCK_MONOTONIC);
}

uint64_t clock_wall_ns(void)
{
	return stopped_ns ? stopped_wall_ns : read_ns(CLOCK_REALTIME);
}

void clock_stop_at(uint64_t now_ns, uint64_t wall_ns)
{
	stopped_ns = now_ns;
	stopped_wall_ns = wall_ns;
}

char *clock_format(uint64_t wall_ns, char text[static CLOCK_TEXT_SIZE])
{
	time_t seconds = wall_ns / SECOND_NS;
	struct tm utc;
	size_t len = strftime(text, CLOCK_TEXT_SIZE, "%FT%T", gmtime_r(&seconds, &utc));

	snprintf(text + len, CLOCK_TEXT_SIZE - len, ".%03lluZ", wall_ns / MS_NS % 1000);
	return text;
}
