/* The daemon's own records of the circuits and endpoints in the kernel's tables, by the same ids.
 */
#pragma once

#include <sys/queue.h>

#include "config/circuit.h"
#include "core/breaker.h"
#include "core/latency.h"
#include "core/shed.h"
#include "datapath/tables.h"
#include "fleet/lease.h"

#define DISCOVERY_NAME "discovered"

/* What an endpoint counts. Its circuit shows the sum over all that it has had. */
enum count {
	COUNT_ADMITTED,
	COUNT_SUCCEEDED,
	COUNT_FAILED,
	COUNT_TIMED_OUT,
	COUNT_SLOW,
	COUNT_REFUSED_OPEN,
	COUNT_REFUSED_RAMP,
	COUNT_KINDS,
};

struct counts {
	uint64_t of[COUNT_KINDS];
};

/* An operator's trip or bypass. */
struct override {
	enum breaker_state state; /* STATE_CLOSED: there is none */
	uint64_t until_ns;
};

/* A circuit's part of its `fleet-rate`, and the counts behind its demand: see shares.c. */
struct share {
	struct lease lease;
	uint64_t admitted, charged, mark;
};

struct endpoint_latency {
	struct latency seen;
	struct recent_latency recent;
};

struct live_endpoint {
	uint32_t id;
	enum endpoint_origin origin;
	struct live_circuit *circuit;
	char address[ADDRESS_TEXT_SIZE];
	struct breaker breaker;
	uint64_t added_ns;
	bool restless;
	bool claimed; /* scratch for pools.c */
	bool quorum_heeded;
	uint64_t votes_until_ns; /* while tripped, it is sick by this host's own calls */

	struct counts counts; /* as last read */
	uint64_t counted_ns;
	uint64_t published; /* changes with its record in shunt_status; 0 before the first */
	struct endpoint_latency *latency; /* NULL until a call has ended */

	TAILQ_ENTRY(live_endpoint) in_circuit;
	TAILQ_ENTRY(live_endpoint) in_restless;
};

TAILQ_HEAD(endpoint_list, live_endpoint);

struct live_circuit {
	uint32_t id;
	char name[CIRCUIT_NAME_SIZE];
	struct circuit_config *config; /* NULL until the change that made or adopted it is done */
	struct circuit_config *wanted; /* `config`, except during a change; NULL: it is to go */
	bool ruled; /* during a change: the kernel has the rules of `wanted` already */

	struct endpoint_list endpoints;
	uint32_t endpoint_count; /* not counting catch-alls */
	uint32_t tripped_count;	 /* open or half-open */
	struct override override;
	uint64_t commanded_ns; /* when this host's operator last set that; 0 if never */
	uint64_t order_id;     /* of the fleet's last order for it */
	struct shed shed;
	struct share share;

	struct counts retired; /* of the endpoints that it no longer has */
	bool was_called;       /* one of those matched a packet */
	uint64_t openings;
	uint64_t limited; /* refusals by its limits, as last read */
	uint64_t limited_ns;
	struct latency_totals latency;
	struct recent_latency recent_latency;

	LIST_ENTRY(live_circuit) in_registry;
};

struct registry {
	struct live_circuit *circuits[MAX_CIRCUITS];
	struct live_endpoint *endpoints[MAX_ENDPOINTS];
	LIST_HEAD(, live_circuit) all_circuits;
	json_t *ids; /* {name: id} */

	struct endpoint_list restless; /* see breaker_is_restless() */
	uint32_t endpoint_total;
	uint32_t prefix_total;
	struct live_endpoint *discovery; /* its catch-all; NULL while discovery is off */
};

void registry_init(struct registry *registry);
/* Leaves the kernel's tables alone, as do all of these. */
void registry_release(struct registry *registry);

/* The name now finds this circuit, even while another that had it is still to be removed. */
struct live_circuit *registry_add_circuit(struct registry *registry, uint32_t id, const char *name);
void registry_name_circuit(struct registry *registry, const struct live_circuit *circuit);
void registry_remove_circuit(struct registry *registry, struct live_circuit *circuit);
struct live_circuit *registry_find(const struct registry *registry, const char *name);

struct live_endpoint *registry_add_endpoint(struct registry *registry, const struct tables *tables,
					    uint32_t id, uint64_t now_ns);
void registry_remove_endpoint(struct registry *registry, struct live_endpoint *endpoint);
void registry_set_restless(struct registry *registry, struct live_endpoint *endpoint,
			   bool restless);

static inline bool is_catch_all(const struct live_endpoint *endpoint)
{
	return endpoint->origin == ORIGIN_PREFIX || endpoint->origin == ORIGIN_DISCOVERY;
}

static inline bool is_discovery(const struct circuit_config *config)
{
	return !config->target_count;
}

static inline enum breaker_state endpoint_state(const struct live_endpoint *endpoint)
{
	return gate_state(endpoint->breaker.gate);
}

/* From endpoint.called_s or .stalled_s: the end of the second or so that it stands for. */
static inline uint64_t stamp_to_ns(uint32_t stamp)
{
	return (uint64_t)stamp << 30;
}
