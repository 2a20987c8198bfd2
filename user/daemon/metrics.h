/* The HTTP server for Prometheus. It is read-only, and anyone who can reach it may be a client. */
#pragma once

#include "daemon/agent.h"

struct metrics;

/* Binds the port, so that a start fails early, but answers nobody before metrics_serve(). */
int metrics_open(struct agent *agent, const struct place *place, struct metrics **opened,
		 struct error *error);
void metrics_serve(struct metrics *metrics);
void metrics_close(struct metrics *metrics);
