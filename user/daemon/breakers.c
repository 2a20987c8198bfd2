/* Drives the breakers: feeds them what the kernel saw, and stores and reports what they decide. */
#include "daemon/breakers.h"

#include <string.h>

#include "daemon/counters.h"
#include "daemon/fleet.h"
#include "daemon/health.h"
#include "daemon/journal.h"

static const char *const override_causes[STATE_COUNT] = {
	[STATE_CLOSED] = "reset by an operator",
	[STATE_FORCED_OPEN] = "tripped by an operator",
	[STATE_FORCED_CLOSED] = "bypassed by an operator",
};

static struct observation observe(const struct agent *agent, const struct live_endpoint *endpoint,
				  uint64_t now_ns)
{
	return breaker_observe(agent->tables->control,
			       &kernel_circuit(agent, endpoint->circuit)->rules,
			       kernel_endpoint(agent, endpoint), now_ns);
}

static bool may_open(const struct live_circuit *circuit)
{
	return breaker_may_open(&circuit->config->settings, circuit->tripped_count,
				circuit->endpoint_count);
}

void breakers_apply_max_open(struct agent *agent, const struct live_circuit *circuit)
{
	const struct settings *settings = &circuit->config->settings;

	/* With no cap, an endpoint that the daemon has yet to hear of may open too. */
	STORE(kernel_circuit(agent, circuit)->rules.hold_after,
	      settings->max_open >= 1 || may_open(circuit) ? settings->failures : 0);
}

static void store_flags(struct agent *agent, const struct live_endpoint *endpoint)
{
	struct endpoint *record = kernel_endpoint(agent, endpoint);
	uint16_t flags = record->flags & ~(ENDPOINT_NEEDS_ANSWER | ENDPOINT_CHECKED);

	if (endpoint->breaker.needs_answer)
		flags |= ENDPOINT_NEEDS_ANSWER;
	if (endpoint_state(endpoint) == STATE_OPEN &&
	    breaker_takes_checks(&endpoint->circuit->config->settings, record))
		flags |= ENDPOINT_CHECKED;
	if (flags != record->flags)
		STORE(record->flags, flags);
}

void breakers_cut(struct agent *agent, const struct live_circuit *circuit)
{
	/* An adopted circuit has no settings until the configuration is applied. */
	if (!circuit->config || circuit->config->settings.cut != CUT_ALL)
		return;
	datapath_cut(agent->datapath, circuit->id);
	timer_set(agent->sweep, 0);
}

/* Puts the breaker's new state in force. */
static void store(struct agent *agent, struct live_endpoint *endpoint, enum breaker_state from,
		  uint64_t now_ns)
{
	struct endpoint *record = kernel_endpoint(agent, endpoint);

	__atomic_store_n(&record->gate, endpoint->breaker.gate, __ATOMIC_RELEASE);
	store_flags(agent, endpoint);
	if (endpoint_state(endpoint) == STATE_OPEN || endpoint_state(endpoint) == STATE_FORCED_OPEN)
		breakers_cut(agent, endpoint->circuit);

	endpoint->circuit->tripped_count +=
		state_is_tripped(endpoint_state(endpoint)) - state_is_tripped(from);
	counters_update(agent, endpoint, now_ns);
	counters_publish(agent, endpoint);
}

static void report(struct agent *agent, struct live_endpoint *endpoint, enum breaker_state from)
{
	enum breaker_state to = endpoint_state(endpoint);

	/* An override ends for its whole circuit, in one event. */
	if (from == to || state_is_forced(from))
		return;
	endpoint->circuit->openings += to == STATE_OPEN;
	journal_state(agent->journal, endpoint->circuit->name, endpoint->address, state_name(from),
		      state_name(to), endpoint->breaker.cause);
	chore_request(&agent->save);
}

/* For a change that the breaker made by itself. */
static void changed(struct agent *agent, struct live_endpoint *endpoint, enum breaker_state from,
		    uint64_t now_ns)
{
	store(agent, endpoint, from, now_ns);
	breakers_apply_max_open(agent, endpoint->circuit);
	report(agent, endpoint, from);
	if (endpoint_state(endpoint) == STATE_OPEN)
		fleet_note_sick(agent, endpoint);
	registry_set_restless(&agent->registry, endpoint, breaker_is_restless(&endpoint->breaker));
}

void breakers_tend(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	struct endpoint *record = kernel_endpoint(agent, endpoint);
	struct live_circuit *circuit = endpoint->circuit;

	/* Before looking, so that a failure which this look misses is announced. */
	if (LOAD(record->woken))
		__atomic_store_n(&record->woken, 0, __ATOMIC_SEQ_CST);

	store_flags(agent, endpoint); /* the settings may have changed */
	/* No chain of changes is longer than one round of the states. */
	for (int changes = 0; changes < STATE_COUNT; changes++) {
		struct observation seen = observe(agent, endpoint, now_ns);
		enum breaker_state from = endpoint_state(endpoint);

		if (!breaker_step(&endpoint->breaker, &circuit->config->settings, &seen,
				  !is_catch_all(endpoint) && may_open(circuit)))
			break;
		changed(agent, endpoint, from, now_ns);
	}
	registry_set_restless(&agent->registry, endpoint, breaker_is_restless(&endpoint->breaker));
	if (record->flags & ENDPOINT_CHECKED && !breaker_wait_ns(&endpoint->breaker, now_ns))
		health_check(agent->health, endpoint);
}

