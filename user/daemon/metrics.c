/* The HTTP server for Prometheus. */
#include "daemon/metrics.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <string.h>

#include "base/memory.h"
#include "base/unused.h"
#include "daemon/exposition.h"

#define MAX_SCRAPES 8
#define MAX_REQUEST_SIZE 8192
#define TIMEOUT_S 10
#define BACKLOG 128

/* Connections wait once this many descriptors are open, besides those of the attached devices.
 * That bounds their memory, and leaves descriptors for the control socket and the saved state. */
#define DESCRIPTOR_LIMIT 512
#define DESCRIPTORS_PER_DEVICE 3
#define PAUSE_NS (100 * MS_NS)

struct scrape {
	struct metrics *metrics;
	struct evhttp_request *request;
	struct evhttp_connection *connection;
	struct snapshot *snapshot;
	struct evbuffer *piece;
	TAILQ_ENTRY(scrape) in_metrics;
};

struct metrics {
	struct agent *agent;
	struct evhttp *http;
	struct evconnlistener *listener;
	struct event *resume;
	TAILQ_HEAD(, scrape) scrapes; /* oldest first */
	int scrape_count;
};

static void end_scrape(struct scrape *scrape)
{
	evhttp_connection_set_closecb(scrape->connection, NULL, NULL);
	TAILQ_REMOVE(&scrape->metrics->scrapes, scrape, in_metrics);
	scrape->metrics->scrape_count--;
	snapshot_free(scrape->snapshot);
	evbuffer_free(scrape->piece);
	free(scrape);
}

static void on_close(struct evhttp_connection *connection UNUSED, void *context)
{
	struct scrape *scrape = context;

	/* A connection that fails lets go of an unfinished request, and ending that frees it. */
	if (!evhttp_request_get_connection(scrape->request))
		evhttp_send_reply_end(scrape->request);
	end_scrape(scrape);
}

static void send_piece(struct evhttp_connection *connection UNUSED, void *context)
{
	struct scrape *scrape = context;
	struct evhttp_request *request = scrape->request;

	if (!exposition_write(scrape->snapshot, scrape->piece)) {
		evhttp_send_reply_chunk_with_cb(request, scrape->piece, send_piece, scrape);
		return;
	}
	evhttp_send_reply_chunk(request, scrape->piece);
	end_scrape(scrape);
	evhttp_send_reply_end(request);
}

static void on_scrape(struct evhttp_request *request, void *context)
{
	struct metrics *metrics = context;
	struct scrape *scrape = must(calloc(1, sizeof(*scrape)));

	/* Each holds a snapshot. The oldest goes, so that stalled ones keep nobody out. */
	if (metrics->scrape_count == MAX_SCRAPES)
		evhttp_connection_free(TAILQ_FIRST(&metrics->scrapes)->connection);

	scrape->metrics = metrics;
	scrape->request = request;
	scrape->connection = evhttp_request_get_connection(request);
	scrape->piece = must(evbuffer_new());
	scrape->snapshot = exposition_begin(metrics->agent, scrape->piece);
	TAILQ_INSERT_TAIL(&metrics->scrapes, scrape, in_metrics);
	metrics->scrape_count++;

	evhttp_connection_set_closecb(scrape->connection, on_close, scrape);
	evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
			  "text/plain; version=0.0.4; charset=utf-8");
	evhttp_send_reply_start(request, HTTP_OK, "OK");
	send_piece(scrape->connection, scrape);
}

static void pause_accepting(struct metrics *metrics)
{
	evconnlistener_disable(metrics->listener);
	timer_set(metrics->resume, PAUSE_NS);
}

/* libevent 2.1 does not count connections. But descriptors are given out lowest first, so the
 * number of the next one tells how many are open. */
static bool descriptors_are_scarce(const struct metrics *metrics)
{
	AUTO_CLOSE int next = fcntl(evconnlistener_get_fd(metrics->listener), F_DUPFD_CLOEXEC, 0);
	int devices = (int)datapath_interface_count(metrics->agent->datapath);

	return next < 0 || next >= DESCRIPTOR_LIMIT + DESCRIPTORS_PER_DEVICE * devices;
}

static void on_resume(evutil_socket_t fd UNUSED, short what UNUSED, void *metrics)
{
	if (descriptors_are_scarce(metrics))
		pause_accepting(metrics);
	else
		metrics_serve(metrics);
}

static struct bufferevent *on_connection(struct event_base *base, void *metrics)
{
	struct bufferevent *stream = must(bufferevent_socket_new(base, -1, 0));

	/* evhttp goes on reading while it answers, with no limit of its own. */
	bufferevent_setwatermark(stream, EV_READ, 0, (size_t)2 * MAX_REQUEST_SIZE);
	if (descriptors_are_scarce(metrics))
		pause_accepting(metrics);
	return stream;
}

int metrics_open(struct agent *agent, const struct place *place, struct metrics **opened,
		 struct error *error)
{
	struct sockaddr_storage address;
	socklen_t length = place_to_sockaddr(place, &address);
	struct evconnlistener *listener =
		evconnlistener_new_bind(agent->base, NULL, NULL,
					LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC |
						LEV_OPT_REUSEABLE | LEV_OPT_DISABLED,
					BACKLOG, (struct sockaddr *)&address, (int)length);
	const char *problem = strerror(errno);
	char text[ADDRESS_TEXT_SIZE];
	struct metrics *metrics;

	if (!listener)
		return error_set(
			error, -EADDRNOTAVAIL,
			"cannot serve metrics on %s: %s; give --metrics another address or port",
			place_format(place, text), problem);
	metrics = *opened = must(calloc(1, sizeof(*metrics)));
	metrics->agent = agent;
	metrics->listener = listener;
	metrics->resume = timer_new(agent->base, PRIORITY_NORMAL, on_resume, metrics);
	TAILQ_INIT(&metrics->scrapes);

	metrics->http = must(evhttp_new(agent->base));
	evhttp_set_allowed_methods(metrics->http, EVHTTP_REQ_GET);
	evhttp_set_max_headers_size(metrics->http, MAX_REQUEST_SIZE);
	evhttp_set_max_body_size(metrics->http, 0);
	evhttp_set_timeout(metrics->http, TIMEOUT_S);
	evhttp_set_bevcb(metrics->http, on_connection, metrics);
	evhttp_set_cb(metrics->http, "/metrics", on_scrape, metrics);
	must(evhttp_bind_listener(metrics->http, listener));
	return 0;
}

void metrics_serve(struct metrics *metrics)
{
	evconnlistener_enable(metrics->listener);
}

void metrics_close(struct metrics *metrics)
{
	evhttp_free(metrics->http);
	event_free(metrics->resume);
	free(metrics);
}
