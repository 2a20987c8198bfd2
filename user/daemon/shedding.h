/* Runs the shedding controller of each circuit that has a target latency. */
#pragma once

#include "daemon/agent.h"

/* For after a circuit's settings have been put in force. `old` are those before, or NULL. */
void shedding_configure(struct agent *agent, struct live_circuit *circuit,
			const struct settings *old, uint64_t now_ns);

/* The callback of agent.shed_step. `context` is the agent. */
void shedding_step(evutil_socket_t fd, short what, void *context);
