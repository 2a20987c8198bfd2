/* Takes up where a crashed daemon left off. The file is checked like any input. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "config/fleet.h"
#include "config/relay.h"
#include "daemon/breakers.h"
#include "daemon/counters.h"
#include "daemon/fallback_file.h"
#include "daemon/journal.h"
#include "daemon/resolver.h"
#include "daemon/state.h"

static json_int_t number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

json_t *state_load(struct agent *agent)
{
	const char *path = agent->options->instance.state_path;
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	json_auto_t *boot_id = state_boot_id();
	json_auto_t *state = NULL;
	const char *problem;

	if (!file && errno == ENOENT)
		return NULL;
	state = file ? json_loadf(file, 0, NULL) : NULL;
	if (!state)
		problem = "it cannot be read";
	else if (number(state, "version") != STATE_VERSION)
		problem = "it is of another version";
	else if (!json_equal(json_object_get(state, "boot_id"), boot_id))
		problem = "it is from before the last boot";
	else
		return TAKE(state);
	journal_notice(agent->journal, "ignoring %s: %s", path, problem);
	return NULL;
}

/* What it relied on may have gone, which must not keep the daemon from starting. */
static int check_needs(const struct agent *agent, const struct circuit_config *circuit,
		       struct error *error)
{
	struct fallback_file file = {0};
	const char *culprit;
	int result = circuit_config_check_fleet(circuit, agent->running->agent.fleet.server.text,
						&culprit, error);

	if (result == 0 && circuit_config_is_relayed(circuit))
		result = fallback_file_read(agent, circuit, &file, error);
	free(file.content);
	return result;
}

static int restore_change(struct agent *agent, const json_t *change, struct error *error)
{
	AUTO_CIRCUIT_CONFIG struct circuit_config *circuit = NULL;
	const char *name = text(change, "name");
	int result;

	/* Whoever edited the file since has the last word, as at a reload. */
	if (number(change, "was") != state_fingerprint(config_find(agent->loaded, name)))
		return error_set(error, -ESTALE, "its configuration has changed since");
	if (!json_object_get(change, "kind"))
		return config_remove(agent->running, name, error);
	result = circuit_config_from_json(change, &circuit, error)
			 ?: check_needs(agent, circuit, error);
	if (result < 0)
		return result;
	return config_find(agent->running, name) ? config_replace(agent->running, circuit, error)
						 : config_add(agent->running, circuit, error);
}

void state_restore_changes(struct agent *agent, const json_t *state)
{
	json_auto_t *blocked = json_array();
	struct error error;
	json_t *change;
	size_t i;

	agent->running = config_copy(agent->loaded);
	json_array_foreach(json_object_get(state, "changes"), i, change)
		if (restore_change(agent, change, &error) < 0)
			json_array_append(blocked, change);
	/* A target may have been held by a circuit that a later change took it from. */
	json_array_foreach(blocked, i, change)
		if (restore_change(agent, change, &error) < 0)
			journal_notice(agent->journal, "dropped the runtime change to %s: %s",
				       text(change, "name"), error.text);
}

void state_restore_names(struct agent *agent, const json_t *state)
{
	const json_t *addresses;
	const char *host;

	json_object_foreach(json_object_get(state, "names"), host, addresses)
		resolver_restore(agent->resolver, host, addresses);
}

static struct override saved_override(const json_t *saved, uint64_t now_ns)
{
	uint64_t until_ns = number(saved, "until_ns");

	for (enum breaker_state state = STATE_FORCED_OPEN; state < STATE_COUNT; state++)
		if (until_ns > now_ns && !strcmp(text(saved, "override"), state_name(state)))
			return (struct override){state, until_ns};
	return (struct override){STATE_CLOSED, 0};
}

static void adopt_circuit(struct agent *agent, const json_t *saved, uint64_t now_ns)
{
	const json_t *retired = json_object_get(saved, "retired");
	uint64_t id = number(saved, "id");
	struct live_circuit *circuit;

	if (id >= MAX_CIRCUITS || agent->registry.circuits[id] || !number(saved, "serial") ||
	    number(saved, "serial") != agent->tables->circuits[id].rules.serial)
		return;
	circuit = registry_add_circuit(&agent->registry, id, text(saved, "name"));
	circuit->override = saved_override(saved, now_ns);
	circuit->was_called = json_is_true(json_object_get(saved, "called"));
	for (int kind = 0; kind < COUNT_KINDS; kind++)
		circuit->retired.of[kind] = json_integer_value(json_array_get(retired, kind));
}

static void adopt_endpoint(struct agent *agent, uint32_t id, uint64_t now_ns)
{
	uint32_t circuit_id = agent->tables->endpoints[id].circuit;
	struct live_endpoint *endpoint;

	if (circuit_id >= MAX_CIRCUITS || !agent->registry.circuits[circuit_id]) {
		tables_remove_endpoint(agent->tables, id, now_ns);
		return;
	}
	endpoint = registry_add_endpoint(&agent->registry, agent->tables, id, now_ns);
	if (state_is_tripped(endpoint_state(endpoint)))
		snprintf(endpoint->breaker.cause, CAUSE_SIZE, "opened before the daemon restarted");
	counters_adopt(agent, endpoint, now_ns);
	/* A circuit with no name is about to be replaced, and stays as it is until then. */
	if (endpoint->circuit->name[0])
		breakers_enlist(agent, endpoint, now_ns);
}

static void adopt_breaker(struct agent *agent, const json_t *saved)
{
	uint64_t id = number(saved, "id");
	struct live_endpoint *endpoint = id < MAX_ENDPOINTS ? agent->registry.endpoints[id] : NULL;

	if (!endpoint || !state_is_tripped(endpoint_state(endpoint)) ||
	    number(saved, "serial") != kernel_endpoint(agent, endpoint)->serial)
		return;
	endpoint->breaker.reopenings = (uint16_t)number(saved, "reopenings");
	if (text_only(text(saved, "cause"), TEXT_ALNUM " ,.:-"))
		snprintf(endpoint->breaker.cause, CAUSE_SIZE, "%s", text(saved, "cause"));
}

void state_adopt(struct agent *agent, const json_t *state)
{
	uint64_t now_ns = clock_now_ns();
	const json_t *saved;
	size_t i;

	json_array_foreach(json_object_get(state, "circuits"), i, saved)
		adopt_circuit(agent, saved, now_ns);
	for (uint32_t id = 0; id < tables_circuit_limit(agent->tables); id++)
		if (agent->tables->circuits[id].rules.serial && !agent->registry.circuits[id])
			registry_add_circuit(&agent->registry, id, "");
	for (uint32_t id = 0; id < tables_endpoint_limit(agent->tables); id++)
		if (tables_origin(agent->tables, id) != ORIGIN_NONE)
			adopt_endpoint(agent, id, now_ns);
	json_array_foreach(json_object_get(state, "breakers"), i, saved)
		adopt_breaker(agent, saved);
}

void state_restore_overrides(struct agent *agent, const json_t *state)
{
	uint64_t now_ns = clock_now_ns();
	const json_t *saved;
	size_t i;

	json_array_foreach(json_object_get(state, "circuits"), i, saved) {
		struct live_circuit *circuit = registry_find(&agent->registry, text(saved, "name"));
		struct override override = saved_override(saved, now_ns);

		if (circuit && state_is_forced(override.state) &&
		    !state_is_forced(circuit->override.state))
			breakers_override(agent, circuit, override, now_ns);
	}
}
