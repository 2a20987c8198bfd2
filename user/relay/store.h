/* Answers by the request that they are for, in a fixed amount of memory. */
#pragma once

#include <sys/queue.h>

#include "relay/answer.h"

/* It exists while it has an answer or a user. */
struct store_entry {
	struct slice key;
	struct answer *answer;
	uint64_t expires_ns;

	struct session *leader; /* for its users: the one whose call a newcomer may wait for */

	struct store *store;
	struct resource *resource; /* NULL once it is invalidated: then it takes no answer */
	unsigned users;
	size_t cost;
	LIST_ENTRY(store_entry) in_resource;
	TAILQ_ENTRY(store_entry) by_use;
};

struct store {
	size_t used, capacity;
	void *entries, *resources;	  /* trees, which no choice of keys can slow down */
	TAILQ_HEAD(, store_entry) by_use; /* those with answers; the first is the next to go */
};

void store_init(struct store *store, size_t capacity);

/* Finds or makes an entry, without any answer that has expired. The first `resource_size` bytes
 * of the key name what store_invalidate() takes. */
struct store_entry *store_open(struct store *store, struct slice key, size_t resource_size,
			       uint64_t now_ns);
void store_close(struct store_entry *entry);

/* Replaces the answer of an open entry; NULL is none. It may push out the least recently used. */
void store_put(struct store_entry *entry, struct answer *answer, uint64_t expires_ns);
/* Drops a resource's answers, and those that calls under way would bring. */
void store_invalidate(struct store *store, struct slice resource);
/* Drops the least recently used answers, for as long as they have expired. */
void store_expire(struct store *store, uint64_t now_ns);
