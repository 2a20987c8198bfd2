/* The commands that change something. */
#include "daemon/changes.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "daemon/apply.h"
#include "daemon/breakers.h"
#include "daemon/fleet.h"
#include "daemon/journal.h"
#include "daemon/notify.h"
#include "daemon/pools.h"
#include "daemon/resolver.h"
#include "daemon/state.h"

#define LONGEST_FOR_MS (365LL * 24 * 3600 * 1000)
#define TARGETS_LOGGED 4

/* For a request that has been found valid. */
static void log_command(struct agent *agent, const struct request *request)
{
	const json_t *targets = json_object_get(request->json, "targets"), *value;
	AUTO_FREE char *words = NULL;
	char time[DURATION_TEXT_SIZE];
	const char *key;
	size_t size, i;
	FILE *out = must(open_memstream(&words, &size));

	fputs(request->command, out);
	if (request->name || request->all)
		fprintf(out, " %s", request->all ? "--all" : request->name);
	json_array_foreach(targets, i, value)
		if (i <= TARGETS_LOGGED)
			fprintf(out, " %s",
				i < TARGETS_LOGGED ? json_string_value(value) ?: "" : "...");
	json_object_foreach(json_object_get(request->json, "settings"), key, value)
		fprintf(out, " --%s %s", key, json_string_value(value) ?: "");
	if (request->for_ms > 0)
		fprintf(out, " --for %s", text_duration(request->for_ms * MS_NS, time));
	if (request->fleet)
		fputs(" --fleet", out);
	fclose(out);
	journal_command(agent->journal, request->uid, request->command, request->name, words);
}

/* On success `*config` and agent.running have changed places. */
static int run_config(struct agent *agent, struct config **config, const struct config *loaded,
		      struct error *error)
{
	/* Removing the last of the file's circuits is no request to watch all traffic. */
	bool discover = !(*config)->circuit_count && !loaded->circuit_count;
	int result = apply_config(agent, *config, discover, error);
	struct config *old = agent->running;

	if (result < 0)
		return result;
	agent->running = *config;
	*config = old;
	return 0;
}

static int finish_edit(struct agent *agent, const struct request *request, struct config **edited,
		       struct error *error)
{
	int result = run_config(agent, edited, agent->loaded, error);

	if (result < 0)
		return result;
	log_command(agent, request);
	state_save(agent);
	return 0;
}

int change_add(struct agent *agent, const struct request *request, struct error *error)
{
	AUTO_CONFIG struct config *edited = config_copy(agent->running);
	int result = config_add_json(edited, request->json, error);

	if (result < 0)
		return result;
	if (!resolver_prepare(agent->resolver, config_find(edited, request->name)) &&
	    !request->impatient)
		return CHANGE_WAITS;
	return finish_edit(agent, request, &edited, error);
}

int change_set(struct agent *agent, const struct request *request, struct error *error)
{
	AUTO_CONFIG struct config *edited = config_copy(agent->running);
	const json_t *settings = json_object_get(request->json, "settings");

	if (!json_object_size(settings))
		return error_set(error, -EINVAL, "set needs a setting, such as --rate 100/s");
	return config_change(edited, request->name, settings, error)
		       ?: finish_edit(agent, request, &edited, error);
}

int change_remove(struct agent *agent, const struct request *request, struct error *error)
{
	AUTO_CONFIG struct config *edited = config_copy(agent->running);

	return config_remove(edited, request->name, error)
		       ?: finish_edit(agent, request, &edited, error);
}

static int reload(struct agent *agent, const struct request *request, struct error *error)
{
	AUTO_CONFIG struct config *loaded = NULL;
	AUTO_CONFIG struct config *running = NULL;
	int result = config_load(agent->options, &loaded, error);

	if (result < 0)
		return result;
	if (!resolver_prepare_all(agent->resolver, loaded) && !request->impatient)
		return CHANGE_WAITS;
	running = config_copy(loaded);
	result = run_config(agent, &running, loaded, error);
	if (result < 0)
		return result;
	config_free(agent->loaded);
	agent->loaded = TAKE(loaded);
	log_command(agent, request);
	state_save(agent);
	return 0;
}

int change_reload(struct agent *agent, const struct request *request, struct error *error)
{
	int result;

	notify_reloading();
	result = reload(agent, request, error);
	if (result < 0)
		journal_notice(agent->journal, "uid %u: reload failed, and nothing changed: %s",
			       request->uid, error->text);
	if (result != CHANGE_WAITS)
		notify_ready();
	return result;
}

/* This host obeys it as the others do, when the server hands it back. */
static int order_fleet(struct agent *agent, const struct request *request, enum breaker_state state,
		       struct error *error)
{
	struct order order = {
		.state = state,
		.for_ms = state_is_forced(state) && request->for_ms > 0 ? request->for_ms : 0};
	json_t *members;
	int result = fleet_send(agent, request->all ? ALL_CIRCUITS : request->name, order,
				request->errand, &members, error);

	if (result == 0)
		log_command(agent, request);
	return result == -EINPROGRESS ? CHANGE_WAITS : result;
}

static int override(struct agent *agent, const struct request *request, enum breaker_state state,
		    struct error *error)
{
	struct override override = {state, state_is_forced(state) ? GATE_FOREVER : 0};
	struct circuit_config *only = NULL;
	uint64_t now_ns = clock_now_ns();

	if (!request->all) {
		int result = config_get(agent->running, request->name, &only, error);

		if (result < 0)
			return result;
	}
	if (request->for_ms != -1 && state_is_forced(state)) {
		if (request->for_ms < 1 || request->for_ms > LONGEST_FOR_MS)
			return error_set(error, -EINVAL, "--for must be from 1ms to 365 days");
		override.until_ns = now_ns + request->for_ms * MS_NS + GATE_LOW_BITS;
	}
	if (request->fleet)
		return order_fleet(agent, request, state, error);
	pools_catch_up(agent, now_ns);
	log_command(agent, request);
	for (size_t i = 0; i < agent->running->circuit_count; i++) {
		const struct circuit_config *config = agent->running->circuits[i];
		struct live_circuit *circuit = registry_find(&agent->registry, config->name);

		if (!request->all && config != only)
			continue;
		circuit->commanded_ns = now_ns;
		breakers_override(agent, circuit, override, now_ns);
	}
	/* A first call may have copied its prefix's old state meanwhile. */
	pools_read_events(agent, now_ns);
	state_save(agent);
	return 0;
}

int change_trip(struct agent *agent, const struct request *request, struct error *error)
{
	return override(agent, request, STATE_FORCED_OPEN, error);
}

int change_bypass(struct agent *agent, const struct request *request, struct error *error)
{
	return override(agent, request, STATE_FORCED_CLOSED, error);
}

int change_reset(struct agent *agent, const struct request *request, struct error *error)
{
	return override(agent, request, STATE_CLOSED, error);
}
