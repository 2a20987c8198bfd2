/* One connection to Redis. hiredis writes and reads the protocol. Its own connections will not do:
 * they have no deadlines or limit of size, and send their SYN before an option can be set. */
#include "fleet/link.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/queue.h>

#include "abi.h"
#include "base/cleanup.h"
#include "base/memory.h"
#include "base/unused.h"

#define MAX_REPLY_SIZE (32 << 20)
#define KEEPALIVE_S 5

struct awaited {
	link_reader *read;
	STAILQ_ENTRY(awaited) in_link;
};

struct link {
	struct link_hooks hooks;
	struct bufferevent *stream;
	struct event *deadline; /* of the oldest command */
	redisReader *reader;
	size_t unparsed; /* bytes since the last whole reply */
	STAILQ_HEAD(, awaited) awaited;
	bool *closed; /* set while replies are being handed out */
};

void link_arm(struct event *timer, uint64_t after_ns)
{
	evtimer_add(timer, (&(struct timeval){.tv_sec = after_ns / SECOND_NS,
					      .tv_usec = after_ns % SECOND_NS / 1000}));
}

static void hand_out(struct link *link, const redisReply *reply)
{
	AUTO_FREE struct awaited *oldest = STAILQ_FIRST(&link->awaited);
	link_reader *read = oldest ? oldest->read : link->hooks.pushed;

	link->unparsed = 0;
	if (oldest)
		STAILQ_REMOVE_HEAD(&link->awaited, in_link);
	if (STAILQ_EMPTY(&link->awaited))
		evtimer_del(link->deadline);
	else
		link_arm(link->deadline, LINK_TIMEOUT_NS);
	if (read)
		read(link->hooks.context, reply);
	else
		link->hooks.broken(link->hooks.context, "it sent an answer to no command");
}

static void on_readable(struct bufferevent *stream, void *context)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t length = evbuffer_get_length(input);
	struct link *link = context;
	bool closed = false;
	void *reply;

	redisReaderFeed(link->reader, (char *)evbuffer_pullup(input, -1), length);
	evbuffer_drain(input, length);
	link->unparsed += length;
	while (redisReaderGetReply(link->reader, &reply) == REDIS_OK && reply) {
		link->closed = &closed;
		hand_out(link, reply);
		freeReplyObject(reply);
		if (closed)
			return;
		link->closed = NULL;
	}
	if (link->reader->err)
		link->hooks.broken(link->hooks.context, "it does not speak plain Redis");
	else if (link->unparsed > MAX_REPLY_SIZE)
		link->hooks.broken(link->hooks.context, "an answer is over 32 MiB");
}

static void on_trouble(struct bufferevent *stream UNUSED, short what, void *context)
{
	struct link *link = context;

	link->hooks.broken(link->hooks.context,
			   what & BEV_EVENT_EOF ? "it closed the connection" : strerror(errno));
}

static void on_deadline(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct link *link = context;

	link->hooks.broken(link->hooks.context, "no answer within 1s");
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

struct link *link_open(struct event_base *base, const struct sockaddr *address, socklen_t length,
		       struct link_hooks hooks)
{
	AUTO_CLOSE int fd =
		socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct link *link;

	if (fd < 0)
		return NULL;
	set_option(fd, SOL_SOCKET, SO_PRIORITY, OWN_PRIORITY);
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	/* A subscriber never speaks, and a NAT would forget it. */
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_S);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_S);
	if (connect(fd, address, length) && errno != EINPROGRESS)
		return NULL;

	link = must(calloc(1, sizeof(*link)));
	link->hooks = hooks;
	link->reader = must(redisReaderCreate());
	link->deadline = must(evtimer_new(base, on_deadline, link));
	link->stream = must(bufferevent_socket_new(base, take_fd(&fd), BEV_OPT_CLOSE_ON_FREE));
	STAILQ_INIT(&link->awaited);
	bufferevent_setcb(link->stream, on_readable, NULL, on_trouble, link);
	bufferevent_enable(link->stream, EV_READ);
	return link;
}

void link_close(struct link *link)
{
	while (!STAILQ_EMPTY(&link->awaited)) {
		AUTO_FREE struct awaited *oldest = STAILQ_FIRST(&link->awaited);

		STAILQ_REMOVE_HEAD(&link->awaited, in_link);
	}
	if (link->closed)
		*link->closed = true;
	bufferevent_free(link->stream);
	redisReaderFree(link->reader);
	event_free(link->deadline);
	free(link);
}

void link_flush(struct link *link)
{
	struct evbuffer *output = bufferevent_get_output(link->stream);

	send(bufferevent_getfd(link->stream), evbuffer_pullup(output, -1),
	     evbuffer_get_length(output), MSG_NOSIGNAL);
	bufferevent_disable(link->stream, EV_WRITE);
}

void link_send(struct link *link, link_reader *read, const char *format, ...)
{
	struct awaited *awaited = must(calloc(1, sizeof(*awaited)));
	char *command = NULL;
	va_list args;
	int length;

	va_start(args, format);
	length = redisvFormatCommand(&command, format, args);
	va_end(args);
	bufferevent_write(link->stream, must(command), length);
	redisFreeCommand(command);
	if (STAILQ_EMPTY(&link->awaited))
		link_arm(link->deadline, LINK_TIMEOUT_NS);
	awaited->read = read;
	STAILQ_INSERT_TAIL(&link->awaited, awaited, in_link);
}