void breakers_report(struct agent *agent, struct live_endpoint *endpoint, struct report outcomes,
		     uint64_t now_ns)
{
	struct live_circuit *circuit = endpoint->circuit;
	struct observation seen;
	enum breaker_state from;

	breakers_tend(agent, endpoint, now_ns);
	seen = observe(agent, endpoint, now_ns);
	from = endpoint_state(endpoint);
	if (breaker_report(&endpoint->breaker, &circuit->config->settings, &seen, outcomes,
			   may_open(circuit)))
		changed(agent, endpoint, from, now_ns);
}

void breakers_checked(struct agent *agent, struct live_endpoint *endpoint, const char *problem,
		      uint64_t now_ns)
{
	struct observation seen = observe(agent, endpoint, now_ns);

	/* Otherwise the kernel has moved on, and the next tick follows it. */
	if (gate_state(seen.gate) != STATE_OPEN)
		return;
	breaker_checked(&endpoint->breaker, &endpoint->circuit->config->settings, &seen, problem);
	changed(agent, endpoint, STATE_OPEN, now_ns);
}

void breakers_open_for_fleet(struct agent *agent, struct live_endpoint *endpoint, uint32_t hosts,
			     uint64_t now_ns)
{
	struct live_circuit *circuit = endpoint->circuit;
	struct observation seen;

	breakers_tend(agent, endpoint, now_ns);
	if (endpoint_state(endpoint) != STATE_CLOSED || is_catch_all(endpoint) ||
	    !may_open(circuit))
		return;
	seen = observe(agent, endpoint, now_ns);
	breaker_open_for_fleet(&endpoint->breaker, &circuit->config->settings, &seen, hosts);
	/* It is no vote, or a quorum would keep itself alive. */
	endpoint->votes_until_ns = 0;
	store(agent, endpoint, STATE_CLOSED, now_ns);
	breakers_apply_max_open(agent, circuit);
	report(agent, endpoint, STATE_CLOSED);
	registry_set_restless(&agent->registry, endpoint, true);
}

static void force(struct agent *agent, struct live_endpoint *endpoint, struct override override,
		  uint64_t now_ns)
{
	struct observation seen = observe(agent, endpoint, now_ns);
	enum breaker_state from = endpoint_state(endpoint);

	breaker_force(&endpoint->breaker, &seen, override.state, override.until_ns,
		      override_causes[override.state]);
	store(agent, endpoint, from, now_ns);
	registry_set_restless(&agent->registry, endpoint, false);
}

static bool is_over(struct override override, uint64_t now_ns)
{
	return state_is_forced(override.state) && now_ns >= gate_until_ns(override.until_ns);
}

void breakers_enlist(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	struct override override = endpoint->circuit->override;

	if (is_over(override, now_ns))
		return;
	if (state_is_forced(override.state) || state_is_forced(endpoint_state(endpoint)))
		force(agent, endpoint, override, now_ns);
}

void breakers_override(struct agent *agent, struct live_circuit *circuit, struct override override,
		       uint64_t now_ns)
{
	struct census census = breakers_census(circuit);
	const char *from = breakers_circuit_state(circuit, &census);
	struct live_endpoint *endpoint;

	circuit->override = override;
	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit)
		force(agent, endpoint, override, now_ns);
	breakers_apply_max_open(agent, circuit);
	if (strcmp(from, state_name(override.state)))
		journal_state(agent->journal, circuit->name, NULL, from, state_name(override.state),
			      override_causes[override.state]);
}

static void end_override(struct agent *agent, struct live_circuit *circuit, uint64_t now_ns)
{
	struct live_endpoint *endpoint;

	journal_state(agent->journal, circuit->name, NULL, state_name(circuit->override.state),
		      state_name(STATE_CLOSED), OVERRIDE_ENDED);
	circuit->override = (struct override){STATE_CLOSED, 0};
	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit)
		breakers_tend(agent, endpoint, now_ns);
	chore_request(&agent->save);
}

void breakers_tick(struct agent *agent, uint64_t now_ns)
{
	struct live_endpoint *endpoint, *next;
	struct live_circuit *circuit;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry)
		if (is_over(circuit->override, now_ns))
			end_override(agent, circuit, now_ns);
	for (endpoint = TAILQ_FIRST(&agent->registry.restless); endpoint; endpoint = next) {
		next = TAILQ_NEXT(endpoint, in_restless);
		breakers_tend(agent, endpoint, now_ns);
	}
}

struct census breakers_census(const struct live_circuit *circuit)
{
	const struct live_endpoint *endpoint;
	struct census census = {0};

	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit)
		census.of[endpoint_state(endpoint)] += !is_catch_all(endpoint);
	return census;
}

const char *breakers_circuit_state(const struct live_circuit *circuit, const struct census *census)
{
	if (!circuit->endpoint_count)
		return state_name(circuit->override.state);
	for (int state = 0; state < STATE_COUNT; state++)
		if (census->of[state] == circuit->endpoint_count)
			return state_name(state);
	return "degraded";
}
