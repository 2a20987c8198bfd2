/* Keeps the addresses of the targets' names: from the hosts file or else DNS, without blocking,
 * again when their time to live is up, and as they last were while look-ups fail. */
#pragma once

#include <event2/event.h>

#include "config/config.h"
#include "daemon/journal.h"

/* How long a start or a command waits for first answers before it goes ahead without them. */
#define RESOLVE_PATIENCE_NS (2 * SECOND_NS)

struct resolver;

struct resolution {
	union ip *addresses; /* sorted and distinct */
	size_t count;
	const char *problem; /* why the last look-up gave none; NULL if it gave some */
};

struct resolver_hooks {
	void *context;
	void (*changed)(void *context); /* a name in use has other addresses */
	void (*settled)(void *context); /* every name's first look-up has ended */
};

struct resolver *resolver_new(struct event_base *base, struct journal *journal,
			      struct resolver_hooks hooks);
void resolver_free(struct resolver *resolver);

/* These start to look up new names, and return whether all have had an answer. */
bool resolver_prepare(struct resolver *resolver, const struct circuit_config *circuit);
bool resolver_prepare_all(struct resolver *resolver, const struct config *config);
/* For a start: runs the loop until all have, or patience runs out. */
void resolver_wait(struct resolver *resolver);
/* Gives a name the addresses, an array of text, that it had before a crash. */
void resolver_restore(struct resolver *resolver, const char *host, const json_t *addresses);

/* Names are soon forgotten unless they have been used since the last resolver_unuse_all(). */
void resolver_unuse_all(struct resolver *resolver);
const struct resolution *resolver_use(struct resolver *resolver, const char *host);

/* For a name that is no target's. It is kept for as long as this is called every second or two. */
const struct resolution *resolver_peek(struct resolver *resolver, const char *host);

void resolver_each(const struct resolver *resolver,
		   void (*visit)(void *context, const char *host, const struct resolution *),
		   void *context);
