/* Starts the relay's process while it is wanted, and replaces it when it dies or freezes. */
#include "daemon/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/unused.h"
#include "core/plan.h"
#include "daemon/journal.h"

#define CHECK_NS (100 * MS_NS)
/* In checks and not in time: a daemon that has itself been held up has seen nothing. */
#define FROZEN_AFTER_CHECKS 30
#define START_WAIT_MS 500
#define STOP_WAIT_MS 2000
#define MAX_REST_NS (10 * SECOND_NS)

/* ---- Starting ---- */

/* Accepted connections inherit the options. Their keep-alives hold their slots in the kernel. */
static int open_listener(__be16 *port)
{
	static const struct {
		int level, name, value;
	} options[] = {{IPPROTO_TCP, TCP_NODELAY, 1},
		       {SOL_SOCKET, SO_KEEPALIVE, 1},
		       {IPPROTO_TCP, TCP_KEEPIDLE, STEERED_IDLE_S / 5},
		       {IPPROTO_TCP, TCP_KEEPINTVL, STEERED_IDLE_S / 30},
		       {IPPROTO_IPV6, IPV6_V6ONLY, 0}};
	const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
	AUTO_CLOSE int fd = socket(AF_INET6, type, 0);
	struct sockaddr_storage address = {0};
	socklen_t length = sizeof(address);

	if (fd < 0) /* the host may have no IPv6 */
		fd = socket(AF_INET, type, 0);
	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int));
	if (fd < 0 || listen(fd, STEERED_SLOTS) ||
	    getsockname(fd, (struct sockaddr *)&address, &length))
		return -1;
	*port = place_from_sockaddr(&address).port;
	return take_fd(&fd);
}

