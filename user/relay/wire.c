/* One connection: what has been read from it, and what is to be written. */
#include "relay/wire.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

void wire_open(struct wire *wire, struct event_base *base, int fd, event_callback_fn notify,
	       void *context)
{
	wire->fd = fd;
	wire->readable = must(event_new(base, fd, EV_READ | EV_PERSIST, notify, context));
	wire->writable = must(event_new(base, fd, EV_WRITE | EV_PERSIST, notify, context));
}

void wire_close(struct wire *wire)
{
	if (!wire_is_open(wire))
		return;
	event_free(wire->readable);
	event_free(wire->writable);
	close(wire->fd);
	bytes_release(&wire->in);
	*wire = (struct wire){.out = wire->out, .keeps_output = wire->keeps_output};
}

void wire_spoil(const struct wire *wire)
{
	const struct linger none = {.l_onoff = 1};

	if (wire_is_open(wire))
		setsockopt(wire->fd, SOL_SOCKET, SO_LINGER, &none, sizeof(none));
}

void wire_release(struct wire *wire)
{
	wire_close(wire);
	bytes_release(&wire->out);
}

void wire_trim(struct wire *wire)
{
	if (!wire->out.size)
		bytes_clear(&wire->out);
	if (wire->taken == wire->in.size) {
		bytes_clear(&wire->in);
		wire->taken = 0;
	}
}

static void fill(struct wire *wire)
{
	static char arrived[WIRE_WINDOW];
	ssize_t size = recv(wire->fd, arrived, sizeof(arrived), 0);

	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return;
	if (size <= 0) {
		wire->ended = true;
		wire->broken |= size < 0;
		return;
	}
	if (!wire->keeps_input) {
		bytes_drop_front(&wire->in, wire->taken);
		wire->taken = 0;
	}
	bytes_add(&wire->in, arrived, size);
}

void wire_handle(struct wire *wire, short what)
{
	if (what & EV_READ)
		fill(wire);
	if (what & EV_WRITE)
		wire->blocked = false;
}

size_t wire_flush(struct wire *wire, struct slice tail)
{
	size_t unsent = wire_unsent(wire), done;
	struct iovec parts[] = {{unsent ? wire->out.data + wire->sent : NULL, unsent},
				{(void *)tail.at, tail.size}};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
	ssize_t size;

	if (wire->blocked || wire->mute || !(unsent + tail.size))
		return 0;
	size = tail.size ? sendmsg(wire->fd, &message, MSG_NOSIGNAL)
			 : send(wire->fd, parts[0].iov_base, unsent, MSG_NOSIGNAL);
	if (size < 0 && errno != EAGAIN && errno != EINTR) {
		/* What it sent before it went can still be read. */
		wire->mute = wire->broken = true;
		return 0;
	}
	done = size < 0 ? 0 : (size_t)size;
	wire->blocked = done < unsent + tail.size;
	wire->written += done;
	wire->sent += done < unsent ? done : unsent;
	if (!wire->keeps_output && wire->sent >= wire_unsent(wire)) {
		bytes_drop_front(&wire->out, wire->sent);
		wire->sent = 0;
	}
	return done < unsent ? 0 : done - unsent;
}

void wire_finish(struct wire *wire)
{
	if (!wire->mute)
		shutdown(wire->fd, SHUT_WR);
	wire->mute = true;
}

static void watch(struct wire *wire, struct event *event, short what, bool wanted)
{
	if (wanted == !!(wire->watched & what))
		return;
	wire->watched ^= what;
	if (wanted)
		event_add(event, NULL);
	else
		event_del(event);
}

void wire_watch(struct wire *wire)
{
	if (!wire_is_open(wire))
		return;
	watch(wire, wire->readable, EV_READ, !wire->ended && wire_input(wire).size < WIRE_WINDOW);
	watch(wire, wire->writable, EV_WRITE, wire->blocked && !wire->mute);
}
