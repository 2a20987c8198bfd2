/* The control and report sockets: who may use them, and how much of the daemon a client may take
 * up. */
#include "daemon/control.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <grp.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/unused.h"
#include "daemon/commands.h"
#include "daemon/journal.h"
#include "daemon/resolver.h"

#define MAX_CLIENTS 256
#define MAX_FOLLOWERS 32
#define MAX_REQUEST_SIZE (1 << 20)
#define MAX_REPORT_SIZE 1024
#define MAX_UNREAD_EVENTS_SIZE (4 << 20)
#define TIMEOUT_S 10

struct client_link {
	struct control_server *server;
	struct bufferevent *stream; /* NULL for a reload by signal */
	uid_t uid;
	size_t searched; /* how much of the input is known to have no newline */
	struct command *command;
	enum progress progress;
	struct event *retry; /* while it waits for names */
	TAILQ_ENTRY(client_link) in_server;
};

struct control_server {
	struct agent *agent;
	enum access access;
	const char *path;
	int fd;
	struct evconnlistener *listener;
	TAILQ_HEAD(, client_link) clients; /* oldest first */
	int client_count, follower_count;
	struct evbuffer *unheard; /* takes answers that have no client */
};

static void drop(struct client_link *client)
{
	struct control_server *server = client->server;

	TAILQ_REMOVE(&server->clients, client, in_server);
	server->client_count--;
	server->follower_count -= client->progress == PROGRESS_FOLLOWING;
	if (client->stream)
		bufferevent_free(client->stream);
	if (client->command)
		command_free(client->command);
	event_free(client->retry);
	free(client);
}

static struct evbuffer *output(const struct client_link *client)
{
	return client->stream ? bufferevent_get_output(client->stream) : client->server->unheard;
}

static void follow(struct client_link *client)
{
	if (client->server->follower_count == MAX_FOLLOWERS) {
		command_write_error(output(client), -EBUSY,
				    "too many clients follow events; end one of them");
		client->progress = PROGRESS_DONE;
		return;
	}
	client->server->follower_count++;
	/* Reading is how its leaving is noticed. It may stay, and be slow, for any time. */
	bufferevent_set_timeouts(client->stream, NULL, NULL);
	bufferevent_enable(client->stream, EV_READ);
}

static void advance(struct client_link *client)
{
	client->progress = command_run(client->command, client->server->agent, output(client));
	if (client->progress == PROGRESS_WAITING) {
		/* Short steps, so that the wait ends on time however often it is woken. */
		timer_set(client->retry, RESOLVE_PATIENCE_NS / 4);
	} else if (client->progress == PROGRESS_FOLLOWING) {
		follow(client);
	} else if (!client->stream || !evbuffer_get_length(output(client))) {
		evbuffer_drain(client->server->unheard, SIZE_MAX);
		drop(client);
	}
}

static void on_retry(evutil_socket_t fd UNUSED, short what UNUSED, void *client)
{
	advance(client);
}

static void on_readable(struct bufferevent *stream, void *context)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t length = evbuffer_get_length(input);
	struct client_link *client = context;
	bool reports = client->server->access == ACCESS_REPORTS;
	struct evbuffer_ptr end;

	if (client->command) {
		drop(client); /* a follower has nothing more to say */
		return;
	}
	evbuffer_ptr_set(input, &end, client->searched, EVBUFFER_PTR_SET);
	end = evbuffer_search(input, "\n", 1, &end);
	client->searched = length;
	if (end.pos < 0 && length <= (reports ? MAX_REPORT_SIZE : MAX_REQUEST_SIZE))
		return;

	bufferevent_disable(stream, EV_READ);
	if (end.pos < 0) {
		command_write_error(
			output(client), -EINVAL,
			reports ? "the report is over 1 KiB; end it with a newline"
				: "the request is over 1 MiB; put so many targets in a file");
		return;
	}
	client->command = command_new((char *)evbuffer_pullup(input, end.pos + 1), end.pos,
				      client->uid, client->server->access);
	evbuffer_drain(input, length);
	advance(client);
}

static void on_written(struct bufferevent *stream UNUSED, void *context)
{
	struct client_link *client = context;

	if (client->progress == PROGRESS_MORE)
		advance(client);
	else if (client->progress == PROGRESS_DONE)
		drop(client);
}

static void on_trouble(struct bufferevent *stream UNUSED, short what UNUSED, void *client)
{
	drop(client);
}

static void on_event(void *context, const char *event)
{
	struct control_server *server = context;
	struct client_link *client, *next;

	for (client = TAILQ_FIRST(&server->clients); client; client = next) {
		next = TAILQ_NEXT(client, in_server);
		if (client->progress != PROGRESS_FOLLOWING)
			continue;
		if (evbuffer_get_length(output(client)) > MAX_UNREAD_EVENTS_SIZE)
			drop(client);
		else
			command_write_event(output(client), event);
	}
}

