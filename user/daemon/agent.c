/* Makes and frees the parts of an agent that touch nothing outside the process. */
#include "daemon/agent.h"

#include "base/clock.h"
#include "base/log.h"
#include "daemon/control.h"
#include "daemon/fleet.h"
#include "daemon/pools.h"
#include "daemon/resolver.h"
#include "daemon/shedding.h"
#include "daemon/state.h"
#include "daemon/watch.h"

static void on_library_log(int severity, const char *message)
{
	if (severity >= EVENT_LOG_WARN)
		log_warning("%s", message);
}

static void on_names_changed(void *context)
{
	struct agent *agent = context;

	chore_request(&agent->repool);
}

static void on_names_settled(void *context)
{
	struct agent *agent = context;

	if (agent->control)
		control_wake(agent->control);
}

void agent_init(struct agent *agent, const struct run_options *options)
{
	event_set_log_callback(on_library_log);
	agent->options = options;
	agent->started_ns = clock_now_ns();
	agent->base = timer_new_base();
	agent->journal = journal_new();
	agent->resolver =
		resolver_new(agent->base, agent->journal,
			     (struct resolver_hooks){agent, on_names_changed, on_names_settled});
	agent->sweep = timer_new(agent->base, PRIORITY_URGENT, watch_sweep, agent);
	agent->shed_step = timer_new(agent->base, PRIORITY_URGENT, shedding_step, agent);
	chore_init(&agent->save, agent->base, state_save, agent);
	chore_init(&agent->repool, agent->base, pools_follow, agent);
	agent->fleet = fleet_new();
	registry_init(&agent->registry);
}

void agent_release(struct agent *agent)
{
	fleet_free(agent->fleet);
	if (agent->datapath)
		datapath_close(agent->datapath);
	registry_release(&agent->registry);
	resolver_free(agent->resolver);
	chore_release(&agent->save);
	chore_release(&agent->repool);
	event_free(agent->sweep);
	event_free(agent->shed_step);
	event_base_free(agent->base);
	journal_free(agent->journal);
	config_free_cleanup(&agent->loaded);
	config_free_cleanup(&agent->running);
}
