/* The circuits at one moment. */
#include "daemon/snapshot.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/counters.h"
#include "daemon/pools.h"

struct taker {
	struct agent *agent;
	size_t max_endpoints;
	uint64_t now_ns;
};

static int by_address(const void *left, const void *right, void *agent)
{
	const struct live_endpoint *const *a = left, *const *b = right;

	return place_compare(&kernel_endpoint(agent, *a)->place,
			     &kernel_endpoint(agent, *b)->place);
}

static int by_interest(const void *left, const void *right, void *agent)
{
	const struct live_endpoint *const *a = left, *const *b = right;
	uint64_t a_calls = (*a)->counts.of[COUNT_ADMITTED],
		 b_calls = (*b)->counts.of[COUNT_ADMITTED];
	int order = (endpoint_state(*a) == STATE_CLOSED) - (endpoint_state(*b) == STATE_CLOSED);

	if (!order)
		order = (a_calls < b_calls) - (a_calls > b_calls);
	return order ?: by_address(left, right, agent);
}

static struct percentiles percentiles(const struct recent_latency *recent, uint64_t now_ns)
{
	return (struct percentiles){latency_percentile_ns(recent, 0.5, now_ns),
				    latency_percentile_ns(recent, 0.99, now_ns)};
}

static enum sight sees(const struct agent *agent, const struct live_endpoint *endpoint)
{
	return sight_of(&endpoint->circuit->config->settings, kernel_endpoint(agent, endpoint));
}

static void view_endpoint(const struct taker *taker, const struct live_endpoint *endpoint,
			  struct endpoint_view *view)
{
	memcpy(view->address, endpoint->address, sizeof(view->address));
	memcpy(view->cause, endpoint->breaker.cause, sizeof(view->cause));
	view->state = endpoint_state(endpoint);
	view->sees = sees(taker->agent, endpoint);
	view->wait_ns = breaker_wait_ns(&endpoint->breaker, taker->now_ns);
	view->counts = endpoint->counts;
	if (endpoint->latency)
		view->latency = percentiles(&endpoint->latency->recent, taker->now_ns);
}

static void view_endpoints(const struct taker *taker, struct live_circuit *circuit,
			   struct circuit_view *view)
{
	AUTO_FREE struct live_endpoint **listed = NULL;
	struct live_endpoint *endpoint;
	size_t count = 0;

	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
		counters_update(taker->agent, endpoint, taker->now_ns);
		counters_publish(taker->agent, endpoint);
		counts_add(&view->counts, &endpoint->counts);
		view->sees = MAX(view->sees, sees(taker->agent, endpoint));
		if (is_catch_all(endpoint) && !endpoint->counts.of[COUNT_ADMITTED] &&
		    !counts_refused(&endpoint->counts))
			continue;
		listed = array_grow(listed, count, sizeof(struct live_endpoint *));
		listed[count++] = endpoint;
	}
	view->listed_count = MIN(count, taker->max_endpoints);
	if (!view->listed_count)
		return;

	if (view->listed_count < count)
		qsort_r(listed, count, sizeof(struct live_endpoint *), by_interest, taker->agent);
	qsort_r(listed, view->listed_count, sizeof(struct live_endpoint *), by_address,
		taker->agent);
	view->listed = must(calloc(view->listed_count, sizeof(*view->listed)));
	for (size_t i = 0; i < view->listed_count; i++)
		view_endpoint(taker, listed[i], &view->listed[i]);
}

static void view_circuit(const struct taker *taker, struct live_circuit *circuit,
			 struct circuit_view *view)
{
	const struct usage *usage = &kernel_circuit(taker->agent, circuit)->usage;
	const struct settings *settings = &circuit->config->settings;
	bool shedding = settings->target_latency_ns && circuit->shed.limiting;

	*view = (struct circuit_view){
		.config = circuit_config_ref(circuit->config),
		.census = breakers_census(circuit),
		.endpoint_count = circuit->endpoint_count,
		.sees = protocol_has_requests(settings->protocol) ? SEES_REQUESTS
								  : SEES_CONNECTIONS,
		.counts = circuit->retired,
		.refusals = counters_read_refusals(taker->agent, circuit),
		.untracked = LOAD(usage->untracked),
		.openings = circuit->openings,
		.connections = settings->max_connections || settings->client_max_connections
				       ? LOAD(usage->connections)
				       : NOT_COUNTED,
		.inflight = settings->max_inflight || settings->target_latency_ns
				    ? LOAD(usage->inflight)
				    : NOT_COUNTED,
		.shed_limit = shedding ? (int64_t)shed_above(&circuit->shed) : NOT_COUNTED,
	};
	view_endpoints(taker, circuit, view);
	view->state = breakers_circuit_state(circuit, &view->census);
	view->refusals.by_reason[REASON_OPEN] = view->counts.of[COUNT_REFUSED_OPEN];
	view->refusals.by_reason[REASON_RAMP] = view->counts.of[COUNT_REFUSED_RAMP];
	view->latency = percentiles(&circuit->recent_latency, taker->now_ns);
	view->latency_totals = circuit->latency;
	view->relay = relaying_view(taker->agent, circuit);
	view->refusals.by_reason[REASON_MAX_INFLIGHT] += view->relay.of[RELAY_QUEUE_EXPIRED];
}

struct snapshot *snapshot_take(struct agent *agent, struct live_circuit *only, size_t max_endpoints)
{
	struct taker taker = {agent, max_endpoints, clock_now_ns()};
	struct snapshot *snapshot = must(calloc(1, sizeof(*snapshot)));

	pools_catch_up(agent, taker.now_ns);
	if (!only && agent->registry.discovery)
		only = agent->registry.discovery->circuit;

	snapshot->circuit_count = only ? 1 : agent->running->circuit_count;
	snapshot->circuits = must(calloc(snapshot->circuit_count + 1, sizeof(struct circuit_view)));
	for (size_t i = 0; i < snapshot->circuit_count; i++)
		view_circuit(
			&taker,
			only ?: registry_find(&agent->registry, agent->running->circuits[i]->name),
			&snapshot->circuits[i]);
	return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->circuit_count; i++) {
		circuit_config_unref(snapshot->circuits[i].config);
		free(snapshot->circuits[i].listed);
	}
	free(snapshot->circuits);
	free(snapshot);
}

bool snapshot_advance(struct snapshot *snapshot, size_t lines)
{
	if (++snapshot->at.line < lines)
		return false;
	snapshot->at.line = 0;
	snapshot->at.circuit++;
	return true;
}
