/* Carries out control requests, and writes their answers. */
#include "daemon/commands.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/unused.h"
#include "daemon/fleet.h"
#include "daemon/journal.h"
#include "daemon/pools.h"
#include "daemon/reports.h"
#include "daemon/resolver.h"
#include "daemon/status.h"
#include "daemon/why.h"

#define RESULT_START "{\"result\":"
#define RESULT_END "}\n"

struct command {
	struct request request;
	enum access access;
	json_error_t syntax;
	uint64_t received_ns;
	struct status_report *report; /* while a status is being written */
	struct errand *errand;	      /* with `fleet` */
};

enum subject {
	SUBJECT_ANY,
	SUBJECT_NAME,
	SUBJECT_NAME_OR_ALL,
};

struct verb {
	const char *name;
	enum subject subject;
	bool takes_fleet;
	/* One of these two. A query returns an enum progress, or a negative errno. */
	int (*change)(struct agent *, const struct request *, struct error *);
	int (*query)(struct agent *, struct command *, struct evbuffer *, struct error *);
};

void command_write_event(void *out, const char *event)
{
	evbuffer_add_printf(out, RESULT_START "%s" RESULT_END, event);
}

void command_write_error(struct evbuffer *out, int code, const char *text)
{
	json_auto_t *answer =
		must(json_pack("{s:s, s:i}", "error", text, "status", code == -EINVAL ? 2 : 1));

	add_json(out, answer, 0);
	evbuffer_add(out, "\n", 1);
}

/* Takes over `result`. */
static enum progress write_result(struct evbuffer *out, json_t *result)
{
	evbuffer_add_printf(out, RESULT_START);
	add_json(out, must(result), 0);
	evbuffer_add_printf(out, RESULT_END);
	json_decref(result);
	return PROGRESS_DONE;
}

static enum progress continue_status(struct command *command, struct evbuffer *out)
{
	if (!status_write(command->report, out))
		return PROGRESS_MORE;
	evbuffer_add_printf(out, RESULT_END);
	return PROGRESS_DONE;
}

static int query_fleet(struct agent *agent, struct command *command, struct evbuffer *out,
		       struct error *error)
{
	json_t *members = NULL, *fleet = NULL;
	int result = fleet_send(agent, NULL, (struct order){0}, &command->errand, &members, error);

	if (result == -EINPROGRESS)
		return PROGRESS_WAITING;
	return result ?: fleet_describe_members(agent, members, command->request.name, &fleet, error) ?: (int)write_result(out, fleet);
}

static int query_status(struct agent *agent, struct command *command, struct evbuffer *out,
			struct error *error)
{
	const struct request *request = &command->request;
	struct live_circuit *only = NULL;
	struct circuit_config *config;

	if (request->fleet)
		return query_fleet(agent, command, out, error);
	if (request->name && !(only = registry_find(&agent->registry, request->name)))
		return config_get(agent->running, request->name, &config, error);
	command->report = status_begin(agent, only,
				       request->max_endpoints < 0 ? SIZE_MAX
								  : (size_t)request->max_endpoints);
	evbuffer_add_printf(out, RESULT_START);
	return continue_status(command, out);
}

static int query_why(struct agent *agent, struct command *command, struct evbuffer *out,
		     struct error *error)
{
	json_t *result = NULL;

	if (!command->request.address)
		return error_set(error, -EINVAL, "why needs an address, such as 10.0.0.7:8080");
	return why_explain(agent, command->request.address, &result, error)
		       ?: (int)write_result(out, result);
}

static int query_events(struct agent *agent, struct command *command, struct evbuffer *out,
			struct error *error UNUSED)
{
	pools_catch_up(agent, clock_now_ns());
	journal_replay(agent->journal, command_write_event, out);
	return command->request.follow ? PROGRESS_FOLLOWING : PROGRESS_DONE;
}

static int query_config(struct agent *agent, struct command *command UNUSED, struct evbuffer *out,
			struct error *error UNUSED)
{
	AUTO_FREE char *yaml = config_to_yaml(agent->running);

	return write_result(out, json_string(yaml));
}

