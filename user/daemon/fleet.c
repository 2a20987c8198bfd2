/* The agent's part in a fleet: joins it, and passes each beat to the shares, votes and orders. */
#include "daemon/fleet.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "config/fleet.h"
#include "daemon/breakers.h"
#include "daemon/control.h"
#include "daemon/orders.h"
#include "daemon/pools.h"
#include "daemon/resolver.h"
#include "daemon/shares.h"
#include "daemon/state.h"
#include "fleet/quorum.h"

static const char *const own_keys[] = {"fleet", "fleet-name", "fleet-password-file"};

static const union ip *resolve(void *context, const char *host, size_t *count, const char **problem)
{
	const struct agent *agent = context;
	const struct resolution *resolution = resolver_peek(agent->resolver, host);

	*count = resolution->count;
	*problem = resolution->problem;
	return resolution->addresses;
}

static void compose(void *context, struct beat *beat)
{
	uint64_t now_ns = clock_now_ns();
	uint32_t votes_left = MAX_VOTES;
	struct agent *agent = context;
	struct live_circuit *circuit;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		struct census census = breakers_census(circuit);

		if (is_discovery(circuit->config))
			continue;
		json_object_set_new(beat->states, circuit->name,
				    json_string(breakers_circuit_state(circuit, &census)));
		if (shares_rate(circuit))
			shares_ask(agent, circuit, beat, now_ns);
		if (votes(circuit))
			votes_cast(circuit, &agent->fleet->poll, beat, &votes_left, now_ns);
	}
}

static void on_answer(void *context, const struct answer *answer)
{
	struct agent *agent = context;
	struct poll *poll = &agent->fleet->poll;
	uint64_t now_ns = clock_now_ns();
	struct live_circuit *circuit;
	bool ordered = false;

	poll->absent = answer->absent;
	if (answer->tally) {
		json_decref(poll->tally);
		poll->tally = json_incref(answer->tally);
		pools_catch_up(agent, now_ns);
	}
	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		if (is_discovery(circuit->config))
			continue;
		ordered |= orders_obey(agent, circuit, answer, now_ns);
		if (shares_rate(circuit))
			shares_take(agent, circuit, answer, now_ns);
		if (votes(circuit))
			votes_heed(agent, circuit, poll, now_ns);
	}
	if (ordered) {
		/* A first call may have copied its prefix's old state meanwhile. */
		pools_read_events(agent, now_ns);
		state_save(agent);
		member_hurry(agent->fleet->member, false);
	}
}

static void on_moved(void *context)
{
	struct agent *agent = context;
	struct fleet *fleet = agent->fleet;
	const char *server = fleet->config->agent.fleet.server.text;
	const char *problem = member_problem(fleet->member);

	if (problem && !fleet->troubled)
		journal_notice(agent->journal, "cannot use the fleet's server %s: %s", server,
			       problem);
	else if (!problem && (fleet->troubled || !fleet->announced))
		journal_notice(agent->journal, "joined the fleet at %s", server);
	fleet->troubled = problem;
	fleet->announced = true;
	if (!problem)
		chore_request(&agent->save);
	control_wake(agent->control);
}

static void leave(struct fleet *fleet)
{
	if (fleet->member)
		member_free(TAKE(fleet->member));
	config_free(TAKE(fleet->config));
	json_decref(TAKE(fleet->poll.tally));
	fleet->troubled = fleet->announced = false;
}

static void join(struct agent *agent, const struct config *config)
{
	struct fleet *fleet = agent->fleet;
	struct error error;

	fleet->config = config_new();
	for (size_t i = 0; i < ARRAY_SIZE(own_keys); i++)
		config_set_agent(fleet->config, own_keys[i],
				 json_string_value(json_object_get(config->given, own_keys[i]))
					 ?: "default",
				 &error);
	fleet->member =
		member_new(agent->base, &fleet->config->agent.fleet, &fleet->identity,
			   (struct member_hooks){agent, resolve, compose, on_answer, on_moved});
}

static bool is_in_force(const struct fleet *fleet, const struct config *config)
{
	for (size_t i = 0; fleet->config && i < ARRAY_SIZE(own_keys); i++) {
		const json_t *old = json_object_get(fleet->config->given, own_keys[i]);
		const json_t *new = json_object_get(config->given, own_keys[i]);

		if (old != new && !json_equal(old, new))
			return false;
	}
	return fleet->config;
}

int fleet_prepare(const struct agent *agent, const struct config *config, struct error *error)
{
	AUTO_FREE char *password = NULL;

	if (config_check_fleet(config, error) < 0)
		return -EINVAL;
	if (!agent->fleet->enabled || !config->agent.fleet.server.text ||
	    is_in_force(agent->fleet, config))
		return 0;
	return session_read_password(&config->agent.fleet, &password, error);
}

void fleet_commit(struct agent *agent, const struct config *config)
{
	struct fleet *fleet = agent->fleet;

	if (is_in_force(fleet, config)) {
		/* A new circuit may have an order waiting. */
		member_hurry(fleet->member, true);
		return;
	}
	if (fleet->config && strcmp(fleet->config->agent.fleet.name, config->agent.fleet.name) != 0)
		fleet->identity.hosts = 0;
	leave(fleet);
	if (fleet->enabled && config->agent.fleet.server.text)
		join(agent, config);
}

void fleet_note_sick(struct agent *agent, struct live_endpoint *endpoint)
{
	votes_note_sick(endpoint);
	if (agent->fleet->member && votes(endpoint->circuit))
		member_hurry(agent->fleet->member, false);
}

int fleet_send(struct agent *agent, const char *circuit, struct order order, struct errand **errand,
	       json_t **members, struct error *error)
{
	struct member *member = agent->fleet->member;

	if (!*errand && !member)
		return error_set(error, -EINVAL,
				 "this agent is in no fleet; set the top-level key, as in "
				 "`fleet: redis://10.0.0.5:6379`, or leave out --fleet");
	if (!*errand)
		*errand = circuit ? member_order(member, circuit, order) : member_roster(member);
	return errand_result(*errand, members, error);
}

struct fleet *fleet_new(void)
{
	return must(calloc(1, sizeof(struct fleet)));
}

void fleet_enable(struct fleet *fleet, const struct instance *instance)
{
	fleet->enabled = true;
	identity_init(&fleet->identity, instance->name);
}

void fleet_free(struct fleet *fleet)
{
	leave(fleet);
	free(fleet);
}
