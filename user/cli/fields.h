/* Reads the fields of the daemon's results, which docs/monitoring.md describes. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/text.h"

enum tone {
	TONE_GOOD,
	TONE_DOUBTFUL,
	TONE_BAD,
	TONE_MANUAL, /* an operator has taken over */
};

/* "" or 0 for a field that is absent or null. */
const char *field_text(const json_t *object, const char *key);
long long field_count(const json_t *object, const char *key);

/* Of a circuit, over all reasons; or of an endpoint. */
long long field_refused(const json_t *object);
/* A field in milliseconds, as "4.2s"; "-" if it is null. */
const char *field_duration(const json_t *object, const char *key,
			   char text[static DURATION_TEXT_SIZE]);

enum tone state_tone(const char *state);
/* False under NO_COLOR (no-color.org), and on a dumb terminal. */
bool colour_allowed(void);

/* Prints a line with unprintable bytes escaped. */
void print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
