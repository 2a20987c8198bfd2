/* Reads the fields of the daemon's results. */
#include "cli/fields.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "portable.h"

#define LINE_SIZE 2048

const char *field_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

long long field_count(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

long long field_refused(const json_t *object)
{
	json_t *refused = json_object_get(object, "refused"), *count;
	long long total = json_integer_value(refused);
	const char *reason;

	json_object_foreach(refused, reason, count)
		total += json_integer_value(count);
	return total;
}

const char *field_duration(const json_t *object, const char *key,
			   char text[static DURATION_TEXT_SIZE])
{
	const json_t *ms = json_object_get(object, key);

	if (!json_is_number(ms))
		return "-";
	return text_duration((uint64_t)(json_number_value(ms) * MS_NS), text);
}

enum tone state_tone(const char *state)
{
	if (!strcmp(state, "closed"))
		return TONE_GOOD;
	if (!strcmp(state, "open"))
		return TONE_BAD;
	return strstr(state, "forced") ? TONE_MANUAL : TONE_DOUBTFUL;
}

void print_line(const char *format, ...)
{
	char raw[LINE_SIZE], text[LINE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	text_escape(raw, text, sizeof(text));
	puts(text);
}

bool colour_allowed(void)
{
	const char *no_color = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return !(no_color && *no_color) && !(terminal && !strcmp(terminal, "dumb"));
}
