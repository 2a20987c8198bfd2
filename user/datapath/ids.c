/* Hands out the ids of a table: low ones first, and none again while it is still warm. */
#include "datapath/ids.h"

#include <errno.h>

#include "base/memory.h"
#include "portable.h"

/* A packet on another CPU may still be counting on an id that was just freed. */
#define REST_NS SECOND_NS

void ids_init(struct id_pool *pool, uint32_t capacity)
{
	*pool = (struct id_pool){.capacity = capacity,
				 .records = must(calloc(capacity, sizeof(*pool->records)))};
	STAILQ_INIT(&pool->freed);
}

void ids_release(struct id_pool *pool)
{
	free(pool->records);
}

int ids_take(struct id_pool *pool, uint64_t now_ns)
{
	struct freed_id *oldest = STAILQ_FIRST(&pool->freed);
	int rested = oldest && now_ns >= oldest->at_ns + REST_NS;

	if (!rested && pool->limit < pool->capacity)
		return pool->limit++;
	if (!oldest)
		return -ENOSPC;
	STAILQ_REMOVE_HEAD(&pool->freed, link);
	return oldest - pool->records;
}

void ids_give(struct id_pool *pool, uint32_t id, uint64_t now_ns)
{
	pool->records[id].at_ns = now_ns;
	STAILQ_INSERT_TAIL(&pool->freed, &pool->records[id], link);
}

void ids_claim(struct id_pool *pool, uint32_t id)
{
	while (pool->limit < id)
		ids_give(pool, pool->limit++, 0);
	pool->limit = id + 1;
}
