/* `shunt run`: the daemon, from start to stop. */
#pragma once

#include "base/error.h"

struct run_options;

/* Returns 0 after SIGTERM or SIGINT, with everything detached. A start that fails leaves nothing
 * of its own attached. */
int daemon_run(const struct run_options *options, struct error *error);
