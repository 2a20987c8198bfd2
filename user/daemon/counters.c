/* Reads the kernel's counters into the registry, and keeps shunt_status fresh. */
#include "daemon/counters.h"

#include <string.h>

#include "base/memory.h"

/* The kernel stamps a call by a clock that lags a little, and counts it a little later. */
#define STAMP_SLACK_NS (SECOND_NS / 2)

void counts_add(struct counts *sum, const struct counts *counts)
{
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		sum->of[kind] += counts->of[kind];
}

static uint64_t outcomes(const struct endpoint *record, enum outcome outcome)
{
	return LOAD(record->deciding[outcome]) + LOAD(record->late[outcome]);
}

/* Returns whether a call has ended since the last time. */
static bool update_outcomes(struct counts *counts, const struct endpoint *record)
{
	uint64_t ended = counts->of[COUNT_SUCCEEDED] + counts->of[COUNT_FAILED];

	counts->of[COUNT_TIMED_OUT] = LOAD(record->timed_out);
	counts->of[COUNT_SLOW] = outcomes(record, OUTCOME_SLOW);
	counts->of[COUNT_SUCCEEDED] =
		outcomes(record, OUTCOME_SUCCEEDED) + outcomes(record, OUTCOME_SLOW_SUCCEEDED);
	counts->of[COUNT_FAILED] =
		outcomes(record, OUTCOME_FAILED) + outcomes(record, OUTCOME_SLOW_FAILED);
	return counts->of[COUNT_SUCCEEDED] + counts->of[COUNT_FAILED] != ended;
}

static struct latency read_new_latency(struct agent *agent, struct live_endpoint *endpoint)
{
	struct latency current;

	if (datapath_read_latency(agent->datapath, endpoint->id, &current) < 0)
		return (struct latency){0};
	if (!endpoint->latency)
		endpoint->latency = must(calloc(1, sizeof(*endpoint->latency)));
	return latency_take_new(&endpoint->latency->seen, &current);
}

static void update_latency(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	struct latency fresh = read_new_latency(agent, endpoint);

	if (!endpoint->latency)
		return;
	latency_add_recent(&endpoint->latency->recent, &fresh, now_ns);
	latency_add_recent(&endpoint->circuit->recent_latency, &fresh, now_ns);
	latency_add_total(&endpoint->circuit->latency, &fresh);
}

struct refusals counters_read_refusals(const struct agent *agent,
				       const struct live_circuit *circuit)
{
	return counts_of_refusals(&agent->tables->counts, circuit->id);
}

static void update_limited(struct agent *agent, struct live_circuit *circuit, uint64_t now_ns)
{
	struct refusals refusals;

	if (circuit->limited_ns == now_ns)
		return;
	refusals = counters_read_refusals(agent, circuit);
	circuit->limited_ns = now_ns;
	circuit->limited = 0;
	for (int reason = 0; reason < REASON_COUNT; reason++)
		circuit->limited += refusals.by_reason[reason];
}

void counters_update(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	const struct endpoint *record = kernel_endpoint(agent, endpoint);
	const struct call_counts *calls = &agent->tables->counts;
	uint32_t called_s = LOAD(record->called_s);
	bool called = called_s && stamp_to_ns(called_s) + STAMP_SLACK_NS > endpoint->counted_ns;
	bool ended = update_outcomes(&endpoint->counts, record);

	if (ended)
		update_latency(agent, endpoint, now_ns);
	if (called)
		update_limited(agent, endpoint->circuit, now_ns);
	endpoint->counts.of[COUNT_ADMITTED] = counts_of_calls(calls, endpoint->id, CALLS_ADMITTED);
	endpoint->counts.of[COUNT_REFUSED_OPEN] =
		counts_of_calls(calls, endpoint->id, CALLS_REFUSED_OPEN);
	endpoint->counts.of[COUNT_REFUSED_RAMP] =
		counts_of_calls(calls, endpoint->id, CALLS_REFUSED_RAMP);
	endpoint->counted_ns = now_ns;
}

void counters_adopt(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	if (update_outcomes(&endpoint->counts, kernel_endpoint(agent, endpoint)))
		read_new_latency(agent, endpoint);
	counters_update(agent, endpoint, now_ns);
}

void counters_make_all_recent(struct agent *agent)
{
	struct live_endpoint *endpoint;
	struct live_circuit *circuit;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		circuit->recent_latency = (struct recent_latency){0};
		TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
			free(TAKE(endpoint->latency));
			endpoint->counts = (struct counts){0};
		}
	}
}

void counters_retire(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	counters_update(agent, endpoint, now_ns);
	counts_add(&endpoint->circuit->retired, &endpoint->counts);
	if (kernel_endpoint(agent, endpoint)->called_s)
		endpoint->circuit->was_called = true;
	chore_request(&agent->save);
}

void counters_publish(struct agent *agent, struct live_endpoint *endpoint)
{
	struct status status = {
		.admitted = endpoint->counts.of[COUNT_ADMITTED],
		.succeeded = endpoint->counts.of[COUNT_SUCCEEDED],
		.failed = endpoint->counts.of[COUNT_FAILED],
		.refused = counts_refused(&endpoint->counts),
		.limited = endpoint->circuit->limited,
	};
	/* The counters only go up, so their sum changes if any does. */
	uint64_t sum = status.admitted + status.succeeded + status.failed + status.refused +
		       status.limited;
	uint64_t version = (sum + 1) * STATE_COUNT + endpoint_state(endpoint);

	if (version == endpoint->published)
		return;
	endpoint->published = version;
	memcpy(status.circuit, endpoint->circuit->name, sizeof(status.circuit));
	snprintf(status.state, sizeof(status.state), "%s", state_name(endpoint_state(endpoint)));
	datapath_publish(agent->datapath, endpoint->id, &status);
}
