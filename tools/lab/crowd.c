/* Open-loop HTTP load: calls arrive at random at a mean rate, whether or not others have ended.
 *
 * Each call has its own connection and prints one line: when it was due (CLOCK_MONOTONIC), how
 * long it took from then, and its status or the way it failed. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

static const char REQUEST[] = "GET / HTTP/1.1\r\nHost: lab\r\n\r\n";

static struct event_base *loop;
static const struct addrinfo *from, *to;
static double rate, patience_s, next_due_s, end_s;

struct call {
	int fd;
	double due_s;
};

static void finish(struct call *call, const char *outcome)
{
	printf("%f %f %s\n", call->due_s, now_s() - call->due_s, outcome);
	close(call->fd);
	free(call);
}

static void fail(struct call *call)
{
	if (errno != ECONNREFUSED && errno != ECONNRESET && errno != EPIPE)
		err(1, "cannot call");
	finish(call, errno == ECONNREFUSED ? "refused" : "reset");
}

static void on_answer(int fd, short what, void *call)
{
	/* A reset leaves no TIME_WAIT behind, so long runs do not use up the ports. */
	const struct linger abort = {.l_onoff = 1};
	const size_t status_at = strlen("HTTP/1.1 ");
	char answer[4096] = "";

	if (!(what & EV_READ)) {
		finish(call, "silence");
	} else if (read(fd, answer, sizeof(answer)) < 0) {
		fail(call);
	} else {
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort, sizeof(abort));
		answer[status_at + 3] = '\0';
		finish(call, answer[status_at] ? answer + status_at : "closed");
	}
}

static void on_connected(int fd, short what, void *context)
{
	struct call *call = context;

	if (!(what & EV_WRITE))
		finish(call, "silence");
	else if (write(fd, REQUEST, strlen(REQUEST)) < 0)
		fail(call);
	else
		loop_once(loop, fd, EV_READ, call->due_s + patience_s, on_answer, call);
}

static void start_call(double due_s)
{
	struct call *call = malloc(sizeof(*call));
	int fd = socket(to->ai_family, SOCK_STREAM | SOCK_NONBLOCK, 0), yes = 1;

	if (!call || fd < 0 || setsockopt(fd, SOL_IP, IP_BIND_ADDRESS_NO_PORT, &yes, sizeof(yes)) ||
	    bind(fd, from->ai_addr, from->ai_addrlen))
		err(1, "cannot open a socket");
	*call = (struct call){fd, due_s};
	if (connect(fd, to->ai_addr, to->ai_addrlen) && errno != EINPROGRESS)
		fail(call);
	else
		loop_once(loop, fd, EV_WRITE, due_s + patience_s, on_connected, call);
}

static void on_due(int fd __attribute__((unused)), short what __attribute__((unused)),
		   void *context)
{
	double due_by_s = fmin(now_s(), end_s);

	while (next_due_s < due_by_s) {
		start_call(next_due_s);
		next_due_s -= log(1 - drand48()) / rate;
	}
	if (next_due_s < end_s)
		loop_once(loop, -1, EV_TIMEOUT, next_due_s, on_due, context);
}

int main(int argc, char **argv)
{
	if (argc != 7)
		errx(2, "usage: crowd FROM TO PORT CALLS_PER_SECOND SECONDS PATIENCE_SECONDS");
	from = address_argument(argv[1], "0");
	to = address_argument(argv[2], argv[3]);
	rate = number_argument(argv[4], 1, 1e5);
	patience_s = number_argument(argv[6], 0, 60);
	loop = loop_new();
	srand48((long)rate); /* the same arrivals in every run */
	next_due_s = now_s();
	end_s = next_due_s + number_argument(argv[5], 0, 300);

	on_due(-1, 0, NULL);
	return event_base_dispatch(loop) < 0;
}
