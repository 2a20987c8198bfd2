/* Growing runs of bytes, and views of them. All that the relay holds of messages is in these. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct bytes {
	char *data;
	size_t size, room;
};

struct slice {
	const char *at; /* NULL: there is none */
	size_t size;
};

#define LITERAL(text) ((struct slice){"" text, sizeof(text) - 1})

void bytes_add(struct bytes *bytes, const void *data, size_t size);
void bytes_printf(struct bytes *bytes, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
void bytes_drop_front(struct bytes *bytes, size_t size);
/* Keeps a little room for the next use. */
void bytes_clear(struct bytes *bytes);
/* Gives back the room that is not in use. */
void bytes_fit(struct bytes *bytes);
void bytes_release(struct bytes *bytes);
/* The room of all that exist. */
size_t bytes_in_use(void);

static inline struct slice bytes_view(const struct bytes *bytes)
{
	return (struct slice){bytes->data, bytes->size};
}

static inline void bytes_add_slice(struct bytes *bytes, struct slice slice)
{
	bytes_add(bytes, slice.at, slice.size);
}

/* Whatever the case of letters. */
static inline bool slice_is(struct slice slice, struct slice word)
{
	return slice.at && slice.size == word.size && !strncasecmp(slice.at, word.at, word.size);
}

static inline bool slice_starts(struct slice slice, struct slice word)
{
	return slice.size >= word.size && slice_is((struct slice){slice.at, word.size}, word);
}

/* `words` ends with an empty one. */
bool slice_is_any(struct slice slice, const struct slice *words);
struct slice slice_trim(struct slice slice);
/* Takes what comes before the next `separator` off `rest`, and returns it trimmed. After the last
 * part, `rest` is none. */
struct slice slice_split(struct slice *rest, char separator);
/* Digits alone. Anything above UINT32_MAX is that. */
bool slice_to_number(struct slice slice, uint32_t *number);
