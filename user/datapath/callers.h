/* The lists in shunt_callers. A list never changes: a circuit switches to a new one by its id. */
#pragma once

#include <sys/queue.h>

#include "datapath/tables.h"

struct caller_entry {
	struct prefix prefix;
	uint32_t classes; /* enum caller_class */
};

struct caller_list {
	LIST_ENTRY(caller_list) link;
	uint32_t id;
	bool idle; /* it was out of use at the last pruning too */
	struct caller_entry *entries;
	size_t count;
};

struct callers {
	int fd;
	struct tables *tables;
	LIST_HEAD(, caller_list) lists[MAX_CIRCUITS];
	uint32_t prepared[MAX_CIRCUITS]; /* the id for each circuit's next rules; 0 for no list */
};

/* Merges a circuit's four lists into sorted entries, which the caller frees. */
struct caller_entry *callers_merge(const struct settings *settings, size_t *count);

/* Takes charge of whatever lists the map already has. */
void callers_open(struct callers *callers, int fd, struct tables *tables);
void callers_close(struct callers *callers);

int callers_prepare(struct callers *callers, uint32_t circuit, const struct settings *settings,
		    struct error *error);
/* Deletes the lists that no rules have used since the last call. */
void callers_prune(struct callers *callers);