/* At the limit the oldest client goes, so that idle ones cannot keep an operator out. */
static struct client_link *add_client(struct control_server *server, uid_t uid)
{
	struct client_link *client = must(calloc(1, sizeof(*client))), *oldest;

	if (server->client_count == MAX_CLIENTS) {
		oldest = TAILQ_FIRST(&server->clients);
		while (oldest->progress == PROGRESS_FOLLOWING)
			oldest = TAILQ_NEXT(oldest, in_server);
		drop(oldest);
	}
	client->server = server;
	client->uid = uid;
	client->retry = timer_new(server->agent->base, PRIORITY_NORMAL, on_retry, client);
	TAILQ_INSERT_TAIL(&server->clients, client, in_server);
	server->client_count++;
	return client;
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd,
		      struct sockaddr *address UNUSED, int length UNUSED, void *server)
{
	const struct timeval timeout = {.tv_sec = TIMEOUT_S};
	struct ucred peer = {.uid = (uid_t)-1};
	socklen_t size = sizeof(peer);
	struct client_link *client;

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	client = add_client(server, peer.uid);
	client->stream = must(bufferevent_socket_new(evconnlistener_get_base(listener), fd,
						     BEV_OPT_CLOSE_ON_FREE));
	bufferevent_setcb(client->stream, on_readable, on_written, on_trouble, client);
	bufferevent_set_timeouts(client->stream, &timeout, &timeout);
	bufferevent_enable(client->stream, EV_READ);
}

void control_reload(struct control_server *server)
{
	static const char request[] = "{\"command\":\"reload\"}";
	struct client_link *client = add_client(server, getuid());

	client->command = command_new(request, strlen(request), client->uid, server->access);
	advance(client);
}

void control_wake(struct control_server *server)
{
	struct client_link *client;

	TAILQ_FOREACH(client, &server->clients, in_server)
		if (client->progress == PROGRESS_WAITING)
			timer_set(client->retry, 0);
}

static int give_to_group(const char *path, const char *key, const char *name, struct error *error)
{
	uint32_t gid;

	if (!text_to_number(name, UINT32_MAX - 1, &gid)) {
		const struct group *group = getgrnam(name);

		if (!group)
			return error_set(error, -EINVAL,
					 "there is no group \"%s\"; create it, or change %s", name,
					 key);
		gid = group->gr_gid;
	}
	if (chown(path, -1, gid) || chmod(path, 0660))
		return error_set(error, -EPERM,
				 "cannot give %s to group %s: %s; it takes CAP_CHOWN", path, name,
				 strerror(errno));
	return 0;
}

/* The socket's mode is what keeps others out, from the moment that it exists. */
static int bind_socket(int fd, const char *path, struct error *error)
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	mode_t mask = umask(0177);
	int result;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	unlink(path); /* a crashed daemon's: the lock is ours */
	result = fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address));
	umask(mask);
	if (result)
		return error_set(error, -EIO, "cannot create %s: %s", path, strerror(errno));
	return 0;
}

int control_open(struct agent *agent, enum access access, struct control_server **opened,
		 struct error *error)
{
	struct control_server *server = *opened = must(calloc(1, sizeof(*server)));
	const struct agent_settings *settings = &agent->loaded->agent;
	const struct instance *instance = &agent->options->instance;
	bool reports = access == ACCESS_REPORTS;
	const char *group = reports ? settings->report_group : settings->socket_group;
	int result;

	server->agent = agent;
	server->access = access;
	server->path = reports ? instance->report_path : instance->socket_path;
	server->unheard = must(evbuffer_new());
	TAILQ_INIT(&server->clients);
	server->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	result = bind_socket(server->fd, server->path, error);
	if (result < 0 || !group)
		return result;
	return give_to_group(server->path, reports ? "report-group" : "socket-group", group, error);
}

int control_serve(struct control_server *server, struct error *error)
{
	server->listener = evconnlistener_new(server->agent->base, on_accept, server,
					      LEV_OPT_CLOSE_ON_EXEC, MAX_CLIENTS, server->fd);
	if (!server->listener)
		return error_set(error, -EIO, "cannot listen on %s: %s", server->path,
				 strerror(errno));
	if (server->access == ACCESS_ALL)
		journal_follow(server->agent->journal, on_event, server);
	return 0;
}

void control_close(struct control_server *server)
{
	journal_follow(server->agent->journal, NULL, NULL);
	while (!TAILQ_EMPTY(&server->clients))
		drop(TAILQ_FIRST(&server->clients));
	if (server->listener)
		evconnlistener_free(server->listener);
	cleanup_close(&server->fd);
	unlink(server->path);
	evbuffer_free(server->unheard);
	free(server);
}
