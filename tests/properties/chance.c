/* Rounds of a property, each with a seed of its own, and the choices that a seed makes. */
#include "chance.h"

#include <stdlib.h>

unsigned round_seed;
static unsigned short state[3];

static unsigned from_environment(const char *name, unsigned otherwise)
{
	const char *text = getenv(name);

	return text ? strtoul(text, NULL, 10) : otherwise;
}

bool play_rounds(unsigned rounds, void (*play)(void))
{
	unsigned first = from_environment("SEED", 0), count = from_environment("ROUNDS", rounds);

	for (round_seed = first; round_seed != first + count; round_seed++) {
		state[0] = round_seed >> 16;
		state[1] = state[2] = round_seed;
		play();
	}
	return count >= rounds;
}

unsigned below(unsigned limit)
{
	return (unsigned)(erand48(state) * limit);
}

bool one_in(unsigned count)
{
	return count && !below(count);
}
