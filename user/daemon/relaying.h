/* The daemon's side of the relay: tells it and the kernel what each circuit wants of it. */
#pragma once

#include "daemon/agent.h"
#include "steering.h"

/* Sets agent->relaying. While that is NULL, the other functions find nothing to do or tell. */
int relaying_open(struct agent *agent, struct error *error);
/* Stops the relay. The programs must still be attached. */
void relaying_close(struct agent *agent);

/* The part of a circuit's `wanted` settings that can fail, such as reading its `fallback-file`. */
int relaying_prepare(struct agent *agent, const struct live_circuit *circuit, struct error *error);
/* Follows every circuit's `config`, and starts or stops the relay. */
void relaying_commit(struct agent *agent);

struct relay_view {
	bool is_shown; /* the circuit uses the relay, or has */
	int64_t of[RELAY_COUNT_KINDS];
	int64_t direct;
};

struct relay_view relaying_view(const struct agent *agent, const struct live_circuit *circuit);
const char *relay_count_name(enum relay_count count);

/* {"pid", "restarts"}, or null while no circuit wants it. */
json_t *relaying_describe(const struct agent *agent);
/* Why new connections go direct for now, or NULL. */
const char *relaying_outage(const struct agent *agent);
void relaying_warn(const struct agent *agent, const struct live_circuit *circuit, json_t *warnings);
