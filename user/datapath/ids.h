/* Hands out the ids of a table: low ones first, and none again while it is still warm. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

struct freed_id {
	STAILQ_ENTRY(freed_id) link;
	uint64_t at_ns;
};

struct id_pool {
	uint32_t capacity;
	uint32_t limit;		  /* ids from here on have never been given out */
	struct freed_id *records; /* by id */
	STAILQ_HEAD(, freed_id) freed;
};

void ids_init(struct id_pool *pool, uint32_t capacity);
void ids_release(struct id_pool *pool);

/* Returns an id, or -ENOSPC. */
int ids_take(struct id_pool *pool, uint64_t now_ns);
void ids_give(struct id_pool *pool, uint32_t id, uint64_t now_ns);
/* Marks an id as taken, and the unmarked ones below it as free. Call it in rising order. */
void ids_claim(struct id_pool *pool, uint32_t id);
