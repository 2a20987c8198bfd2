/* The operations on a map, in the kernel or in this process. */
#include "datapath/map_access.h"

#include <bpf/bpf.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "native/programs.h"

int map_lookup(int fd, const void *key, void *value)
{
	struct native_map *map = native_map_of(fd);
	const void *found;

	if (!map)
		return bpf_map_lookup_elem(fd, key, value);
	found = native_map_lookup(map, key);
	if (!found)
		return -ENOENT;
	memcpy(value, found, map->shape.value_size);
	return 0;
}

int map_update(int fd, const void *key, const void *value)
{
	struct native_map *map = native_map_of(fd);

	return map ? native_map_update(map, key, value, BPF_ANY)
		   : bpf_map_update_elem(fd, key, value, BPF_ANY);
}

int map_delete(int fd, const void *key)
{
	struct native_map *map = native_map_of(fd);

	return map ? native_map_delete(map, key) : bpf_map_delete_elem(fd, key);
}

int map_pop(int fd, void *value)
{
	struct native_map *map = native_map_of(fd);

	return map ? native_map_pop(map, value) : bpf_map_lookup_and_delete_elem(fd, NULL, value);
}

static int read_batch(int fd, uint32_t first, uint32_t count, void *records)
{
	AUTO_FREE uint32_t *keys = must(calloc(count + 1, sizeof(*keys)));
	uint32_t before = first - 1, last, got = count;
	int result =
		bpf_map_lookup_batch(fd, first ? &before : NULL, &last, keys, records, &got, NULL);

	return result < 0 && result != -ENOENT ? result : got == count ? 0 : -ERANGE;
}

int map_read(int fd, uint32_t first, uint32_t count, void *records)
{
	struct native_map *map = native_map_of(fd);

	if (!map)
		return read_batch(fd, first, count, records);
	if (first + count > map->shape.entries)
		return -ERANGE;
	memcpy(records, native_map_lookup(map, &first), (size_t)count * map->shape.value_size);
	return 0;
}
