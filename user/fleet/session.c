/* Keeps a way to the fleet's server open. It takes two connections, as one that has subscribed can
 * do nothing else. */
#include "fleet/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/unused.h"
#include "fleet/link.h"

/* With the link's timeout, short enough to be back within the script's LEASE_MS. */
#define FIRST_RETRY_NS (100 * MS_NS)
#define LONGEST_RETRY_NS SECOND_NS
#define LOOK_UP_POLL_NS (20 * MS_NS)
#define SHA_LENGTH 40
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

__asm__(".pushsection .rodata\n"
	"fleet_script: .incbin \"user/fleet/script.lua\"\n"
	".byte 0\n"
	".popsection");
extern const char fleet_script[] __attribute__((visibility("hidden")));

struct session {
	struct event_base *base;
	const struct fleet_settings *settings;
	struct session_hooks hooks;
	const char *member_id;
	char *keys, *channels; /* their prefixes */

	struct link *caller, *listener; /* NULL between attempts */
	struct event *retry;
	uint64_t retry_ns;
	size_t attempts;     /* picks among a name's addresses */
	unsigned steps_left; /* answers still to come before it is ready */
	char sha[SHA_LENGTH + 1];
};

int session_read_password(const struct fleet_settings *settings, char **password,
			  struct error *error)
{
	const char *path = settings->password_file;
	AUTO_CLOSE int fd = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
	char bytes[MAX_LOGIN_LENGTH + 1] = {0}, *line = bytes;

