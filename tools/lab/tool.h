/* What the load tools share: the clock, arguments and fatal errors. */
#pragma once

#include <err.h>
#include <event2/event.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

static inline double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline double number_argument(const char *text, double least, double most)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *end || !(value >= least && value <= most))
		errx(2, "\"%s\" is not a number from %g to %g", text, least, most);
	return value;
}

/* The result lasts as long as the program. */
static inline const struct addrinfo *address_argument(const char *ip, const char *port)
{
	const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
	struct addrinfo *address;

	if (getaddrinfo(ip, port, &hints, &address))
		errx(2, "\"%s\" and \"%s\" are not an IP address and a port", ip, port);
	return address;
}

/* An event loop with exact timers, in a process that can hold many connections. */
static inline struct event_base *loop_new(void)
{
	struct event_config *config = event_config_new();
	struct event_base *loop;
	struct rlimit files;

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	signal(SIGPIPE, SIG_IGN);

	event_config_set_flag(config,
			      EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
	loop = event_base_new_with_config(config);
	event_config_free(config);
	if (!loop)
		errx(1, "cannot make an event loop");
	return loop;
}

/* Calls back once: when `fd` is ready for `what`, or at `deadline_s`. */
static inline void loop_once(struct event_base *loop, int fd, short what, double deadline_s,
			     event_callback_fn callback, void *context)
{
	long wait_us = (long)((deadline_s - now_s()) * 1e6);
	struct timeval wait = {.tv_usec = 1};

	if (wait_us > 0)
		wait = (struct timeval){wait_us / 1000000, wait_us % 1000000};
	if (event_base_once(loop, fd, what, callback, context, &wait))
		errx(1, "cannot add an event");
}
