/* Rounds of a property, each with a seed of its own, and the choices that a seed makes. */
#pragma once

#include <stdio.h>

#include "../bpf/talk.h"

#define PICK(array) ((array)[below(sizeof(array) / sizeof((array)[0]))])

/* Like assert_true(), but it says which seed to try again. */
#define check(condition) \
	do { \
		if (!(condition)) \
			fail_msg("%s, with SEED=%u ROUNDS=1", #condition, round_seed); \
	} while (0)

extern unsigned round_seed;

/* Plays $ROUNDS rounds, or else `rounds`, with the seeds from $SEED or 0 on. Returns whether the
 * run is at least as long as usual, and so must have reached every case. */
bool play_rounds(unsigned rounds, void (*play)(void));

unsigned below(unsigned limit);
bool one_in(unsigned count);
