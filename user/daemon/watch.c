/* The daemon's standing watch over the kernel: the tick, its notices, the sweep and netlink. */
#include "daemon/watch.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/unused.h"
#include "daemon/breakers.h"
#include "daemon/counters.h"
#include "daemon/pools.h"

/* Endpoints that need nothing urgent are looked at in turn, so a tick's cost has a bound. */
#define VISITS_PER_TICK 512

/* The ring buffer goes unwatched for this long after each read, so that a storm of failures
 * cannot spin the daemon. The kernel's own hold covers a breaker that should open meanwhile. */
#define NOTICE_PAUSE_NS (5 * MS_NS)

struct watch {
	struct agent *agent;
	struct event *tick, *notices, *notice_pause, *netlink;
	uint32_t next_visit; /* an endpoint's id */
};

static void visit_some(struct watch *watch, uint64_t now_ns)
{
	struct agent *agent = watch->agent;
	uint32_t limit = tables_endpoint_limit(agent->tables), visits = 0;

	for (uint32_t seen = 0; seen < limit && visits < VISITS_PER_TICK; seen++) {
		struct live_endpoint *endpoint;

		watch->next_visit = (watch->next_visit + 1) % limit;
		endpoint = agent->registry.endpoints[watch->next_visit];
		visits += endpoint != NULL;
		if (!endpoint || pools_forget_if_idle(agent, endpoint, now_ns))
			continue;
		breakers_tend(agent, endpoint, now_ns);
		counters_update(agent, endpoint, now_ns);
		counters_publish(agent, endpoint);
	}
}

static void on_tick(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct watch *watch = context;
	uint64_t now_ns = clock_now_ns();

	/* Breakers before the lease: those that the kernel closed while it had lapsed would
	 * otherwise fall back to half-open. */
	pools_catch_up(watch->agent, now_ns);
	datapath_tick(watch->agent->datapath, now_ns);
	visit_some(watch, now_ns);
	timer_set(watch->tick, WATCH_TICK_NS);
}

static void on_notices(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct watch *watch = context;

	pools_read_events(watch->agent, clock_now_ns());
	timer_set(watch->notice_pause, NOTICE_PAUSE_NS);
}

static void on_notice_pause_end(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct watch *watch = context;

	event_add(watch->notices, NULL);
}

static void on_netlink(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct agent *agent = context;

	if (datapath_follow(agent->datapath))
		chore_request(&agent->repool);
}

void watch_sweep(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct agent *agent = context;
	uint64_t next_ns = datapath_sweep(agent->datapath, clock_now_ns());
	uint64_t now_ns = clock_now_ns();

	/* Never at once: urgent work that is always ready would starve the commands. */
	timer_set(agent->sweep, MAX(next_ns, now_ns + MS_NS / 4) - now_ns);
}

struct watch *watch_start(struct agent *agent)
{
	struct watch *watch = must(calloc(1, sizeof(*watch)));

	watch->agent = agent;
	watch->tick = timer_new(agent->base, PRIORITY_URGENT, on_tick, watch);
	watch->notice_pause = timer_new(agent->base, PRIORITY_URGENT, on_notice_pause_end, watch);
	watch->notices = must(event_new(agent->base, datapath_events_fd(agent->datapath), EV_READ,
					on_notices, watch));
	watch->netlink = must(event_new(agent->base, datapath_netlink_fd(agent->datapath),
					EV_READ | EV_PERSIST, on_netlink, agent));
	event_priority_set(watch->notices, PRIORITY_URGENT);
	event_add(watch->notices, NULL);
	event_add(watch->netlink, NULL);
	on_tick(-1, 0, watch);
	return watch;
}

void watch_stop(struct watch *watch)
{
	event_free(watch->tick);
	event_free(watch->notices);
	event_free(watch->notice_pause);
	event_free(watch->netlink);
	free(watch);
}
