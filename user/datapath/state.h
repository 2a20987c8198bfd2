/* The inside of a datapath, for the files that implement datapath.h. */
#pragma once

#include "datapath/callers.h"
#include "datapath/interfaces.h"
#include "datapath/map_access.h"
#include "datapath/sweep.h"

/* An id in shunt_spares. The serial tells whether it is still that spare. */
struct spare {
	uint32_t id;
	uint32_t serial;
};

struct datapath {
	struct loader loader;
	struct native_memory native; /* in its place, if the programs run in this process */
	struct tables tables;
	struct callers callers;
	struct sweeper sweeper;
	struct interfaces interfaces;

	enum tc_mode tc;
	uint32_t max_flows;
	bool foreign_pins;     /* they are from another network namespace */
	struct error unpinned; /* why nothing outlives a crash; empty if all is pinned */
	uint64_t clock_set_ns;
	uint64_t shortest_wait_ns;

	struct ring_buffer *events;
	void (*visit)(void *context, uint32_t id);
	void *visit_context;
	uint32_t events_read;
	struct spare spares[MAX_ENDPOINTS];
	uint32_t spare_count;
};

/* counters.c */
void counters_clear_latency(void *context, uint32_t id);
void counters_unpublish(void *context, uint32_t id);
struct status_key counters_status_key(const struct place *place, uint32_t bits);

/* events.c */
int events_open(struct datapath *datapath, struct error *error);
void events_drop_spares(const struct loader *loader);
