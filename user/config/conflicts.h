/* Settings that are each valid, but make no sense together. */
#pragma once

#include "config/circuit.h"

/* Fails if settings contradict each other, the protocol or the targets, and names the key. */
int conflicts_check(const struct circuit_config *circuit, const char **culprit,
		    struct error *error);
