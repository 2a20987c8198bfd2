/* The answer to `status`, as JSON. */
#pragma once

#include <event2/buffer.h>

#include "daemon/snapshot.h"

struct status_report;

/* Of one circuit, or of all if `only` is NULL. */
struct status_report *status_begin(struct agent *agent, struct live_circuit *only,
				   size_t max_endpoints);
/* Writes the next piece, and returns whether it was the last. */
bool status_write(struct status_report *report, struct evbuffer *out);
void status_free(struct status_report *report);

/* Appends JSON with no spaces; `flags` are jansson's. */
void add_json(struct evbuffer *out, const json_t *json, size_t flags);
