/* Makes HTTP calls one after another, each on a new connection.
 *
 * Prints a line for each: the microseconds from connect() until the caller knew the result, and
 * the status, or refused, reset or closed. */
#include <errno.h>
#include <unistd.h>

#include "helper.h"

#define ANSWER_SIZE 4096

static const char REQUEST[] = "GET / HTTP/1.1\r\nHost: lab\r\n\r\n";

static const char *call(int fd, const struct addrinfo *to, char answer[ANSWER_SIZE])
{
	const size_t status_at = strlen("HTTP/1.1 ");
	ssize_t length = -1;

	if (!connect(fd, to->ai_addr, to->ai_addrlen) &&
	    send(fd, REQUEST, strlen(REQUEST), MSG_NOSIGNAL) > 0)
		length = read(fd, answer, ANSWER_SIZE);
	if (length < 0 && errno != ECONNREFUSED && errno != ECONNRESET && errno != EPIPE)
		err(1, "cannot call");
	if (length < 0)
		return errno == ECONNREFUSED ? "refused" : "reset";
	answer[status_at + 3] = '\0';
	return (size_t)length >= status_at + 3 ? answer + status_at : "closed";
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: knock IP PORT CALLS");

	const struct addrinfo *to = address_argument(argv[1], argv[2]);
	const struct linger abort = {.l_onoff = 1}; /* leaves no TIME_WAIT to use up the ports */
	const struct timeval patience = {.tv_sec = 3};
	char answer[ANSWER_SIZE];

	for (int left = number_argument(argv[3], 1, 1e6); left; left--) {
		int fd = socket(to->ai_family, SOCK_STREAM, 0);

		if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort, sizeof(abort)) ||
		    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) ||
		    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)))
			err(1, "cannot open a socket");

		double start_s = now_s();
		const char *outcome = call(fd, to, answer);

		printf("%f %s\n", (now_s() - start_s) * 1e6, outcome);
		close(fd);
	}
	return 0;
}
