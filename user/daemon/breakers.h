/* Drives the breakers: feeds them what the kernel saw, and stores and reports what they decide. */
#pragma once

#include "daemon/agent.h"

/* Brings one breaker up to date. */
void breakers_tend(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns);

/* Opens it for a quorum of that many hosts, if it is closed and `max-open` allows. */
void breakers_open_for_fleet(struct agent *agent, struct live_endpoint *endpoint, uint32_t hosts,
			     uint64_t now_ns);

/* Gives one breaker an application's report, or the result of its health check: see breaker.h. */
void breakers_report(struct agent *agent, struct live_endpoint *endpoint, struct report outcomes,
		     uint64_t now_ns);
void breakers_checked(struct agent *agent, struct live_endpoint *endpoint, const char *problem,
		      uint64_t now_ns);

/* With `cut: all`, resets the connections of the circuit's open endpoints. */
void breakers_cut(struct agent *agent, const struct live_circuit *circuit);

/* Tends those that could change with no notice from the kernel, and ends overrides that are up. */
void breakers_tick(struct agent *agent, uint64_t now_ns);

/* Trips or bypasses a circuit, with the endpoints that it gets later; STATE_CLOSED resets it. */
void breakers_override(struct agent *agent, struct live_circuit *circuit, struct override override,
		       uint64_t now_ns);

/* Puts a new endpoint under its circuit's override, or frees it from one that is over. */
void breakers_enlist(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns);

/* Tells the kernel whether `max-open` lets one more open. For after the circuit has changed. */
void breakers_apply_max_open(struct agent *agent, const struct live_circuit *circuit);

/* How many of a circuit's endpoints are in each state. */
struct census {
	uint32_t of[STATE_COUNT];
};

struct census breakers_census(const struct live_circuit *circuit);
/* The state of its endpoints if they agree, and else "degraded". */
const char *breakers_circuit_state(const struct live_circuit *circuit, const struct census *census);
