/* The daemon's log. */
#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
#include <time.h>

#include "base/text.h"
#include "portable.h"

#define LOG_LINE_SIZE 1024

__attribute__((format(printf, 2, 0))) static void log_line(int priority, const char *format,
							   va_list args)
{
	char raw[LOG_LINE_SIZE], text[LOG_LINE_SIZE], date[sizeof("2000-01-01T00:00:00")];
	const char *label = priority == LOG_WARNING ? "warning: " : "";
	struct timespec now;
	struct tm utc;

	vsnprintf(raw, sizeof(raw), format, args);
	text_escape(raw, text, sizeof(text));
	/* The journal adds the time itself, and reads a priority in front: sd-daemon(3). */
	if (getenv("JOURNAL_STREAM") && getenv("NOTIFY_SOCKET")) {
		fprintf(stderr, "<%d>%s%s\n", priority, label, text);
		return;
	}
	clock_gettime(CLOCK_REALTIME, &now);
	strftime(date, sizeof(date), "%FT%T", gmtime_r(&now.tv_sec, &utc));
	fprintf(stderr, "%s.%03lluZ %s%s\n", date, now.tv_nsec / MS_NS, label, text);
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
