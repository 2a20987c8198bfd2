/* A daemon with no kernel and no sockets: an agent on the native datapath, whose clock stands. */
#pragma once

#include "daemon/agent.h"
#include "fuzz.h"

/* The steps of a start. The configuration has an upstream "api" and a service "web". */
void daemon_load(struct agent *agent);
/* `state` may be NULL. With `crashed`, it takes over that agent's tables. */
void daemon_start(struct agent *agent, const json_t *state, struct agent *crashed);

/* Every line of the answer must be JSON. */
void daemon_ask(struct agent *agent, struct input request);
/* Its status and its saved state must be well-formed. */
void daemon_check(struct agent *agent);

#define TEXT_INPUT(text) ((struct input){(const uint8_t *)(text), sizeof(text) - 1})
