/* The relay's process: sheds its privileges, takes steered connections, and shows that it lives. */
#include "relay/relay.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/unused.h"
#include "relay/session.h"

/* No account has it, in Debian's plan or in systemd's, so no other program can signal the relay. */
#define RELAY_ID 65530
#define STORE_SIZE (64 << 20)
#define ACCEPTS_PER_TURN 64
#define SPARE_DESCRIPTORS 32
#define DRAIN_S 30
#define TERMINATION_S 2

struct process {
	struct hub hub;
	struct event *arrivals, *beat, *daemon, *termination;
	size_t max_sessions;
	uint64_t lease_until_ns;
};

/* ---- Starting ---- */

static void *map(enum relay_fd fd, size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, (int)fd, 0);

	close((int)fd);
	return memory == MAP_FAILED ? NULL : memory;
}

/* Once their descriptors are closed, the read-only mappings cannot be made writable. */
static int map_all(struct hub *hub, struct error *error)
{
	if (!(hub->plans = map(RELAY_FD_PLANS, sizeof(*hub->plans), PROT_READ)) ||
	    !(hub->tables = map(RELAY_FD_TABLES, sizeof(*hub->tables), PROT_READ)) ||
	    !(hub->steered =
		      map(RELAY_FD_STEERED, STEERED_SLOTS * sizeof(*hub->steered), PROT_READ)) ||
	    !(hub->shared = map(RELAY_FD_RELAY, sizeof(*hub->shared), PROT_READ | PROT_WRITE)))
		return error_set(error, -EIO, "it cannot map the daemon's tables: %m");
	return 0;
}

static int drop_privileges(struct error *error)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	if (!geteuid() && (setgroups(0, NULL) || setresgid(RELAY_ID, RELAY_ID, RELAY_ID) ||
			   setresuid(RELAY_ID, RELAY_ID, RELAY_ID)))
		return error_set(
			error, -EPERM,
			"it cannot leave the user root (%m); grant the daemon CAP_SETUID, CAP_SETGID and CAP_KILL");
	/* Not dumpable: its memory holds callers' credentials. */
	if (syscall(SYS_capset, &header, none) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0))
		return error_set(error, -EPERM, "it cannot give up its capabilities: %m");
	return 0;
}

/* ---- Connections ---- */

/* The kernel's record of a connection, or NULL if it was not steered. */
static const struct steered *find_slot(const struct hub *hub, int fd,
				       const struct sockaddr_storage *peer)
{
	struct place from = place_from_sockaddr(peer), to;
	uint32_t id = (uint32_t)ntohs(from.port) - STEERED_FIRST_PORT;
	struct sockaddr_storage own = {0};
	socklen_t length = sizeof(own);
	const struct steered *slot;

	if (id >= STEERED_SLOTS || getsockname(fd, (struct sockaddr *)&own, &length))
		return NULL;
	slot = &hub->steered[id];
	to = place_from_sockaddr(&own);
	return slot->state == STEERED_ANSWERED && slot->relay_port == to.port &&
			       ip_equal(&slot->home, &to.ip) && ip_equal(&slot->server, &from.ip)
		       ? slot
		       : NULL;
}

/* Returns whether there may be more. */
static bool accept_one(struct process *process)
{
	struct sockaddr_storage peer = {0};
	socklen_t length = sizeof(peer);
	AUTO_CLOSE int fd =
		accept4(RELAY_FD_LISTENER, (struct sockaddr *)&peer, &length, SOCK_NONBLOCK);
	const struct steered *slot = fd < 0 ? NULL : find_slot(&process->hub, fd, &peer);

	if (fd < 0) {
		if (errno != EAGAIN && errno != ECONNABORTED)
			event_del(process->arrivals); /* until the next beat */
		return false;
	}
	if (slot)
		session_start(&process->hub, take_fd(&fd), slot);
	return true;
}

