/* `fallback-file`: the daemon reads it for the relay, which has no privileges. */
#pragma once

#include "daemon/agent.h"

struct fallback_file {
	char *content; /* the caller frees it, also after a failure */
	size_t size;
};

/* Replaces what `file` holds. Does nothing if the circuit has no such setting. */
int fallback_file_read(const struct agent *agent, const struct circuit_config *circuit,
		       struct fallback_file *file, struct error *error);
const char *fallback_file_type(const char *path);
