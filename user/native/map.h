/* A BPF map as plain memory, on one CPU. Results are those of the kernel's helpers. */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

#include "portable.h"

struct map_shape {
	enum bpf_map_type type;
	uint32_t key_size;
	uint32_t value_size;
	uint32_t entries;
};

/* All zero until it is opened. */
struct native_map {
	struct map_shape shape;
	uint8_t *values;       /* of an array, or the ring of a queue */
	uint32_t first, count; /* in a queue */
	struct trie *trie;     /* of any other type */
	struct native_map *next_open;
};

void native_map_open(struct native_map *map, struct map_shape shape);
void native_maps_close(void);

void *native_map_lookup(struct native_map *map, const void *key);
/* With no key, it adds to a queue or a ring buffer. */
int native_map_update(struct native_map *map, const void *key, const void *value, uint64_t flags);
int native_map_delete(struct native_map *map, const void *key);
int native_map_pop(struct native_map *map, void *value);

INLINE void *native_array_at(const struct native_map *map, uint32_t index, size_t value_size)
{
	return index < map->shape.entries ? map->values + index * value_size : NULL;
}

INLINE int map_type_is_array(enum bpf_map_type type)
{
	return type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY;
}
