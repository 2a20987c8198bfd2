/* `health-check`: the daemon's own calls to endpoints whose breakers are open. */
#pragma once

#include "daemon/agent.h"

struct health *health_new(struct agent *agent);
void health_free(struct health *health);

/* Starts a check, unless the endpoint has one under way. It ends in breakers_checked(), which is
 * never called from here. */
void health_check(struct health *health, const struct live_endpoint *endpoint);
