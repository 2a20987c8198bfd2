/* Which of a fixed number of items is due first. */
#include "replay/agenda.h"

#include <sys/param.h>

#include "base/memory.h"

struct agenda agenda_new(size_t count)
{
	return (struct agenda){must(calloc(2 * count, sizeof(uint64_t))), count};
}

void agenda_release(struct agenda *agenda)
{
	free(agenda->nodes);
}

void agenda_set(struct agenda *agenda, size_t item, uint64_t at_ns)
{
	uint64_t winner = ~at_ns;

	for (size_t node = agenda->count + item; node && agenda->nodes[node] != winner; node /= 2) {
		agenda->nodes[node] = winner;
		winner = MAX(winner, agenda->nodes[node ^ 1]);
	}
}

size_t agenda_first(const struct agenda *agenda)
{
	size_t node = 1;

	while (node < agenda->count)
		node = 2 * node + (agenda->nodes[2 * node] != agenda->nodes[node]);
	return node - agenda->count;
}
