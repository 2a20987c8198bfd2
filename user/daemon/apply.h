/* Puts a configuration in force: the one path of a start, a reload, `add`, `set` and `remove`. */
#pragma once

#include "daemon/agent.h"

/* Changes only what differs, so buckets, breakers, counters and overrides stay; or fails, and
 * leaves the old configuration in force. With `discover`, which is for a configuration that has no
 * circuit, discovery runs. The caller keeps `config`, which at the start is agent.running. */
int apply_config(struct agent *agent, const struct config *config, bool discover,
		 struct error *error);
