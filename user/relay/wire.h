/* One connection: what has been read from it, and what is to be written.
 *
 * libevent's bufferevents would cost two changes of the poll set for each message. */
#pragma once

#include <event2/event.h>

#include "relay/bytes.h"

/* How much is read at once. While as much waits to be written, its source is not read. */
#define WIRE_WINDOW (64 << 10)

struct wire {
	struct event *readable, *writable; /* NULL while it is closed */
	int fd;
	struct bytes in, out;
	size_t taken;			/* of `in` */
	size_t sent;			/* of `out` */
	bool keeps_input, keeps_output; /* to start over from their first byte */
	bool ended;			/* nothing more will be read */
	bool broken;			/* and that was by a reset */
	bool mute;			/* nothing more can be written */
	bool blocked;
	size_t written; /* a running total, which its owner may zero */
	short watched;
};

/* `notify` is called with the descriptor when there is something to do. */
void wire_open(struct wire *wire, struct event_base *base, int fd, event_callback_fn notify,
	       void *context);
/* Keeps the output, for the next connection. */
void wire_close(struct wire *wire);
/* Makes closing it a reset. */
void wire_spoil(const struct wire *wire);
void wire_release(struct wire *wire);

/* Gives back the room that a large message took. */
void wire_trim(struct wire *wire);

/* Acts on what `notify` was told. */
void wire_handle(struct wire *wire, short what);
/* Writes what it can of the output, and then of `tail`; returns how much of `tail`. */
size_t wire_flush(struct wire *wire, struct slice tail);
/* Closes this direction alone. */
void wire_finish(struct wire *wire);
/* Asks for `notify` as its state calls for. */
void wire_watch(struct wire *wire);

static inline bool wire_is_open(const struct wire *wire)
{
	return wire->readable;
}

static inline struct slice wire_input(const struct wire *wire)
{
	return (struct slice){wire->in.data ? wire->in.data + wire->taken : NULL,
			      wire->in.size - wire->taken};
}

static inline size_t wire_unsent(const struct wire *wire)
{
	return wire->out.size - wire->sent;
}
