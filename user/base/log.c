/* The daemon's log. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>

#include "base/clock.h"
#include "base/text.h"

#define LOG_LINE_SIZE 1024

__attribute__((format(printf, 2, 0))) static void log_line(int priority, const char *format,
							   va_list args)
{
	char raw[LOG_LINE_SIZE], text[LOG_LINE_SIZE], date[CLOCK_TEXT_SIZE];
	const char *label = priority == LOG_WARNING ? "warning: " : "";

	vsnprintf(raw, sizeof(raw), format, args);
	text_escape(raw, text, sizeof(text));
	/* The journal adds the time itself, and reads a priority in front: sd-daemon(3). */
	if (getenv("JOURNAL_STREAM") && getenv("NOTIFY_SOCKET")) {
		fprintf(stderr, "<%d>%s%s\n", priority, label, text);
		return;
	}
	fprintf(stderr, "%s %s%s\n", clock_format(clock_wall_ns(), date), label, text);
}

void log_info(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line(LOG_INFO, format, args);
	va_end(args);
}

void log_warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_line(LOG_WARNING, format, args);
	va_end(args);
}
