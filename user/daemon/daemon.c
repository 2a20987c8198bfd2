/* `shunt run`: the daemon, from start to stop. */
#include "daemon/daemon.h"

#include <errno.h>
#include <signal.h>

#include "base/lock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/unused.h"
#include "daemon/apply.h"
#include "daemon/control.h"
#include "daemon/fleet.h"
#include "daemon/health.h"
#include "daemon/metrics.h"
#include "daemon/notify.h"
#include "daemon/pools.h"
#include "daemon/relaying.h"
#include "daemon/resolver.h"
#include "daemon/state.h"
#include "daemon/watch.h"

static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP};

/* The agent, and the parts that only starting and stopping need to know of. */
struct daemon {
	struct agent agent;
	int lock_fd;
	struct control_server *reports;
	struct metrics *metrics;
	struct watch *watch;
	struct event *signals[ARRAY_SIZE(signal_numbers)];
};

static void on_signal(evutil_socket_t number, short what UNUSED, void *context)
{
	struct agent *agent = context;

	if (number == SIGHUP)
		control_reload(agent->control);
	else
		event_base_loopbreak(agent->base);
}

static void mask_signals(int how)
{
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++)
		sigaddset(&set, signal_numbers[i]);
	sigprocmask(how, &set, NULL);
}

static struct daemon *daemon_new(const struct run_options *options)
{
	struct daemon *daemon = must(calloc(1, sizeof(*daemon)));
	struct agent *agent = &daemon->agent;

	daemon->lock_fd = -1;
	agent_init(agent, options);
	fleet_enable(agent->fleet, &options->instance);
	agent->health = health_new(agent);
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++) {
		daemon->signals[i] =
			must(evsignal_new(agent->base, signal_numbers[i], on_signal, agent));
		evsignal_add(daemon->signals[i], NULL);
	}
	return daemon;
}

static void daemon_free(struct daemon *daemon)
{
	struct agent *agent = &daemon->agent;

	if (daemon->watch)
		watch_stop(daemon->watch);
	relaying_close(agent);
	if (daemon->metrics)
		metrics_close(daemon->metrics);
	if (agent->control)
		control_close(agent->control);
	if (daemon->reports)
		control_close(daemon->reports);
	health_free(agent->health);
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++)
		event_free(daemon->signals[i]);
	agent_release(agent);
	cleanup_close(&daemon->lock_fd);
	free(daemon);
}

DEFINE_CLEANUP(daemon_free, struct daemon)

/* Takes all that another program could have, before the kernel is touched. */
static int reserve(struct daemon *daemon, struct error *error)
{
	struct agent *agent = &daemon->agent;
	const struct place *metrics = &agent->loaded->agent.metrics;
	int result = instance_lock(&agent->options->instance, error);

	if (result < 0)
		return result;
	daemon->lock_fd = result;
	result = control_open(agent, ACCESS_ALL, &agent->control, error)
			 ?: control_open(agent, ACCESS_REPORTS, &daemon->reports, error);
	if (result == 0 && metrics->transport)
		result = metrics_open(agent, metrics, &daemon->metrics, error);
	return result;
}

static void await_names(struct agent *agent, const json_t *state)
{
	resolver_prepare_all(agent->resolver, agent->running);
	state_restore_names(agent, state);
	resolver_wait(agent->resolver);
}

static int enforce(struct agent *agent, const json_t *state, struct error *error)
{
	bool discover = !agent->running->circuit_count && !agent->loaded->circuit_count;
	int result = datapath_open(&agent->options->instance, &agent->running->agent,
				   &agent->datapath, error);

	if (result < 0)
		return result;
	agent->tables = datapath_tables(agent->datapath);
	if (datapath_adopted(agent->datapath))
		state_adopt(agent, state);
	fleet_restore(agent, json_object_get(state, "fleet"));
	result =
		relaying_open(agent, error) ?: apply_config(agent, agent->running, discover, error);
	if (result < 0)
		return result;
	state_restore_overrides(agent, state);
	/* Adopted tables are in force already, and stay so even if attaching fails. */
	if (datapath_adopted(agent->datapath))
		state_save(agent);
	return datapath_attach(agent->datapath, error);
}

static void announce(const struct agent *agent)
{
	size_t circuits = agent->running->circuit_count;

	if (datapath_adopted(agent->datapath))
		journal_notice(agent->journal, "adopted the programs of a daemon that crashed");
	if (agent->registry.discovery)
		journal_notice(
			agent->journal,
			"shunt " SHUNT_VERSION
			" started with no circuit: refusing nothing, and discovering up to %d upstreams; see `shunt top`",
			DISCOVERY_MAX_ENDPOINTS);
	else
		journal_notice(agent->journal, "shunt " SHUNT_VERSION " started with %zu circuit%s",
			       circuits, circuits == 1 ? "" : "s");
	notify_ready();
}

static int start(struct daemon *daemon, struct error *error)
{
	struct agent *agent = &daemon->agent;
	json_auto_t *state = NULL;
	int result = config_load(agent->options, &agent->loaded, error) ?: reserve(daemon, error);

	if (result < 0)
		return result;
	state = state_load(agent);
	state_restore_changes(agent, state);
	await_names(agent, state);
	result = enforce(agent, state, error);
	if (result < 0)
		return result;
	state_save(agent);
	daemon->watch = watch_start(agent);
	if (daemon->metrics)
		metrics_serve(daemon->metrics);
	return control_serve(daemon->reports, error) ?: control_serve(agent->control, error);
}

int daemon_run(const struct run_options *options, struct error *error)
{
	CLEANUP(daemon_free_cleanup) struct daemon *daemon = NULL;
	int result;

	/* Signals wait while the daemon starts or stops, so that neither is left half done. */
	mask_signals(SIG_BLOCK);
	signal(SIGPIPE, SIG_IGN);
	daemon = daemon_new(options);
	result = start(daemon, error);
	if (result < 0)
		return result;
	announce(&daemon->agent);

	mask_signals(SIG_UNBLOCK);
	result = event_base_dispatch(daemon->agent.base);
	mask_signals(SIG_BLOCK);
	if (result < 0)
		return error_set(error, -EIO, "the event loop failed");
	notify_stopping();
	log_info("stopping and detaching");
	unlink(options->instance.state_path);
	return 0;
}