/* A fresh image, so that the relay has none of the daemon's memory or descriptors. */
static int spawn(pid_t *pid, const int fds[static RELAY_FD_END])
{
	char *arguments[] = {RELAY_NAME, NULL};
	posix_spawn_file_actions_t actions;
	int spare[RELAY_FD_END], result;

	posix_spawn_file_actions_init(&actions);
	/* By way of higher numbers, as one of them may have the number that another needs. */
	for (int to = RELAY_FD_DAEMON; to < RELAY_FD_END; to++) {
		spare[to] = fcntl(fds[to], F_DUPFD_CLOEXEC, RELAY_FD_END);
		posix_spawn_file_actions_adddup2(&actions, spare[to], to);
	}
	posix_spawn_file_actions_addclosefrom_np(&actions, RELAY_FD_END);
	result = posix_spawn(pid, "/proc/self/exe", &actions, NULL, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	for (int to = RELAY_FD_DAEMON; to < RELAY_FD_END; to++)
		cleanup_close(&spare[to]);
	return result;
}

static void on_link(evutil_socket_t fd, short what, void *context);

static int launch(struct supervisor *supervisor, struct error *error)
{
	const struct relay_maps *maps = supervisor->maps;
	AUTO_CLOSE int listener = open_listener(&supervisor->port);
	int ends[2], result;

	if (listener < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return error_set(error, -EIO, "its sockets cannot be opened: %m");
	result =
		spawn(&supervisor->pid, (int[RELAY_FD_END]){[RELAY_FD_DAEMON] = ends[1],
							    [RELAY_FD_LISTENER] = listener,
							    [RELAY_FD_PLANS] = supervisor->plans_fd,
							    [RELAY_FD_TABLES] = maps->tables_fd,
							    [RELAY_FD_STEERED] = maps->steered_fd,
							    [RELAY_FD_RELAY] = maps->relay_fd});
	close(ends[1]);
	if (result) {
		close(ends[0]);
		supervisor->pid = 0;
		return error_set(error, -EIO, "it cannot be started: %s", strerror(result));
	}
	supervisor->link = must(event_new(supervisor->agent->base, ends[0], EV_READ | EV_PERSIST,
					  on_link, supervisor));
	event_priority_set(supervisor->link, PRIORITY_URGENT);
	event_add(supervisor->link, NULL);
	return 0;
}

/* One that keeps failing is started less and less often. */
static void note_failure(struct supervisor *supervisor, const char *cause)
{
	uint64_t now_ns = clock_now_ns();
	bool was_steady = now_ns - supervisor->started_ns > MAX_REST_NS;

	supervisor->rest_ns = was_steady ? 0 : MIN(2 * supervisor->rest_ns + CHECK_NS, MAX_REST_NS);
	supervisor->next_start_ns = now_ns + supervisor->rest_ns;
	supervisor->restarts++;
	if (strcmp(supervisor->trouble.text, cause))
		journal_notice(supervisor->agent->journal,
			       "the relay is down, as %s; connections go direct until it is back",
			       cause);
	error_set(&supervisor->trouble, 0, "%s", cause);
}

static void start(struct supervisor *supervisor)
{
	struct error error;

	supervisor->started_ns = clock_now_ns();
	supervisor->silent_checks = 0;
	if (launch(supervisor, &error) < 0)
		note_failure(supervisor, error.text);
}

/* ---- Ending ---- */

static int end_process(pid_t *pid)
{
	int status = 0;

	if (*pid && !kill(*pid, SIGKILL))
		waitpid(*pid, &status, 0);
	*pid = 0;
	return status;
}

static void part(struct supervisor *supervisor)
{
	STORE(supervisor->maps->steering->port, 0);
	supervisor->ready = false;
	event_del(supervisor->link);
	close(event_get_fd(supervisor->link));
	event_free(TAKE(supervisor->link));
}

static void replace(struct supervisor *supervisor, const char *cause)
{
	int status;
	AUTO_FREE char *death = NULL;

	part(supervisor);
	status = end_process(&supervisor->pid);
	death = WIFSIGNALED(status) ? text_printf("it died (%s)", strsignal(WTERMSIG(status)))
				    : text_printf("it exited with status %d", WEXITSTATUS(status));
	note_failure(supervisor, cause ?: death);
}

static void retire(struct supervisor *supervisor)
{
	part(supervisor);
	end_process(&supervisor->retired);
	supervisor->retired = supervisor->pid;
	supervisor->pid = 0;
}

static bool is_retiring(struct supervisor *supervisor)
{
	if (supervisor->retired && waitpid(supervisor->retired, NULL, WNOHANG))
		supervisor->retired = 0;
	return supervisor->retired;
}

/* ---- Watching ---- */

static void on_link(evutil_socket_t fd, short what UNUSED, void *context)
{
	struct supervisor *supervisor = context;
	struct steering *steering = supervisor->maps->steering;
	char said[sizeof(struct error)] = "";

	if (recv(fd, said, sizeof(said) - 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
		return;
	if (strcmp(said, "\n") || supervisor->ready) {
		replace(supervisor, said[0] ? said : NULL);
		return;
	}
	if (supervisor->trouble.text[0])
		journal_notice(supervisor->agent->journal, "the relay is back");
	supervisor->trouble = (struct error){0};
	supervisor->ready = true;
	tables_add_relay_port(supervisor->agent->tables, supervisor->port);
	STORE(steering->unanswered_ns, 0);
	STORE(steering->port, supervisor->port);
}

static void on_check(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct supervisor *supervisor = context;
	uint64_t beat_ns = LOAD(supervisor->maps->relay->beat_ns);

	supervisor->silent_checks =
		beat_ns == supervisor->beat_ns ? supervisor->silent_checks + 1 : 0;
	supervisor->beat_ns = beat_ns;
	if (supervisor->pid && supervisor->silent_checks >= FROZEN_AFTER_CHECKS)
		replace(supervisor, "it froze");
	if (supervisor->wanted && !supervisor->pid && clock_now_ns() >= supervisor->next_start_ns)
		start(supervisor);
	if (is_retiring(supervisor) || supervisor->wanted)
		timer_set(supervisor->check, CHECK_NS);
}

void supervisor_init(struct supervisor *supervisor, struct agent *agent,
		     const struct relay_maps *maps)
{
	*supervisor = (struct supervisor){
		.agent = agent,
		.maps = maps,
		.plans_fd = -1,
		.check = timer_new(agent->base, PRIORITY_NORMAL, on_check, supervisor),
	};
}

void supervisor_want(struct supervisor *supervisor, bool wanted)
{
	struct pollfd link = {.events = POLLIN};

	if (wanted == supervisor->wanted)
		return;
	supervisor->wanted = wanted;
	supervisor->trouble = (struct error){0};
	timer_set(supervisor->check, CHECK_NS);
	if (wanted)
		start(supervisor);
	else if (supervisor->pid)
		retire(supervisor);
	if (!supervisor->pid)
		return;
	link.fd = event_get_fd(supervisor->link);
	if (poll(&link, 1, START_WAIT_MS) > 0)
		on_link(link.fd, EV_READ, supervisor);
}

void supervisor_release(struct supervisor *supervisor)
{
	supervisor_want(supervisor, false);
	for (int ms = 0; ms < STOP_WAIT_MS && is_retiring(supervisor); ms++)
		usleep(1000);
	end_process(&supervisor->retired);
	event_free(supervisor->check);
}
