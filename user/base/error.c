/* A failure in words. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define SHORTEST_CUT 40 /* of a quotation, by "%.40s" */

/* A URL that was typed in the wrong place gets quoted, and may hold a password. That ends at the
 * last '@', or with the quotation if this was cut short. */
static void hide_password(char *text)
{
	char *quoted = strchr(text, '"');
	char *login = quoted ? strstr(quoted, "://") : NULL;
	const char *end;

	if (!login)
		return;
	login += strlen("://");
	end = strrchr(login, '@');
	if (!end && strcspn(quoted + 1, "\"") >= SHORTEST_CUT)
		end = strchr(login, '"');
	if (end && end > login) {
		*login = '*';
		memmove(login + 1, end, strlen(end) + 1);
	}
}

__attribute__((format(printf, 3, 0))) static void write_at(struct error *error, size_t offset,
							   const char *format, va_list args)
{
	char raw[sizeof(error->text)];

	vsnprintf(raw, sizeof(raw), format, args);
	hide_password(raw);
	text_escape(raw, error->text + offset, sizeof(error->text) - offset);
}

int error_set(struct error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_at(error, 0, format, args);
	va_end(args);
	return code;
}

int error_prefix(struct error *error, int code, const char *format, ...)
{
	struct error cause = *error;
	va_list args;

	va_start(args, format);
	write_at(error, 0, format, args);
	va_end(args);
	return error_append(error, code, "%s", cause.text);
}

int error_append(struct error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	write_at(error, strlen(error->text), format, args);
	va_end(args);
	return code;
}
