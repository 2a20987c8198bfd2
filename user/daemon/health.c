/* `health-check`: the daemon's own calls to endpoints whose breakers are open. */
#include "daemon/health.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/unused.h"
#include "daemon/breakers.h"
#include "daemon/resolver.h"

/* Each takes a descriptor. The others wait their turn, so hung servers starve no check. */
#define MAX_RUNNING 128
#define DEFAULT_PATIENCE_NS (5 * SECOND_NS)
#define MAX_LINE_SIZE 8192

struct check {
	struct health *health;
	uint32_t endpoint_id, serial;
	__u64 gate;		    /* of the open breaker that asked for it */
	struct event *timer;	    /* starts it, and then is its deadline */
	struct bufferevent *stream; /* NULL until it has started */
	TAILQ_ENTRY(check) in_line;
};

struct health {
	struct agent *agent;
	struct check *checks[MAX_ENDPOINTS];
	TAILQ_HEAD(, check) waiting;
	int running;
};

/* NULL if the endpoint has gone, or its breaker has moved on. */
static struct live_endpoint *patient_of(const struct check *check)
{
	const struct agent *agent = check->health->agent;
	struct live_endpoint *endpoint = agent->registry.endpoints[check->endpoint_id];

	return endpoint && kernel_endpoint(agent, endpoint)->serial == check->serial &&
			       endpoint->breaker.gate == check->gate &&
			       endpoint->circuit->config->settings.health_check
		       ? endpoint
		       : NULL;
}

static void check_free(struct check *check)
{
	check->health->checks[check->endpoint_id] = NULL;
	if (check->stream)
		bufferevent_free(check->stream);
	event_free(check->timer);
	free(check);
}

static void start_next(struct health *health)
{
	struct check *check = TAILQ_FIRST(&health->waiting);

	if (!check || health->running == MAX_RUNNING)
		return;
	TAILQ_REMOVE(&health->waiting, check, in_line);
	health->running++;
	timer_set(check->timer, 0);
}

/* `problem` is NULL if it passed. */
static void finish(struct check *check, const char *problem)
{
	struct live_endpoint *endpoint = patient_of(check);
	struct health *health = check->health;

	check_free(check);
	health->running--;
	start_next(health);
	if (endpoint)
		breakers_checked(health->agent, endpoint, problem, clock_now_ns());
}

/* 0 if it is not a status line. */
static uint32_t status_of(char *line)
{
	const char *version = strsep(&line, " "), *code = strsep(&line, " ");
	uint32_t status;

	return !strncmp(version, "HTTP/1.", strlen("HTTP/1.")) && code &&
			       text_to_number(code, 999, &status)
		       ? status
		       : 0;
}

static void on_readable(struct bufferevent *stream, void *check)
{
	char *line, problem[sizeof("HTTP 4294967295")];
	uint32_t status = 0;

	/* Interim answers and their headers may come first. */
	while (status < 200 &&
	       (line = evbuffer_readln(bufferevent_get_input(stream), NULL, EVBUFFER_EOL_CRLF))) {
		status = status_of(line);
		free(line);
	}
	snprintf(problem, sizeof(problem), "HTTP %u", status);
	if (status >= 200)
		finish(check, status < 400 ? NULL : problem);
	/* Not a watermark: at one, libevent 2.1 calls this again and again. */
	else if (evbuffer_get_length(bufferevent_get_input(stream)) > MAX_LINE_SIZE)
		finish(check, "the answer is not HTTP");
}

static void on_change(struct bufferevent *stream, short what, void *check)
{
	if (!(what & BEV_EVENT_CONNECTED))
		finish(check, what & BEV_EVENT_EOF ? "closed in place of an HTTP answer"
						   : strerror(errno));
	else if (!evbuffer_get_length(bufferevent_get_output(stream)))
		finish(check, NULL);
}

/* A server with several sites needs the name that callers use. */
static const char *host_of(struct agent *agent, const struct live_endpoint *endpoint)
{
	const struct circuit_config *config = endpoint->circuit->config;
	const struct place *place = &kernel_endpoint(agent, endpoint)->place;

	for (size_t i = 0; i < config->target_count; i++) {
		const struct target *target = &config->targets[i];
		const struct resolution *resolution;

		if (target->form != TARGET_NAME || target->place.port != place->port ||
		    target->place.transport != IPPROTO_TCP)
			continue;
		resolution = resolver_use(agent->resolver, target->host);
		for (size_t j = 0; j < resolution->count; j++)
			if (ip_equal(&resolution->addresses[j], &place->ip))
				return target->text;
	}
	return endpoint->address;
}

static int start(struct check *check, const struct live_endpoint *endpoint)
{
	const struct settings *settings = &endpoint->circuit->config->settings;
	struct agent *agent = check->health->agent;
	uint32_t priority = OWN_PRIORITY;
	struct sockaddr_storage to;
	socklen_t length = place_to_sockaddr(&kernel_endpoint(agent, endpoint)->place, &to);
	AUTO_CLOSE int fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PRIORITY, &priority, sizeof(priority)) ||
	    (connect(fd, (struct sockaddr *)&to, length) && errno != EINPROGRESS))
		return -errno;
	check->stream =
		must(bufferevent_socket_new(agent->base, take_fd(&fd), BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(check->stream, on_readable, NULL, on_change, check);
	bufferevent_socket_connect(check->stream, NULL, 0);
	if (checks_by_http(settings)) {
		evbuffer_add_printf(
			bufferevent_get_output(check->stream),
			"GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: shunt/" SHUNT_VERSION
			"\r\nConnection: close\r\n\r\n",
			settings->health_check, host_of(agent, endpoint));
		bufferevent_enable(check->stream, EV_READ);
	}
	timer_set(check->timer, settings->timeout_ns ?: DEFAULT_PATIENCE_NS);
	return 0;
}

static void on_timer(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct check *check = context;
	const struct live_endpoint *endpoint = patient_of(check);
	int result = check->stream || !endpoint ? -ETIMEDOUT : start(check, endpoint);

	if (result < 0)
		finish(check, result == -ETIMEDOUT ? "timeout" : strerror(-result));
}

void health_check(struct health *health, const struct live_endpoint *endpoint)
{
	struct check *check;

	if (health->checks[endpoint->id])
		return;
	check = health->checks[endpoint->id] = must(calloc(1, sizeof(*check)));
	check->health = health;
	check->endpoint_id = endpoint->id;
	check->serial = kernel_endpoint(health->agent, endpoint)->serial;
	check->gate = endpoint->breaker.gate;
	check->timer = timer_new(health->agent->base, PRIORITY_NORMAL, on_timer, check);
	TAILQ_INSERT_TAIL(&health->waiting, check, in_line);
	start_next(health);
}

struct health *health_new(struct agent *agent)
{
	struct health *health = must(calloc(1, sizeof(*health)));

	health->agent = agent;
	TAILQ_INIT(&health->waiting);
	return health;
}

void health_free(struct health *health)
{
	for (uint32_t id = 0; id < MAX_ENDPOINTS; id++)
		if (health->checks[id])
			check_free(health->checks[id]);
	free(health);
}
