/* Arrays, and allocations that cannot fail. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Wraps an allocation: `must(strdup(text))`. Without memory the process ends, which is safe: the
 * kernel fails open, and the next start adopts what is there. */
static inline void *must(void *allocated)
{
	if (!allocated) {
		fputs("shunt: out of memory\n", stderr);
		abort();
	}
	return allocated;
}

/* Makes room for one more after the first `count` items of an array that only this has grown. */
static inline void *array_grow(void *items, size_t count, size_t item_size)
{
	if (count & (count - 1))
		return items;
	return must(reallocarray(items, count ? 2 * count : 1, item_size));
}
