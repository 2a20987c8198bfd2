/* The running agent: what the parts of the daemon share. All of it lives on one thread. */
#pragma once

#include <event2/event.h>

#include "config/config.h"
#include "daemon/registry.h"
#include "daemon/timer.h"
#include "datapath/datapath.h"

struct agent {
	const struct run_options *options;
	struct config *loaded;	/* as the file and the command line have it */
	struct config *running; /* with the operator's changes since */
	uint64_t started_ns;

	struct event_base *base;
	struct datapath *datapath;
	struct tables *tables;
	struct registry registry;
	struct journal *journal;
	struct resolver *resolver;
	struct control_server *control;
	struct relaying *relaying;
	struct fleet *fleet;
	struct health *health;

	struct event *sweep;	 /* ends the flows whose time is up */
	struct event *shed_step; /* pending while some circuit has a target latency */
	struct chore save;	 /* writes the saved state */
	struct chore repool;	 /* follows names and local addresses */

	/* Why those two last failed, for `status`; empty after a success. */
	struct error save_error;
	struct error pool_error;
};

/* `agent` starts as zero. It gets no configuration and no datapath, but releases those it has. */
void agent_init(struct agent *agent, const struct run_options *options);
void agent_release(struct agent *agent);

static inline struct circuit *kernel_circuit(const struct agent *agent,
					     const struct live_circuit *circuit)
{
	return &agent->tables->circuits[circuit->id];
}

static inline struct endpoint *kernel_endpoint(const struct agent *agent,
					       const struct live_endpoint *endpoint)
{
	return &agent->tables->endpoints[endpoint->id];
}
