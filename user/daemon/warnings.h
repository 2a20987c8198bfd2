/* What an operator should know: where shunt cannot see or do what its settings ask. */
#pragma once

#include "daemon/agent.h"

/* A new array of sentences about the agent, and about one circuit or, with NULL, all. */
json_t *warnings_gather(struct agent *agent, const struct live_circuit *only);
