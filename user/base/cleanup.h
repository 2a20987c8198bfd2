/* Variables that release what they hold when they go out of scope. */
#pragma once

#include <jansson.h> /* has its own: json_auto_t */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))

#define AUTO_FREE CLEANUP(cleanup_free)
#define AUTO_CLOSE CLEANUP(cleanup_close)
#define AUTO_FCLOSE CLEANUP(cleanup_fclose)

/* Defines name_cleanup(), for CLEANUP() on a `type *` that name() releases. */
#define DEFINE_CLEANUP(name, type) \
	static inline void name##_cleanup(__typeof__(type) **pointer) \
	{ \
		if (*pointer) \
			name(*pointer); \
	}

/* Moves a pointer out of such a variable, so that it outlives the scope. */
#define TAKE(pointer) \
	({ \
		__typeof__(pointer) taken_ = (pointer); \
		(pointer) = NULL; \
		taken_; \
	})

static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void cleanup_free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void cleanup_close(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void cleanup_fclose(FILE **file)
{
	if (*file)
		fclose(*file);
}
