/* Text that people type and read. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEXT_ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define DURATION_TEXT_SIZE 24

/* Whether `text` is not empty and has no characters but `allowed` ones. */
bool text_only(const char *text, const char *allowed);

/* Decimal digits alone, up to `max`. */
bool text_to_number(const char *text, uint32_t max, uint32_t *number);

/* Copies `text`, with each byte that is not printable ASCII as \xNN. */
void text_escape(const char *text, char *escaped, size_t size);

/* A time to three digits or so: "250us", "4.2s", "3h". Returns `text`. */
char *text_duration(uint64_t ns, char text[static DURATION_TEXT_SIZE]);

/* Finds what a misspelt word was meant to be. Set `word`, offer each candidate, read `best`. */
struct suggestion {
	const char *word;
	const char *best; /* NULL if none is near enough */
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);
