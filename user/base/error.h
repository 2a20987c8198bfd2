/* A failure in words: one line that names the cause and the remedy.
 * Unprintable bytes are escaped, so it may quote any input. */
#pragma once

struct error {
	char text[512];
};

/* Sets the text and returns `code`, a negative errno: `return error_set(error, -EINVAL, ...)`.
 * -EINVAL is the user's mistake (exit status 2); any other code is a failure (1). */
int error_set(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Puts context in front of the text, and returns `code`. */
int error_prefix(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Adds to the end of the text, and returns `code`. */
int error_append(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
