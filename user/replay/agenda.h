/* Which of a fixed number of items is due first. The daemon scans its flows ten times a second,
 * which a replay of a day in a second cannot afford. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define AGENDA_NEVER UINT64_MAX

struct agenda {
	/* A tournament: item i is node count + i, and node n has the earlier of 2n and 2n + 1.
	 * Times are stored inverted, so that untouched memory says never. */
	uint64_t *nodes;
	size_t count;
};

struct agenda agenda_new(size_t count);
void agenda_release(struct agenda *agenda);

void agenda_set(struct agenda *agenda, size_t item, uint64_t at_ns);
size_t agenda_first(const struct agenda *agenda);

static inline uint64_t agenda_time(const struct agenda *agenda, size_t item)
{
	return ~agenda->nodes[agenda->count + item];
}

static inline uint64_t agenda_first_time(const struct agenda *agenda)
{
	return ~agenda->nodes[1];
}
