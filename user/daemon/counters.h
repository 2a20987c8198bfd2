/* Reads the kernel's counters into the registry, and keeps shunt_status fresh. */
#pragma once

#include "daemon/agent.h"

/* Brings an endpoint's counts and latency up to date. An idle endpoint costs no system call. */
void counters_update(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns);

/* The same for an endpoint that a crashed daemon left: its answers so far are not recent. */
void counters_adopt(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns);

/* For the end of a replay: the next update takes all answers so far for recent ones. */
void counters_make_all_recent(struct agent *agent);

/* Adds the counts of an endpoint that is about to go to those that its circuit keeps. */
void counters_retire(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns);

/* Writes the endpoint's record in shunt_status, if it has changed. */
void counters_publish(struct agent *agent, struct live_endpoint *endpoint);

struct refusals counters_read_refusals(const struct agent *agent,
				       const struct live_circuit *circuit);

void counts_add(struct counts *sum, const struct counts *counts);

static inline uint64_t counts_refused(const struct counts *counts)
{
	return counts->of[COUNT_REFUSED_OPEN] + counts->of[COUNT_REFUSED_RAMP];
}
