/* What an agent that crashed has left in the kernel. These need no daemon. */
#pragma once

#include <stdio.h>

#include "base/instance.h"

/* Prints a line for each device that has the instance's programs and for each thing that they
 * still refuse. Returns the number of lines, 0 if nothing is left. It changes nothing. */
int leftovers_print(const struct instance *instance, FILE *out, struct error *error);

/* Detaches the instance's programs and removes its pins. The caller holds the instance's lock.
 * Returns 1, or 0 if there was nothing to remove. */
int leftovers_remove(const struct instance *instance, struct error *error);
