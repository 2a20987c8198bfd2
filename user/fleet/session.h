/* Keeps a way to the fleet's server open: connects, logs in, loads the script, listens for
 * wake-ups, and starts again after any trouble. */
#pragma once

#include <event2/event.h>
#include <jansson.h>

#include "base/error.h"
#include "core/settings.h"

struct session;

struct session_hooks {
	void *context;
	/* A name's addresses as now known. With none, `*problem` says why, or is NULL while the
	 * first look-up is under way. */
	const union ip *(*resolve)(void *context, const char *host, size_t *count,
				   const char **problem);
	void (*ready)(void *context);
	void (*woken)(void *context);
	/* The script's answers, in the order of the calls. A negative result ends the connection.
	 */
	int (*answered)(void *context, const char *text, size_t length, struct error *error);
	/* An attempt or a connection has ended, and its calls will not be answered. */
	void (*lost)(void *context, const char *why);
};

/* `settings` must outlive it. Hooks are called only from the loop. */
struct session *session_new(struct event_base *base, const struct fleet_settings *settings,
			    const char *member_id, struct session_hooks hooks);
/* `farewell` is a last request, sent if that takes no waiting. */
void session_free(struct session *session, const json_t *farewell);

bool session_is_ready(const struct session *session);
/* Runs the script. The session must be ready. */
void session_call(struct session *session, const json_t *request);

/* The caller frees `*password`, which is NULL if none is set. */
int session_read_password(const struct fleet_settings *settings, char **password,
			  struct error *error);
