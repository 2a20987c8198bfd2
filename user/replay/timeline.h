/* A replay's events in order of time: the journal's, and between them what was refused. */
#pragma once

#include "daemon/agent.h"
#include "daemon/journal.h"
#include "native/programs.h"

struct timeline;

/* From now on it follows the agent's journal, and gives every event to `read`. */
struct timeline *timeline_new(struct agent *agent, const struct native_memory *memory,
			      journal_reader *read, void *context);
void timeline_free(struct timeline *timeline);

/* Takes note of any refusal that the last packet for the endpoint has met. */
void timeline_look(struct timeline *timeline, const struct live_endpoint *endpoint);
/* Tells of the refusals noted, if they began long enough ago; with `all`, in any case. */
void timeline_flush(struct timeline *timeline, bool all);
