/* `shunt replay`: sets up an agent that touches nothing, and gathers its results. */
#include "replay/replay.h"

#include <errno.h>

#include "base/clock.h"
#include "base/memory.h"
#include "config/setting.h"
#include "daemon/apply.h"
#include "daemon/resolver.h"
#include "daemon/status.h"
#include "replay/player.h"

struct replay {
	struct agent agent;
	json_t *warnings; /* about the settings */
};

static bool is_live_only(const struct setting *setting)
{
	return setting->flags & LIVE_ONLY ||
	       (setting->refines && is_live_only(setting_find(circuit_table, setting->refines)));
}

/* A recording cannot be refused, so every circuit observes. Nor can it be sent anything. */
static int adapt_circuit(struct replay *replay, const struct circuit_config *circuit,
			 struct error *error)
{
	json_auto_t *changes = must(json_pack("{s:s}", "mode", "observe"));
	struct config *config = replay->agent.running;
	struct circuit_config *adapted;

	FOR_EACH_SETTING(setting, circuit_table) {
		if (!is_live_only(setting) || !json_object_get(circuit->given, setting->key))
			continue;
		json_object_set_new(changes, setting->key, json_string("default"));
		json_array_append_new(replay->warnings,
				      json_sprintf("%s: %s is left out of a replay", circuit->name,
						   setting->key));
	}
	if (config_change(config, circuit->name, changes, error))
		return -EINVAL;
	/* The capture does not say which addresses were its host's, so `:80` is any. */
	adapted = config_find(config, circuit->name);
	for (size_t i = 0; i < adapted->target_count; i++) {
		if (adapted->targets[i].form == TARGET_LOCAL) {
			adapted->targets[i].form = TARGET_PREFIX;
			adapted->targets[i].bits = 0;
		}
	}
	return 0;
}

static int load(struct replay *replay, struct error *error)
{
	struct agent *agent = &replay->agent;
	int result = config_load(agent->options, &agent->loaded, error);

	if (result < 0)
		return result;
	agent->running = config_copy(agent->loaded);
	for (size_t i = 0; i < agent->loaded->circuit_count && !result; i++)
		result = adapt_circuit(replay, agent->loaded->circuits[i], error);
	return result;
}

static void note_name(void *warnings, const char *host, const struct resolution *resolution)
{
	char text[ADDRESS_TEXT_SIZE];

	if (resolution->count)
		json_array_append_new(
			warnings,
			json_sprintf(
				"%s is taken as it resolves now (%s%s); name the addresses if they were others then",
				host, ip_format(resolution->addresses, text),
				resolution->count > 1 ? " and more" : ""));
}

int replay_open(const struct run_options *options, struct replay **opened, struct error *error)
{
	CLEANUP(replay_free_cleanup) struct replay *replay = must(calloc(1, sizeof(*replay)));
	struct agent *agent = &replay->agent;
	int result;

	replay->warnings = must(json_array());
	agent_init(agent, options);
	journal_keep_from_log(agent->journal);
	result = load(replay, error);
	if (result < 0)
		return result;
	resolver_prepare_all(agent->resolver, agent->running);
	resolver_wait(agent->resolver);

	clock_stop_at(CAPTURE_START_NS, 0);
	agent->datapath = datapath_open_native(&agent->running->agent);
	agent->tables = datapath_tables(agent->datapath);
	result = apply_config(agent, agent->running, !agent->running->circuit_count, error);
	if (result < 0)
		return result;
	resolver_each(agent->resolver, note_name, replay->warnings);
	*opened = TAKE(replay);
	return 0;
}

void replay_free(struct replay *replay)
{
	agent_release(&replay->agent);
	clock_stop_at(0, 0);
	json_decref(replay->warnings);
	free(replay);
}

int replay_play(struct replay *replay, struct capture *capture, journal_reader *read, void *context,
		struct error *error)
{
	struct player *player = player_new(&replay->agent, read, context);
	struct sighting sighting;
	int result;

	do {
		result = capture_next(capture, &sighting, error);
		player_advance(player, capture->now_ns, capture->wall_ns);
		if (result > 0)
			player_play(player, &sighting);
	} while (result > 0);
	player_finish(player);
	player_free(player);
	return result;
}

static json_t *take_status(struct agent *agent)
{
	struct status_report *report = status_begin(agent, NULL, SIZE_MAX);
	struct evbuffer *piece = must(evbuffer_new()), *whole = must(evbuffer_new());
	json_t *status;

	for (bool last = false; !last; evbuffer_add_buffer(whole, piece))
		last = status_write(report, piece);
	status =
		json_loadb((char *)evbuffer_pullup(whole, -1), evbuffer_get_length(whole), 0, NULL);
	evbuffer_free(whole);
	evbuffer_free(piece);
	status_free(report);
	return must(status);
}

json_t *replay_results(struct replay *replay, const struct capture *capture)
{
	json_auto_t *status = take_status(&replay->agent);
	const struct live_endpoint *discovery = replay->agent.registry.discovery;
	json_t *warnings = must(json_array());

	capture_warn(capture, warnings);
	if (discovery && !discovery->circuit->endpoint_count)
		json_array_append_new(
			warnings,
			json_string(
				"no TCP connection starts in the capture, so nothing is discovered; name what it calls with --upstream"));
	json_array_extend(warnings, replay->warnings);
	json_array_extend(warnings, json_object_get(status, "warnings"));
	return must(json_pack("{s:o, s:b, s:O, s:o}", "capture", capture_describe(capture),
			      "discovery", discovery != NULL, "circuits",
			      json_object_get(status, "circuits"), "warnings", warnings));
}