static bool is_full(const struct process *process)
{
	return process->hub.session_count >= process->max_sessions;
}

static void take_no_more(struct process *process)
{
	/* The lease may already be the next relay's. */
	SWAP_IF(process->hub.shared->lease_until_ns, process->lease_until_ns, 0);
	event_del(process->arrivals);
}

static void on_arrival(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct process *process = context;

	for (int i = 0; i < ACCEPTS_PER_TURN && !is_full(process) && accept_one(process); i++)
		;
	if (is_full(process))
		take_no_more(process);
}

/* ---- Living and ending ---- */

static void on_beat(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct process *process = context;
	struct hub *hub = &process->hub;
	uint64_t now_ns = clock_now_ns();

	STORE(hub->shared->beat_ns, now_ns);
	if (!is_full(process)) {
		process->lease_until_ns = now_ns + RELAY_LEASE_NS;
		STORE(hub->shared->lease_until_ns, process->lease_until_ns);
		event_add(process->arrivals, NULL);
	}
	store_expire(&hub->answers, now_ns);
	store_expire(&hub->keyed, now_ns);
}

static void drain(struct process *process)
{
	struct hub *hub = &process->hub;
	struct session *session;

	take_no_more(process);
	while (accept_one(process))
		;
	event_del(process->beat);
	close(RELAY_FD_LISTENER);
	hub->draining = true;
	TAILQ_FOREACH(session, &hub->sessions, in_hub)
		session_wake(session);
}

/* The daemon has closed its end, or SIGTERM has come. */
static void on_ending(evutil_socket_t fd UNUSED, short what, void *context)
{
	struct process *process = context;
	struct timeval grace = {.tv_sec = what & EV_SIGNAL ? TERMINATION_S : DRAIN_S};

	if (!process->hub.draining)
		drain(process);
	event_base_loopexit(process->hub.base, process->hub.session_count ? &grace : NULL);
}

static void prepare(struct process *process)
{
	struct event_config *config = must(event_config_new());
	struct hub *hub = &process->hub;
	struct rlimit descriptors;

	/* The coarse clock would make a wait in the queue up to 10 ms too long. */
	event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
	hub->base = must(event_base_new_with_config(config));
	event_config_free(config);
	store_init(&hub->answers, STORE_SIZE);
	store_init(&hub->keyed, STORE_SIZE);
	TAILQ_INIT(&hub->sessions);
	getrlimit(RLIMIT_NOFILE, &descriptors);
	process->max_sessions = (descriptors.rlim_cur - SPARE_DESCRIPTORS) / 2;
	srand48((long)clock_now_ns());

	process->arrivals = must(
		event_new(hub->base, RELAY_FD_LISTENER, EV_READ | EV_PERSIST, on_arrival, process));
	process->beat = must(event_new(hub->base, -1, EV_PERSIST, on_beat, process));
	process->daemon = must(event_new(hub->base, RELAY_FD_DAEMON, EV_READ, on_ending, process));
	event_add(process->beat, &(struct timeval){.tv_usec = RELAY_BEAT_NS / 1000});
	event_add(process->daemon, NULL);
	process->termination = must(evsignal_new(hub->base, SIGTERM, on_ending, process));
	event_add(process->termination, NULL);
	on_beat(-1, 0, process);
}

int relay_run(void)
{
	static struct process process;
	struct error error;
	sigset_t none;

	/* A terminal signals the daemon's whole group, and the daemon stops the relay in turn. */
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_NAME, RELAY_NAME);
	if (map_all(&process.hub, &error) || drop_privileges(&error)) {
		dprintf(RELAY_FD_DAEMON, "%s", error.text);
		return EXIT_FAILURE;
	}
	prepare(&process);
	dprintf(RELAY_FD_DAEMON, "\n");
	/* There is nothing to flush, and a sanitizer's last look needs a dumpable process. */
	_exit(event_base_dispatch(process.hub.base) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
