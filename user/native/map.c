/* A BPF map as plain memory: an array, a ring, or a trie. */
#include "native/map.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "native/trie.h"

static struct native_map *open_maps;

static bool is_queue(const struct native_map *map)
{
	return map->shape.type == BPF_MAP_TYPE_QUEUE || map->shape.type == BPF_MAP_TYPE_RINGBUF;
}

void native_map_open(struct native_map *map, struct map_shape shape)
{
	*map = (struct native_map){.shape = shape, .next_open = open_maps};
	if (map_type_is_array(shape.type) || is_queue(map))
		map->values = must(calloc(shape.entries, shape.value_size));
	open_maps = map;
}

void native_maps_close(void)
{
	while (open_maps) {
		struct native_map *map = open_maps;

		open_maps = map->next_open;
		free(map->values);
		trie_free(map->trie);
		*map = (struct native_map){0};
	}
}

struct bit_string {
	const uint8_t *bytes;
	uint32_t bits;
};

/* A trie's key starts with its length. Any other is a prefix of full length. */
static struct bit_string bits_of(const struct native_map *map, const void *key)
{
	const uint32_t *length = key;

	if (map->shape.type == BPF_MAP_TYPE_LPM_TRIE)
		return (struct bit_string){(const uint8_t *)(length + 1), *length};
	return (struct bit_string){key, map->shape.key_size * CHAR_BIT};
}

void *native_map_lookup(struct native_map *map, const void *key)
{
	struct bit_string string = bits_of(map, key);

	if (map_type_is_array(map->shape.type))
		return native_array_at(map, *(const uint32_t *)key, map->shape.value_size);
	return trie_match(map->trie, string.bytes, string.bits);
}

static void *queue_place(const struct native_map *map, uint32_t position)
{
	return native_array_at(map, (map->first + position) % map->shape.entries,
			       map->shape.value_size);
}

static void *place_for(struct native_map *map, const void *key)
{
	struct bit_string string;

	if (is_queue(map))
		return map->count < map->shape.entries ? queue_place(map, map->count++) : NULL;
	if (map_type_is_array(map->shape.type))
		return native_map_lookup(map, key);
	string = bits_of(map, key);
	return trie_insert(&map->trie, string.bytes, string.bits, map->shape.value_size);
}

int native_map_update(struct native_map *map, const void *key, const void *value, uint64_t flags)
{
	void *place;

	if (flags == BPF_NOEXIST && native_map_lookup(map, key))
		return -EEXIST;
	place = place_for(map, key);
	if (!place)
		return -E2BIG;
	memcpy(place, value, map->shape.value_size);
	return 0;
}

int native_map_delete(struct native_map *map, const void *key)
{
	struct bit_string string = bits_of(map, key);

	trie_remove(&map->trie, string.bytes, string.bits);
	return 0;
}

int native_map_pop(struct native_map *map, void *value)
{
	if (!map->count)
		return -ENOENT;
	memcpy(value, queue_place(map, 0), map->shape.value_size);
	map->first = (map->first + 1) % map->shape.entries;
	map->count--;
	return 0;
}
