/* An HTTP server of known capacity: a fixed number of workers, first come first served.
 *
 * Work is a wait, so it takes no CPU from what is being measured. As in a real server, the queue
 * has no bound and a request is served even if its caller has left. Each line on standard input
 * is a new service time in seconds; the end of the input ends the server. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <sys/queue.h>
#include <unistd.h>

#include "tool.h"

struct job {
	struct evhttp_request *request;
	double arrived_s, done_s;
	STAILQ_ENTRY(job) link;
};

static STAILQ_HEAD(, job) queue = STAILQ_HEAD_INITIALIZER(queue);
static struct event_base *loop;
static unsigned int idle_workers;
static double service_s;

static void on_done(int fd, short what, void *context);

/* Work starts when a worker should have been free, so that late timers cost no capacity. */
static void start_next(double free_at_s)
{
	struct job *job = STAILQ_FIRST(&queue);

	if (!job || !idle_workers)
		return;
	STAILQ_REMOVE_HEAD(&queue, link);
	idle_workers--;
	job->done_s = (free_at_s > job->arrived_s ? free_at_s : job->arrived_s) + service_s;
	loop_once(loop, -1, EV_TIMEOUT, job->done_s, on_done, job);
}

static void on_done(int fd __attribute__((unused)), short what __attribute__((unused)),
		    void *context)
{
	struct job *job = context;

	evhttp_send_reply(job->request, HTTP_OK, "OK", NULL);
	idle_workers++;
	start_next(job->done_s);
	free(job);
}

static void on_request(struct evhttp_request *request, void *context __attribute__((unused)))
{
	struct job *job = malloc(sizeof(*job));

	if (!job)
		err(1, "cannot queue a request");
	*job = (struct job){.request = request, .arrived_s = now_s()};
	STAILQ_INSERT_TAIL(&queue, job, link);
	start_next(job->arrived_s);
}

static void on_input(struct bufferevent *input, void *context __attribute__((unused)))
{
	char *line;

	while ((line = evbuffer_readln(bufferevent_get_input(input), NULL, EVBUFFER_EOL_LF))) {
		service_s = number_argument(line, 0, 60);
		free(line);
	}
}

static void on_end_of_input(struct bufferevent *input, short what __attribute__((unused)),
			    void *context __attribute__((unused)))
{
	event_base_loopbreak(bufferevent_get_base(input));
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: workers IP PORT WORKERS SERVICE_SECONDS");
	idle_workers = number_argument(argv[3], 1, 1e5);
	service_s = number_argument(argv[4], 0, 60);
	loop = loop_new();

	const struct addrinfo *address = address_argument(argv[1], argv[2]);
	struct evconnlistener *listener =
		evconnlistener_new_bind(loop, NULL, NULL, LEV_OPT_REUSEABLE, SOMAXCONN,
					address->ai_addr, address->ai_addrlen);
	struct bufferevent *input = bufferevent_socket_new(loop, STDIN_FILENO, 0);
	struct evhttp *http = evhttp_new(loop);

	if (!listener || !input || !http || !evhttp_bind_listener(http, listener))
		err(1, "cannot listen on port %s of %s", argv[2], argv[1]);
	evhttp_set_gencb(http, on_request, NULL);
	bufferevent_setcb(input, on_input, NULL, on_end_of_input, NULL);
	bufferevent_enable(input, EV_READ);
	return event_base_dispatch(loop) < 0;
}
