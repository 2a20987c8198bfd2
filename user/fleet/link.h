/* One connection to Redis on the event loop: commands out, replies in, and a deadline for each. */
#pragma once

#include <event2/event.h>
#include <hiredis.h>
#include <stdint.h>
#include <sys/socket.h>

#include "portable.h"

#define LINK_TIMEOUT_NS SECOND_NS

struct link;

/* May close the link. An error reply comes here too. */
typedef void link_reader(void *context, const redisReply *reply);

struct link_hooks {
	void *context;
	link_reader *pushed; /* for what no command asked for; NULL if that is an error */
	void (*broken)(void *context, const char *why); /* must close the link */
};

/* Hooks are called only from the loop. NULL, with errno set, if connecting fails at once. */
struct link *link_open(struct event_base *base, const struct sockaddr *address, socklen_t length,
		       struct link_hooks hooks);
/* For just before link_close(): hands the kernel what is unsent, if it takes it at once. */
void link_flush(struct link *link);
void link_close(struct link *link);

/* `format` is hiredis's: each %s is all or part of one argument. */
void link_send(struct link *link, link_reader *read, const char *format, ...);

/* Sets a timer of the loop. */
void link_arm(struct event *timer, uint64_t after_ns);
