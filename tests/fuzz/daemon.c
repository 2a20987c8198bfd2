/* A daemon with no kernel and no sockets. */
#include "daemon.h"

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/apply.h"
#include "daemon/commands.h"
#include "daemon/fleet.h"
#include "daemon/journal.h"
#include "daemon/resolver.h"
#include "daemon/state.h"

static const struct run_options *options(void)
{
	static struct run_options options;

	if (options.circuits)
		return &options;
	options.agent = json_pack("{s:s}", "max-flows", "16");
	options.circuits = json_pack("[{s:s, s:s, s:[s,s]}, {s:s, s:s, s:[s]}]", "name", "api",
				     "kind", "upstream", "targets", "10.0.0.7:80", "10.0.1.0/24:80",
				     "name", "web", "kind", "service", "targets", "10.0.0.1:443");
	snprintf(options.instance.state_path, INSTANCE_PATH_SIZE, "%s", scratch_path());
	return &options;
}

void daemon_load(struct agent *agent)
{
	struct error error;

	clock_stop_at(1000 * SECOND_NS, 0);
	agent_init(agent, options());
	journal_keep_from_log(agent->journal);
	require(!config_load(agent->options, &agent->loaded, &error));
}

void daemon_start(struct agent *agent, const json_t *state, struct agent *crashed)
{
	struct error error;

	state_restore_changes(agent, state);
	resolver_prepare_all(agent->resolver, agent->running);
	state_restore_names(agent, state);
	agent->datapath =
		crashed ? TAKE(crashed->datapath) : datapath_open_native(&agent->running->agent);
	agent->tables = datapath_tables(agent->datapath);
	if (crashed)
		state_adopt(agent, state);
	fleet_restore(agent, json_object_get(state, "fleet"));
	require(!apply_config(agent, agent->running, false, &error));
	state_restore_overrides(agent, state);
}

void daemon_ask(struct agent *agent, struct input request)
{
	struct command *command =
		command_new((const char *)request.bytes, request.len, 0, ACCESS_ALL);
	struct evbuffer *piece = must(evbuffer_new()), *answer = must(evbuffer_new());
	enum progress progress;
	char *line;

	do {
		progress = command_run(command, agent, piece);
		evbuffer_add_buffer(answer, piece);
		if (progress == PROGRESS_WAITING)
			clock_stop_at(clock_now_ns() + RESOLVE_PATIENCE_NS, 0);
	} while (progress == PROGRESS_MORE || progress == PROGRESS_WAITING);
	while ((line = evbuffer_readln(answer, NULL, EVBUFFER_EOL_LF))) {
		json_auto_t *json = json_loads(line, JSON_DECODE_INT_AS_REAL, NULL);

		require(json_object_get(json, "result") || json_object_get(json, "error"));
		free(line);
	}
	require(!evbuffer_get_length(answer));
	evbuffer_free(answer);
	evbuffer_free(piece);
	command_free(command);
}

void daemon_check(struct agent *agent)
{
	json_auto_t *state = NULL;

	daemon_ask(agent, TEXT_INPUT("{\"command\":\"status\"}"));
	state_save(agent);
	state = state_load(agent);
	require(state);
}
