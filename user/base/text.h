/* Text that people type and read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define TEXT_DIGITS "0123456789"
#define TEXT_ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" TEXT_DIGITS
#define DURATION_TEXT_SIZE 24

/* Whether `text` is not empty and has no characters but `allowed` ones. */
bool text_only(const char *text, const char *allowed);

/* Decimal digits alone, up to `max`. */
bool text_to_number(const char *text, uint32_t max, uint32_t *number);

/* The caller frees the result. */
char *text_printf(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Copies `text`, with all but printable ASCII and UTF-8 letters written as \xNN. */
void text_escape(const char *text, char *escaped, size_t size);

/* A time to two or three digits: "250us", "4.2s", "3h". Returns `text`. */
char *text_duration(uint64_t ns, char text[static DURATION_TEXT_SIZE]);

/* Finds what a misspelt word was meant to be. Set `word`, offer each candidate, read `best`. */
struct suggestion {
	const char *word;
	const char *best; /* NULL if none is near enough */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* Ends an error with the suggestion, or with the remedy `otherwise`. Returns `code`. */
int suggestion_append(const struct suggestion *suggestion, const char *otherwise, int code,
		      struct error *error);
