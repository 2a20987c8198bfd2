/* Carries out control requests, and writes their answers. */
#pragma once

#include <event2/buffer.h>

#include "daemon/changes.h"

/* A request on its way to being answered. */
struct command;

enum progress {
	PROGRESS_DONE,	    /* `out` has all of the answer */
	PROGRESS_MORE,	    /* call again once `out` has been sent */
	PROGRESS_WAITING,   /* call again when names have resolved, or patience has run out */
	PROGRESS_FOLLOWING, /* each later event is to be written with command_write_event() */
};

/* What a socket lets its clients do. */
enum access {
	ACCESS_ALL,
	ACCESS_REPORTS,
};

/* `line` need not be valid: the answer will say so. */
struct command *command_new(const char *line, size_t length, uid_t uid, enum access access);
enum progress command_run(struct command *command, struct agent *agent, struct evbuffer *out);
void command_free(struct command *command);

void command_write_event(void *out, const char *event);
void command_write_error(struct evbuffer *out, int code, const char *text);
