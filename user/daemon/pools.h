/* Keeps each circuit's endpoints in step with its targets, and with the calls that are made. */
#pragma once

#include "daemon/agent.h"

/* The rest of MAX_ENDPOINTS is for spares. */
#define POOL_MAX_ENDPOINTS 16000
#define DISCOVERY_MAX_ENDPOINTS 1000

/* Adds and removes endpoints to suit every circuit's `wanted` targets; all others stay as they
 * are. Too many is refused before anything changes. Follow it with pools_settle(). */
int pools_update(struct agent *agent, uint64_t now_ns, struct error *error);
/* Removes the endpoints of the circuits that are to go, for when pools_update() cannot. */
void pools_drop_unwanted(struct agent *agent, uint64_t now_ns);
/* Once each circuit has its `config`: lets the kernel act on the pools' new sizes. */
void pools_settle(struct agent *agent, uint64_t now_ns);

/* The chore for when names or local addresses have changed. `context` is the agent. */
void pools_follow(void *context);

/* Registers the endpoints that first calls have made, and tends those that the kernel names. */
void pools_read_events(struct agent *agent, uint64_t now_ns);
/* The same, and then all that is due: after it, every breaker's state is as the kernel has it. */
void pools_catch_up(struct agent *agent, uint64_t now_ns);

/* Removes an endpoint that a call made and that has been idle for long; returns whether it did. */
bool pools_forget_if_idle(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns);

/* The catch-all that a first call to `place` would meet, or NULL. */
struct live_endpoint *pools_catch_all(const struct agent *agent, const struct place *place);

/* How many more endpoints first calls may make. */
uint32_t pools_room(const struct agent *agent);
