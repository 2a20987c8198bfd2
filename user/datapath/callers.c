/* The lists in shunt_callers. A list never changes: a circuit switches to a new one by its id. */
#include "datapath/callers.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "datapath/map_access.h"

/* ---- Merging ---- */

static size_t append(struct caller_entry *entries, size_t count, const struct prefix_list *list,
		     enum caller_class class)
{
	for (size_t i = 0; i < list->count; i++)
		entries[count++] = (struct caller_entry){list->items[i], class};
	return count;
}

/* The kernel finds only the longest match, so each entry takes the classes of those around it. */
struct caller_entry *callers_merge(const struct settings *settings, size_t *count)
{
	size_t given = settings->callers.count + settings->exempt.count + settings->proxies.count +
		       settings->prefer.count;
	struct caller_entry *entries = must(calloc(given + 1, sizeof(*entries)));
	struct caller_entry *around[IP_BITS + 1];
	size_t depth = 0, kept = 0;

	given = append(entries, 0, &settings->callers, CALLER_LISTED);
	given = append(entries, given, &settings->exempt, CALLER_EXEMPT);
	given = append(entries, given, &settings->proxies, CALLER_PROXY);
	given = append(entries, given, &settings->prefer, CALLER_PREFERRED);
	qsort(entries, given, sizeof(*entries), prefix_compare);

	for (size_t i = 0; i < given; i++) {
		struct caller_entry entry = entries[i];

		while (depth && !prefix_contains(&around[depth - 1]->prefix, &entry.prefix.ip))
			depth--;
		if (depth && around[depth - 1]->prefix.bits == entry.prefix.bits) {
			around[depth - 1]->classes |= entry.classes;
			continue;
		}
		entry.classes |= depth ? around[depth - 1]->classes : 0;
		entries[kept] = entry;
		around[depth++] = &entries[kept++];
	}
	*count = kept;
	return entries;
}

/* ---- The map ---- */

static struct caller_key key_of(const struct caller_list *list, size_t position)
{
	const struct prefix *prefix = &list->entries[position].prefix;

	return (struct caller_key){TRIE_KEY_BITS + prefix->bits, list->id, prefix->ip};
}

static void free_list(struct caller_list *list)
{
	LIST_REMOVE(list, link);
	free(list->entries);
	free(list);
}

static void delete_list(const struct callers *callers, struct caller_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		struct caller_key key = key_of(list, i);

		map_delete(callers->fd, &key);
	}
	free_list(list);
}

static bool is_in_force(const struct callers *callers, uint32_t circuit, uint32_t id)
{
	const struct rules *rules = &callers->tables->circuits[circuit].rules;

	return rules->serial && rules->caller_list == id;
}

/* A packet may have read a list's id just before the switch, so a list gets one call's grace. */
void callers_prune(struct callers *callers)
{
	for (uint32_t circuit = 0; circuit < MAX_CIRCUITS; circuit++) {
		struct caller_list *list = LIST_FIRST(&callers->lists[circuit]), *next;

		for (; list; list = next) {
			bool in_force = is_in_force(callers, circuit, list->id);

			next = LIST_NEXT(list, link);
			if (list->idle && !in_force)
				delete_list(callers, list);
			else
				list->idle = !in_force;
		}
	}
}

/* When changes come faster than pruning. What the change under way has prepared stays. */
static void make_room(struct callers *callers)
{
	for (uint32_t circuit = 0; circuit < MAX_CIRCUITS; circuit++) {
		struct caller_list *list = LIST_FIRST(&callers->lists[circuit]), *next;

		for (; list; list = next) {
			next = LIST_NEXT(list, link);
			if (!is_in_force(callers, circuit, list->id) &&
			    list->id != callers->prepared[circuit])
				delete_list(callers, list);
		}
	}
}

static int store_list(struct callers *callers, const struct caller_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		struct caller_key key = key_of(list, i);
		const uint32_t *classes = &list->entries[i].classes;
		int result = map_update(callers->fd, &key, classes);

		if (result == -ENOSPC) {
			make_room(callers);
			result = map_update(callers->fd, &key, classes);
		}
		if (result < 0)
			return result;
	}
	return 0;
}

static struct caller_list *new_list(struct callers *callers, uint32_t circuit, uint32_t id)
{
	struct caller_list *list = must(calloc(1, sizeof(*list)));

	list->id = id;
	LIST_INSERT_HEAD(&callers->lists[circuit], list, link);
	return list;
}

static bool has_entries(const struct caller_list *list, const struct caller_entry *entries,
			size_t count)
{
	if (list->count != count)
		return false;
	for (size_t i = 0; i < count; i++)
		if (prefix_compare(&list->entries[i].prefix, &entries[i].prefix) ||
		    list->entries[i].classes != entries[i].classes)
			return false;
	return true;
}

int callers_prepare(struct callers *callers, uint32_t circuit, const struct settings *settings,
		    struct error *error)
{
	size_t count;
	AUTO_FREE struct caller_entry *entries = callers_merge(settings, &count);
	struct caller_list *list;
	int result;

	callers->prepared[circuit] = 0;
	if (!count)
		return 0;
	LIST_FOREACH(list, &callers->lists[circuit], link) {
		if (has_entries(list, entries, count)) {
			callers->prepared[circuit] = list->id;
			list->idle = false;
			return 0;
		}
	}
	list = new_list(callers, circuit, tables_next_serial(callers->tables));
	list->entries = TAKE(entries);
	list->count = count;
	callers->prepared[circuit] = list->id;
	result = store_list(callers, list);
	if (!result)
		return 0;
	delete_list(callers, list);
	return error_set(
		error, -ENOSPC,
		"the kernel has no room for the callers' prefixes (%s); shorten the lists, or raise the memory limit",
		strerror(-result));
}

/* ---- Adopting ---- */

/* A list that no circuit uses is filed under the first, where pruning finds it. */
static uint32_t circuit_using(const struct callers *callers, uint32_t id)
{
	for (uint32_t circuit = 0; circuit < tables_circuit_limit(callers->tables); circuit++)
		if (is_in_force(callers, circuit, id))
			return circuit;
	return 0;
}

void callers_open(struct callers *callers, int fd, struct tables *tables)
{
	struct caller_list *list = NULL;
	struct caller_key key;

	callers->fd = fd;
	callers->tables = tables;
	if (fd < 0) /* a native map is always new */
		return;
	/* Keys begin with the list's id, so the trie yields one list after another. */
	for (const void *last = NULL; !bpf_map_get_next_key(fd, last, &key); last = &key) {
		struct caller_entry entry = {.prefix = {key.ip, key.bits - TRIE_KEY_BITS}};

		map_lookup(fd, &key, &entry.classes);
		if (!list || list->id != key.list)
			list = new_list(callers, circuit_using(callers, key.list), key.list);
		list->entries = array_grow(list->entries, list->count, sizeof(entry));
		list->entries[list->count++] = entry;
	}
	for (uint32_t circuit = 0; circuit < MAX_CIRCUITS; circuit++)
		LIST_FOREACH(list, &callers->lists[circuit], link)
			qsort(list->entries, list->count, sizeof(*list->entries), prefix_compare);
}

void callers_close(struct callers *callers)
{
	for (uint32_t circuit = 0; circuit < MAX_CIRCUITS; circuit++)
		while (!LIST_EMPTY(&callers->lists[circuit]))
			free_list(LIST_FIRST(&callers->lists[circuit]));
}
