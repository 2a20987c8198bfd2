/* The client's end of the control socket. */
#include "cli/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"

#define RESULT_START "{\"result\":"
#define RESULT_END "}\n"

static int explain(const struct instance *instance, int code, struct error *error)
{
	switch (code) {
	case ENOENT:
	case ECONNREFUSED:
		return error_set(
			error, -ENOTCONN,
			"the daemon of instance \"%s\" is not running; start it with `shunt run`",
			instance->name);
	case EACCES:
		return error_set(
			error, -EACCES,
			"permission denied on %s; run as root, or join the daemon's %s-group",
			instance->socket_path,
			strcmp(instance->socket_path, instance->report_path) ? "socket" : "report");
	case EAGAIN:
		return error_set(
			error, -ETIMEDOUT,
			"timed out waiting for the daemon, which may still act on this command; "
			"if it is frozen, resume it (SIGCONT) or kill it and run it again");
	case EPIPE:
	case ECONNRESET:
		return error_set(error, -EPIPE, "the daemon closed the connection; see its log");
	default:
		return error_set(error, -EIO, "cannot use %s: %s", instance->socket_path,
				 strerror(code));
	}
}

static int send_all(int fd, const char *text)
{
	for (size_t left = strlen(text); left;) {
		ssize_t sent = send(fd, text, left, MSG_NOSIGNAL);

		if (sent < 0)
			return -1;
		text += sent;
		left -= sent;
	}
	return 0;
}

int client_send(struct conversation *conversation, const struct instance *instance, json_t *request,
		struct error *error)
{
	AUTO_FREE char *text = json_dumps(request, JSON_COMPACT);
	AUTO_FREE char *line = text ? text_printf("%s\n", text) : NULL;
	AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	struct timeval timeout = {.tv_sec = CLIENT_TIMEOUT_S};

	json_decref(request);
	if (!line)
		return error_set(error, -EINVAL, "an argument is not UTF-8; type it again");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", instance->socket_path);
	/* The timeout for sending also bounds connect(), which waits once the backlog is full. */
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return explain(instance, errno, error);
	/* A daemon that hangs up early has said why, and that is still there to read. */
	if (send_all(fd, line) && errno != EPIPE)
		return explain(instance, errno, error);
	conversation->instance = instance;
	conversation->replies = must(fdopen(take_fd(&fd), "r"));
	return 0;
}

static int unreadable(struct error *error)
{
	return error_set(
		error, -EPROTO,
		"cannot read the daemon's answer; restart it, so that both are one version");
}

static int refusal(const char *line, struct error *error)
{
	json_auto_t *reply = json_loads(line, 0, NULL);
	const char *text;
	int status;

	if (json_unpack(reply, "{s:s, s:i}", "error", &text, "status", &status))
		return unreadable(error);
	return error_set(error, status == 2 ? -EINVAL : -EREMOTEIO, "%s", text);
}

int client_receive(struct conversation *conversation, const char **result, struct error *error)
{
	ssize_t length =
		getline(&conversation->line, &conversation->line_size, conversation->replies);
	char *line = conversation->line, *end;

	if (length <= 0 || line[length - 1] != '\n')
		return explain(conversation->instance,
			       ferror(conversation->replies) ? errno : EPIPE, error);
	if (strncmp(line, RESULT_START, strlen(RESULT_START)) != 0)
		return refusal(line, error);
	end = line + length - strlen(RESULT_END);
	if (strcmp(end, RESULT_END) != 0)
		return unreadable(error);
	*end = '\0';
	*result = line + strlen(RESULT_START);
	return 0;
}

void client_wait_forever(const struct conversation *conversation)
{
	struct timeval never = {0};

	setsockopt(fileno(conversation->replies), SOL_SOCKET, SO_RCVTIMEO, &never, sizeof(never));
}

void client_close(struct conversation *conversation)
{
	cleanup_fclose(&conversation->replies);
	free(conversation->line);
}

int client_parse(const char *text, json_t **result, struct error *error)
{
	*result = json_loads(text, JSON_DECODE_ANY, NULL);
	return *result ? 0 : unreadable(error);
}

int client_ask(const struct instance *instance, json_t *request, json_t **result,
	       struct error *error)
{
	CLEANUP(client_close) struct conversation conversation = {0};
	const char *text = "";
	int err = client_send(&conversation, instance, request, error);

	if (!err)
		err = client_receive(&conversation, &text, error);
	return err ? err : client_parse(text, result, error);
}

int client_print(const struct instance *instance, json_t *request, struct error *error)
{
	CLEANUP(client_close) struct conversation conversation = {0};
	const char *text = "";
	int err = client_send(&conversation, instance, request, error);

	if (!err)
		err = client_receive(&conversation, &text, error);
	if (!err)
		puts(text);
	return err;
}

int client_show(const struct instance *instance, json_t *request, bool as_json,
		void (*print)(const json_t *result), struct error *error)
{
	json_auto_t *result = NULL;
	int err;

	if (as_json)
		return client_print(instance, request, error);
	err = client_ask(instance, request, &result, error);
	if (!err)
		print(result);
	return err;
}