static const struct verb verbs[] = {
	{"status", SUBJECT_ANY, true, .query = query_status},
	{"why", SUBJECT_ANY, .query = query_why},
	{"events", SUBJECT_ANY, .query = query_events},
	{"config", SUBJECT_ANY, .query = query_config},
	{"report", SUBJECT_NAME, .change = reports_take},
	{"add", SUBJECT_NAME, .change = change_add},
	{"set", SUBJECT_NAME, .change = change_set},
	{"remove", SUBJECT_NAME, .change = change_remove},
	{"reload", SUBJECT_ANY, .change = change_reload},
	{"trip", SUBJECT_NAME, true, .change = change_trip},
	{"bypass", SUBJECT_NAME_OR_ALL, true, .change = change_bypass},
	{"reset", SUBJECT_NAME_OR_ALL, true, .change = change_reset},
};

static int unpack(struct command *command, struct error *error)
{
	struct request *request = &command->request;

	if (!request->json ||
	    json_unpack_ex(request->json, &command->syntax, 0,
			   "{s:s, s?s, s?s, s?I, s?I, s?b, s?b, s?b}", "command", &request->command,
			   "name", &request->name, "address", &request->address, "for_ms",
			   &request->for_ms, "max_endpoints", &request->max_endpoints, "all",
			   &request->all, "follow", &request->follow, "fleet", &request->fleet))
		return error_set(error, -EINVAL, "bad request: %s", command->syntax.text);
	return 0;
}

static int perform(const struct verb *verb, struct command *command, struct agent *agent,
		   struct evbuffer *out, struct error *error)
{
	struct request *request = &command->request;
	int result;

	if (request->all && verb->subject != SUBJECT_NAME_OR_ALL)
		return error_set(error, -EINVAL, "%s does not take --all", verb->name);
	if (request->fleet && !verb->takes_fleet)
		return error_set(error, -EINVAL, "%s does not take --fleet", verb->name);
	if (verb->subject != SUBJECT_ANY && !request->name && !request->all)
		return error_set(error, -EINVAL, "%s needs the name of a circuit", verb->name);
	if (verb->query)
		return verb->query(agent, command, out, error);

	request->impatient = clock_now_ns() - command->received_ns >= RESOLVE_PATIENCE_NS;
	result = verb->change(agent, request, error);
	if (result == CHANGE_WAITS)
		return PROGRESS_WAITING;
	return result ?: (int)write_result(out, json_null());
}

static int dispatch(struct command *command, struct agent *agent, struct evbuffer *out,
		    struct error *error)
{
	int result = unpack(command, error);

	if (result < 0)
		return result;
	if (command->access == ACCESS_REPORTS && strcmp(command->request.command, "report") != 0)
		return error_set(error, -EACCES,
				 "this socket takes reports alone; use control.sock");
	for (size_t i = 0; i < ARRAY_SIZE(verbs); i++)
		if (!strcmp(verbs[i].name, command->request.command))
			return perform(&verbs[i], command, agent, out, error);
	return error_set(error, -EINVAL,
			 "the daemon (version " SHUNT_VERSION ") has no command \"%s\"",
			 command->request.command);
}

enum progress command_run(struct command *command, struct agent *agent, struct evbuffer *out)
{
	struct error error;
	int result;

	if (command->report)
		return continue_status(command, out);
	result = dispatch(command, agent, out, &error);
	if (result >= 0)
		return result;
	command_write_error(out, result, error.text);
	return PROGRESS_DONE;
}

struct command *command_new(const char *line, size_t length, uid_t uid, enum access access)
{
	struct command *command = must(calloc(1, sizeof(*command)));

	command->access = access;
	command->received_ns = clock_now_ns();
	command->request = (struct request){
		.json = json_loadb(line, length, JSON_REJECT_DUPLICATES, &command->syntax),
		.for_ms = -1,
		.max_endpoints = -1,
		.uid = uid,
		.errand = &command->errand,
	};
	return command;
}

void command_free(struct command *command)
{
	if (command->report)
		status_free(command->report);
	if (command->errand)
		errand_free(command->errand);
	json_decref(command->request.json);
	free(command);
}
