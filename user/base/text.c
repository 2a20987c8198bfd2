/* Text that people type and read. */
#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

#include "base/memory.h"

#define MAX_SUGGESTED_LENGTH 64

bool text_only(const char *text, const char *allowed)
{
	return text[0] && !text[strspn(text, allowed)];
}

bool text_to_number(const char *text, uint32_t max, uint32_t *number)
{
	unsigned long long value = strtoull(text, NULL, 10);

	if (!text_only(text, TEXT_DIGITS) || value > max)
		return false;
	*number = (uint32_t)value;
	return true;
}

char *text_printf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return must(text);
}

/* The bytes of the first character, if it is printable ASCII or a letter in UTF-8; or else 0.
 * Other characters are escaped: a no-break space or a curly quote is often the mistake itself. */
static size_t legible_length(const char *text)
{
	static locale_t utf8;
	mbstate_t state = {0};
	wchar_t character;
	locale_t before;
	size_t length;

	if (isascii(*text))
		return *text >= ' ' && *text <= '~';
	if (!utf8)
		utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
	before = uselocale(utf8);
	length = mbrtowc(&character, text, strnlen(text, MB_LEN_MAX), &state);
	if (length > MB_LEN_MAX || !iswalnum(character))
		length = 0;
	uselocale(before);
	return length;
}

void text_escape(const char *text, char *escaped, size_t size)
{
	size_t used = 0;

	while (*text) {
		size_t length = legible_length(text);

		if (used + (length ? length : strlen("\\xNN")) >= size)
			break;
		if (!length)
			used += snprintf(escaped + used, size - used, "\\x%02x", (uint8_t)*text++);
		for (; length; length--)
			escaped[used++] = *text++;
	}
	escaped[used] = '\0';
}

char *text_duration(uint64_t ns, char text[static DURATION_TEXT_SIZE])
{
	static const struct {
		const char *name;
		double ns;
		double below; /* from here on, the next unit reads better */
	} units[] = {
		{"us", 1e3, 999.5},   {"ms", 1e6, 999.5},  {"s", 1e9, 119.5},
		{"min", 60e9, 119.5}, {"h", 3600e9, 47.5}, {"d", 86400e9, 1e9},
	};
	size_t unit = 0;
	double amount;

	while ((double)ns / units[unit].ns >= units[unit].below)
		unit++;
	amount = (double)ns / units[unit].ns;
	snprintf(text, DURATION_TEXT_SIZE, amount < 10 ? "%.2g%s" : "%.0f%s", amount,
		 units[unit].name);
	return text;
}

/* Edits that turn one word into the other, ignoring case. Swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	uint8_t cost[MAX_SUGGESTED_LENGTH + 1][MAX_SUGGESTED_LENGTH + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			size_t best = i + j;

			if (i && j) {
				best = cost[i - 1][j - 1] +
				       (tolower(a[i - 1]) != tolower(b[j - 1]));
				best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1U);
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1U);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[a_length][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t word_length = strlen(suggestion->word), length = strlen(candidate), distance;
	bool abbreviates = word_length >= 3 && !strncmp(candidate, suggestion->word, word_length);

	if (word_length > MAX_SUGGESTED_LENGTH || length > MAX_SUGGESTED_LENGTH)
		return;
	distance = edit_distance(suggestion->word, word_length, candidate, length);
	if (distance > MAX(length / 3, 1) && !abbreviates)
		return;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}

int suggestion_append(const struct suggestion *suggestion, const char *otherwise, int code,
		      struct error *error)
{
	if (suggestion->best)
		return error_append(error, code, "; did you mean \"%s\"?", suggestion->best);
	return error_append(error, code, "; %s", otherwise);
}
