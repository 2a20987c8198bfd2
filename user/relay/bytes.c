/* Growing runs of bytes, and views of them. */
#include "relay/bytes.h"

#include <stdarg.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/memory.h"

#define FIRST_ROOM 256
#define KEPT_ROOM 2048

static size_t in_use;

static void resize(struct bytes *bytes, size_t room)
{
	in_use += room - bytes->room;
	bytes->data = must(realloc(bytes->data, room));
	bytes->room = room;
}

void bytes_add(struct bytes *bytes, const void *data, size_t size)
{
	if (!size)
		return;
	if (bytes->size + size > bytes->room)
		resize(bytes, MAX(bytes->size + size, MAX(2 * bytes->room, FIRST_ROOM)));
	memcpy(bytes->data + bytes->size, data, size);
	bytes->size += size;
}

void bytes_printf(struct bytes *bytes, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;
	int size;

	va_start(args, format);
	size = vasprintf(&text, format, args);
	va_end(args);
	bytes_add(bytes, must(size < 0 ? NULL : text), size);
}

void bytes_drop_front(struct bytes *bytes, size_t size)
{
	bytes->size -= size;
	if (size && bytes->size)
		memmove(bytes->data, bytes->data + size, bytes->size);
}

void bytes_clear(struct bytes *bytes)
{
	bytes->size = 0;
	if (bytes->room > KEPT_ROOM)
		bytes_release(bytes);
}

void bytes_fit(struct bytes *bytes)
{
	if (bytes->size)
		resize(bytes, bytes->size);
}

void bytes_release(struct bytes *bytes)
{
	in_use -= bytes->room;
	free(bytes->data);
	*bytes = (struct bytes){0};
}

size_t bytes_in_use(void)
{
	return in_use;
}

bool slice_is_any(struct slice slice, const struct slice *words)
{
	while (words->size && !slice_is(slice, *words))
		words++;
	return words->size;
}

static bool is_blank(char byte)
{
	return byte == ' ' || byte == '\t';
}

struct slice slice_trim(struct slice slice)
{
	while (slice.size && is_blank(slice.at[0]))
		slice = (struct slice){slice.at + 1, slice.size - 1};
	while (slice.size && is_blank(slice.at[slice.size - 1]))
		slice.size--;
	return slice;
}

struct slice slice_split(struct slice *rest, char separator)
{
	const char *end = rest->size ? memchr(rest->at, separator, rest->size) : NULL;
	struct slice part = {rest->at, end ? (size_t)(end - rest->at) : rest->size};

	*rest = end ? (struct slice){end + 1, rest->size - part.size - 1} : (struct slice){0};
	return slice_trim(part);
}

bool slice_to_number(struct slice slice, uint32_t *number)
{
	uint64_t value = 0;

	for (size_t i = 0; i < slice.size; i++) {
		if (slice.at[i] < '0' || slice.at[i] > '9')
			return false;
		value = MIN(value * 10 + (uint64_t)(slice.at[i] - '0'), UINT32_MAX);
	}
	*number = value;
	return slice.size;
}
