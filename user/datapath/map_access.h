/* The operations on a map, whether MAP_FD() gave a descriptor or the handle of a native one.
 * Each returns 0 or a negative errno. */
#pragma once

#include <stdint.h>

int map_lookup(int fd, const void *key, void *value);
/* With no key, it adds to a queue. */
int map_update(int fd, const void *key, const void *value);
int map_delete(int fd, const void *key);
int map_pop(int fd, void *value);
/* Reads `count` records of an array. */
int map_read(int fd, uint32_t first, uint32_t count, void *records);
