/* Timers on the event loop, and work that must not crowd it. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

/* Whatever is urgent runs between any two other callbacks, so clients cannot delay it. */
enum priority {
	PRIORITY_URGENT,
	PRIORITY_NORMAL, /* libevent's default, of two */
	PRIORITY_COUNT,
};

struct event_base *timer_new_base(void);
struct event *timer_new(struct event_base *base, enum priority priority, event_callback_fn run,
			void *context);
/* Replaces any earlier setting. */
void timer_set(struct event *timer, uint64_t after_ns);

/* Work that is done soon after it is asked for, but in no more than a twentieth of the time. */
struct chore {
	struct event *timer;
	void (*run)(void *context);
	void *context;
	uint64_t rest_until_ns;
};

void chore_init(struct chore *chore, struct event_base *base, void (*run)(void *context),
		void *context);
void chore_request(struct chore *chore);
void chore_release(struct chore *chore);
