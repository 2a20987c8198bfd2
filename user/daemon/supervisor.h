/* Starts the relay's process while it is wanted, and replaces it when it dies or freezes. */
#pragma once

#include "daemon/agent.h"
#include "datapath/relay_maps.h"

struct supervisor {
	struct agent *agent;
	const struct relay_maps *maps;
	int plans_fd; /* its owner sets it before the relay is wanted */
	bool wanted;

	pid_t pid;	    /* 0 if none runs */
	struct event *link; /* on the daemon's end of RELAY_FD_DAEMON */
	__be16 port;
	bool ready;
	uint64_t started_ns, beat_ns;
	uint32_t silent_checks;

	pid_t retired; /* one that is finishing its calls; or 0 */
	struct event *check;
	uint64_t rest_ns, next_start_ns;
	uint64_t restarts;
	struct error trouble; /* why the last one ended; empty once another is ready */
};

void supervisor_init(struct supervisor *supervisor, struct agent *agent,
		     const struct relay_maps *maps);
/* Waits a moment for a new relay, so that the next connection is steered. */
void supervisor_want(struct supervisor *supervisor, bool wanted);
/* Gives the relay a moment to finish its calls, which need the programs to be attached. */
void supervisor_release(struct supervisor *supervisor);