	if (!path) {
		*password =
			settings->server.password ? must(strdup(settings->server.password)) : NULL;
		return 0;
	}
	if (fd < 0 || read(fd, bytes, MAX_LOGIN_LENGTH) < 0)
		return error_set(
			error, -EINVAL,
			"cannot read %s: %s; check fleet-password-file and its permissions", path,
			strerror(errno));
	if (!strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		line += strlen(BYTE_ORDER_MARK);
	line[strcspn(line, "\r\n")] = '\0';
	if (!*line || line + strlen(line) == bytes + MAX_LOGIN_LENGTH)
		return error_set(error, -EINVAL,
				 "%s must have the password on its first line, in under %d bytes",
				 path, MAX_LOGIN_LENGTH);
	*password = must(strdup(line));
	return 0;
}

static void disconnect(struct session *session)
{
	if (session->caller)
		link_close(TAKE(session->caller));
	if (session->listener)
		link_close(TAKE(session->listener));
}

static void on_broken(void *context, const char *why)
{
	struct session *session = context;
	uint64_t half_ns = session->retry_ns / 2;

	disconnect(session);
	session->attempts++;
	/* At random, so that a whole fleet does not come back in one instant. */
	link_arm(session->retry, half_ns + arc4random_uniform(half_ns));
	session->retry_ns = MIN(2 * session->retry_ns, LONGEST_RETRY_NS);
	session->hooks.lost(session->hooks.context, why);
}

/* Only words of our own: a server may quote the command that it refuses, password and all. */
static const char *explain_refusal(const char *text)
{
	static const char *const causes[][2] = {
		{"NOAUTH", "it needs a password; set fleet-password-file"},
		{"WRONGPASS", "it refuses the user or password"},
		{"without any password", "it takes no password; remove that"},
		{"READONLY", "it is a read-only replica; name the primary"},
		{"NOPERM", "its ACL denies a command, key or channel that shunt needs"},
		{"The user executing", "its ACL denies a command, key or channel that shunt needs"},
		{"DB index", "it has no database of that number"},
		{"max number of clients", "it has too many clients; raise its maxclients"},
		{"protected mode", "it is in protected mode; give it a password"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (strstr(text, causes[i][0]))
			return causes[i][1];
	return NULL;
}

/* Ends the connection, unless the reply is of that type. */
static bool expect(struct session *session, const redisReply *reply, int type, bool may_quote)
{
	struct error error;

	if (reply->type == type)
		return true;
	if (reply->type != REDIS_REPLY_ERROR)
		error_set(&error, 0, "it gave an answer of the wrong type");
	else if (explain_refusal(reply->str) || !may_quote)
		error_set(&error, 0, "%s", explain_refusal(reply->str) ?: "it refuses the login");
	else
		error_set(&error, 0, "it says: %.160s", reply->str);
	on_broken(session, error.text);
	return false;
}

static void take_step(struct session *session)
{
	if (!--session->steps_left)
		session->hooks.ready(session->hooks.context);
}

static void on_login(void *session, const redisReply *reply)
{
	expect(session, reply, REDIS_REPLY_STATUS, false);
}

static void on_selected(void *session, const redisReply *reply)
{
	expect(session, reply, REDIS_REPLY_STATUS, true);
}

static void on_subscribed(void *session, const redisReply *reply)
{
	if (expect(session, reply, REDIS_REPLY_ARRAY, true))
		take_step(session);
}

static void on_loaded(void *context, const redisReply *reply)
{
	struct session *session = context;

	if (!expect(session, reply, REDIS_REPLY_STRING, true))
		return;
	snprintf(session->sha, sizeof(session->sha), "%s", reply->str);
	take_step(session);
}

static void on_pushed(void *context, const redisReply *reply UNUSED)
{
	struct session *session = context;

	session->hooks.woken(session->hooks.context);
}

static void on_answer(void *context, const redisReply *reply)
{
	struct session *session = context;
	struct error error;

	if (!expect(session, reply, REDIS_REPLY_STRING, true))
		return;
	if (session->hooks.answered(session->hooks.context, reply->str, reply->len, &error) < 0)
		on_broken(session, error.text);
	else
		session->retry_ns = FIRST_RETRY_NS;
}

/* The length of the address; 0 while there is none, with any reason in `*problem`. */
static socklen_t choose_address(struct session *session, struct sockaddr_storage *address,
				const char **problem)
{
	const struct fleet_server *server = &session->settings->server;
	struct sockaddr_un *local = (struct sockaddr_un *)address;
	struct place place = server->place;

	if (server->path) {
		*local = (struct sockaddr_un){.sun_family = AF_UNIX};
		snprintf(local->sun_path, sizeof(local->sun_path), "%s", server->path);
		return sizeof(*local);
	}
	if (server->host) {
		size_t count = 0;
		const union ip *ips = session->hooks.resolve(session->hooks.context, server->host,
							     &count, problem);

		if (!count)
			return 0;
		place.ip = ips[session->attempts % count];
	}
	return place_to_sockaddr(&place, address);
}

static struct link *log_in(struct session *session, const struct sockaddr_storage *address,
			   socklen_t length, const char *password, link_reader *pushed)
{
	struct link *link = link_open(session->base, (const struct sockaddr *)address, length,
				      (struct link_hooks){session, pushed, on_broken});
	const char *user = session->settings->server.user;

	if (link && user)
		link_send(link, on_login, "AUTH %s %s", user, password ?: "");
	else if (link && password)
		link_send(link, on_login, "AUTH %s", password);
	return link;
}

static void greet(struct session *session)
{
	uint32_t database = session->settings->server.database;

	if (database)
		link_send(session->caller, on_selected, "SELECT %u", database);
	session->steps_left = 3;
	link_send(session->caller, on_loaded, "SCRIPT LOAD %s", fleet_script);
	link_send(session->listener, on_subscribed, "SUBSCRIBE %s%s", session->channels,
		  session->member_id);
	link_send(session->listener, on_subscribed, "SUBSCRIBE %sall", session->channels);
}

static void attempt(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct session *session = context;
	AUTO_FREE char *password = NULL;
	struct sockaddr_storage address;
	const char *problem = NULL;
	socklen_t length = choose_address(session, &address, &problem);
	struct error error;

	if (!length && !problem) {
		link_arm(session->retry, LOOK_UP_POLL_NS);
	} else if (!length) {
		error_set(&error, 0, "its name does not resolve: %s", problem);
		on_broken(session, error.text);
	} else if (session_read_password(session->settings, &password, &error) < 0) {
		on_broken(session, error.text);
	} else if ((session->caller = log_in(session, &address, length, password, NULL)) &&
		   (session->listener = log_in(session, &address, length, password, on_pushed))) {
		greet(session);
	} else {
		on_broken(session, strerror(errno));
	}
}

bool session_is_ready(const struct session *session)
{
	return session->caller && !session->steps_left;
}

void session_call(struct session *session, const json_t *request)
{
	AUTO_FREE char *text = must(json_dumps(request, JSON_COMPACT));

	link_send(session->caller, on_answer, "EVALSHA %s 0 %s %s %s", session->sha, session->keys,
		  session->channels, text);
}

struct session *session_new(struct event_base *base, const struct fleet_settings *settings,
			    const char *member_id, struct session_hooks hooks)
{
	struct session *session = must(calloc(1, sizeof(*session)));

	*session = (struct session){
		.base = base,
		.settings = settings,
		.hooks = hooks,
		.member_id = member_id,
		.keys = text_printf("%s:", settings->name),
		/* All of a server's databases share its channels. */
		.channels = text_printf("%s:%u:", settings->name, settings->server.database),
		.retry = must(evtimer_new(base, attempt, session)),
		.retry_ns = FIRST_RETRY_NS,
	};
	link_arm(session->retry, 0);
	return session;
}

void session_free(struct session *session, const json_t *farewell)
{
	if (session_is_ready(session)) {
		session_call(session, farewell);
		link_flush(session->caller);
	}
	disconnect(session);
	event_free(session->retry);
	free(session->keys);
	free(session->channels);
	free(session);
}
