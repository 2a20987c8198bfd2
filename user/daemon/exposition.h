/* The metrics, in Prometheus's text format. */
#pragma once

#include <event2/buffer.h>

#include "daemon/snapshot.h"

/* Writes the agent's own metrics, and returns the snapshot from which the others follow. */
struct snapshot *exposition_begin(struct agent *agent, struct evbuffer *out);
/* Writes the next piece, and returns whether it was the last. */
bool exposition_write(struct snapshot *snapshot, struct evbuffer *out);
