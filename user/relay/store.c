/* Answers by the request that they are for, in a fixed amount of memory. */
#include "relay/store.h"

#include <search.h>

#include "base/memory.h"

/* What the allocator and the trees add to an entry. */
#define ENTRY_OVERHEAD 192

struct resource {
	struct slice key;
	LIST_HEAD(, store_entry) entries;
};

/* Entries and resources both start with their key. */
static int compare_keys(const void *a, const void *b)
{
	const struct slice *left = a, *right = b;

	if (left->size != right->size)
		return left->size < right->size ? -1 : 1;
	return memcmp(left->at, right->at, left->size);
}

static void *find(void *const *tree, struct slice key)
{
	void *const *found = tfind(&key, tree, compare_keys);

	return found ? *found : NULL;
}

static void *add(void **tree, struct slice key, size_t size)
{
	struct slice *record = must(calloc(1, size + key.size));

	*record = (struct slice){memcpy((char *)record + size, key.at, key.size), key.size};
	must(tsearch(record, tree, compare_keys));
	return record;
}

void store_init(struct store *store, size_t capacity)
{
	*store = (struct store){.capacity = capacity};
	TAILQ_INIT(&store->by_use);
}

static void drop_answer(struct store_entry *entry)
{
	if (!entry->answer)
		return;
	TAILQ_REMOVE(&entry->store->by_use, entry, by_use);
	entry->store->used -= entry->cost;
	answer_unref(TAKE(entry->answer));
}

static void unlist(struct store_entry *entry)
{
	struct resource *resource = TAKE(entry->resource);

	if (!resource)
		return;
	tdelete(entry, &entry->store->entries, compare_keys);
	LIST_REMOVE(entry, in_resource);
	if (LIST_EMPTY(&resource->entries)) {
		tdelete(resource, &entry->store->resources, compare_keys);
		free(resource);
	}
}

static void free_if_unused(struct store_entry *entry)
{
	if (entry->users || entry->answer)
		return;
	unlist(entry);
	free(entry);
}

struct store_entry *store_open(struct store *store, struct slice key, size_t resource_size,
			       uint64_t now_ns)
{
	struct store_entry *entry = find(&store->entries, key);

	if (!entry) {
		struct slice name = {key.at, resource_size};

		entry = add(&store->entries, key, sizeof(*entry));
		entry->store = store;
		entry->resource = find(&store->resources, name)
					  ?: add(&store->resources, name, sizeof(struct resource));
		LIST_INSERT_HEAD(&entry->resource->entries, entry, in_resource);
	} else if (entry->answer && now_ns >= entry->expires_ns) {
		drop_answer(entry);
	} else if (entry->answer) {
		TAILQ_REMOVE(&store->by_use, entry, by_use);
		TAILQ_INSERT_TAIL(&store->by_use, entry, by_use);
	}
	entry->users++;
	return entry;
}

void store_close(struct store_entry *entry)
{
	entry->users--;
	free_if_unused(entry);
}

void store_expire(struct store *store, uint64_t now_ns)
{
	struct store_entry *next = TAILQ_FIRST(&store->by_use);

	while (next && (store->used > store->capacity || now_ns >= next->expires_ns)) {
		struct store_entry *entry = next;

		next = TAILQ_NEXT(entry, by_use);
		drop_answer(entry);
		free_if_unused(entry);
	}
}

void store_put(struct store_entry *entry, struct answer *answer, uint64_t expires_ns)
{
	struct store *store = entry->store;

	drop_answer(entry);
	if (!answer || !entry->resource)
		return;
	bytes_fit(&answer->head);
	bytes_fit(&answer->body);
	entry->answer = answer_ref(answer);
	entry->expires_ns = expires_ns;
	entry->cost = sizeof(*entry) + sizeof(*answer) + ENTRY_OVERHEAD + entry->key.size +
		      entry->resource->key.size + answer->head.size + answer->body.size;
	store->used += entry->cost;
	TAILQ_INSERT_TAIL(&store->by_use, entry, by_use);
	store_expire(store, 0);
}

void store_invalidate(struct store *store, struct slice resource)
{
	struct resource *found = find(&store->resources, resource);
	struct store_entry *next = found ? LIST_FIRST(&found->entries) : NULL;

	while (next) {
		struct store_entry *entry = next;

		next = LIST_NEXT(entry, in_resource);
		drop_answer(entry);
		unlist(entry);
		free_if_unused(entry);
	}
}
