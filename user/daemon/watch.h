/* The daemon's standing watch over the kernel: the tick, its notices, the sweep and netlink. */
#pragma once

#include "daemon/agent.h"

#define WATCH_TICK_NS (100 * MS_NS)

struct watch;

/* Starts with a tick. */
struct watch *watch_start(struct agent *agent);
void watch_stop(struct watch *watch);

/* The callback of agent.sweep. `context` is the agent. */
void watch_sweep(evutil_socket_t fd, short what, void *context);
