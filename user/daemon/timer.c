/* Timers on the event loop, and work that must not crowd it. */
#include "daemon/timer.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/unused.h"

#define REST_PER_WORK 19

struct event_base *timer_new_base(void)
{
	struct event_config *config = must(event_config_new());
	struct event_base *base;

	/* The coarse clock would make timeouts up to 10 ms late. */
	event_config_set_flag(config,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
	event_config_set_max_dispatch_interval(config, NULL, 1, PRIORITY_NORMAL);
	base = must(event_base_new_with_config(config));
	event_config_free(config);
	event_base_priority_init(base, PRIORITY_COUNT);
	return base;
}

struct event *timer_new(struct event_base *base, enum priority priority, event_callback_fn run,
			void *context)
{
	struct event *timer = must(evtimer_new(base, run, context));

	event_priority_set(timer, priority);
	return timer;
}

void timer_set(struct event *timer, uint64_t after_ns)
{
	struct timeval after = {.tv_sec = after_ns / SECOND_NS,
				.tv_usec = after_ns % SECOND_NS / 1000};

	evtimer_add(timer, &after);
}

static void do_chore(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct chore *chore = context;
	uint64_t began_ns = clock_now_ns(), ended_ns;

	chore->run(chore->context);
	ended_ns = clock_now_ns();
	chore->rest_until_ns = ended_ns + (ended_ns - began_ns) * REST_PER_WORK;
}

void chore_init(struct chore *chore, struct event_base *base, void (*run)(void *context),
		void *context)
{
	*chore = (struct chore){.timer = timer_new(base, PRIORITY_NORMAL, do_chore, chore),
				.run = run,
				.context = context};
}

void chore_request(struct chore *chore)
{
	uint64_t now_ns = clock_now_ns();

	if (!evtimer_pending(chore->timer, NULL))
		timer_set(chore->timer,
			  chore->rest_until_ns > now_ns ? chore->rest_until_ns - now_ns : 0);
}

void chore_release(struct chore *chore)
{
	event_free(chore->timer);
}
