/* What the relay's sessions share: the kernel's tables, the daemon's plans, and the stores. */
#pragma once

#include <event2/event.h>

#include "core/budget.h"
#include "core/plan.h"
#include "relay/store.h"
#include "steering.h"

TAILQ_HEAD(session_list, session);

/* The relay's own record of a circuit id, which outlasts the circuits that have it. */
struct relayed {
	struct hub *hub;
	uint32_t id;
	struct plan plan;
	struct answer *file;
	struct budget budget;

	struct session_list queue;
	struct event *queue_poll;
	uint32_t calls;	 /* that hold a place */
	uint32_t unsent; /* those of them that the kernel has yet to see */

	struct bytes endpoints; /* the ids of its named ones, as of endpoints_ns */
	uint64_t endpoints_ns;
	uint32_t next_endpoint;
};

struct hub {
	struct event_base *base;
	const struct shared_tables *tables;
	const struct steered *steered;
	const struct plans *plans;
	struct relay *shared;

	struct relayed *circuits[MAX_CIRCUITS];
	struct store answers, keyed;
	struct session_list sessions;
	size_t session_count;
	bool draining;
};

/* Up to date with the daemon's plan. */
struct relayed *hub_circuit(struct hub *hub, uint32_t id);
void hub_count(const struct relayed *circuit, enum relay_count what);

static inline const struct circuit *hub_kernel_circuit(const struct relayed *circuit)
{
	return &circuit->hub->tables->circuits[circuit->id];
}

/* The state in which the kernel would find an endpoint's breaker. */
enum breaker_state hub_breaker(const struct relayed *circuit, uint32_t endpoint_id);
/* One of the circuit's named endpoints, in turn, whose breaker is closed; or -1. */
int hub_other_endpoint(struct relayed *circuit, uint32_t besides);

/* Whether there is memory for holding more of messages than it takes to pass them on. */
bool hub_has_memory(const struct hub *hub);
