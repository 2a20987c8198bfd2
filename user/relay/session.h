/* A steered connection, the relay's own connection on its behalf, and the request under way.
 *
 * No connection to a server is shared between callers, so a server sees each caller as it would
 * without the relay. A session moves only in its own turn on the loop: others wake it. */
#pragma once

#include "relay/hub.h"
#include "relay/wire.h"

enum phase_of_session {
	AWAITING_REQUEST,
	FOLLOWING, /* another session's call will answer it */
	QUEUEING,
	RESTING, /* before a retry */
	CALLING,
	STREAMING, /* the server's answer is on its way to the caller */
	FINISHING, /* the answer is settled; it, or the request, may still be on its way */
	TUNNELLING,
	CLOSING,
	OVER,
};

/* How an answer came to be given. */
enum source {
	FROM_CALL,
	FROM_CACHE,
	FROM_STALE,
	FROM_FALLBACK,
	FROM_OTHER_CALL,
	FROM_KEY,
};

/* All that concerns one request. It starts as zero. */
struct exchange {
	struct relay_settings settings; /* none while the circuit is bypassed */
	uint64_t digest;		/* of the body so far, if it is `keyed` */
	bool passed_whole; /* all of the request is in the server's output, or dropped */
	bool last;	   /* the connection closes after its answer */

	/* recall.c */
	struct store_entry *entry;
	struct wishes wishes;
	bool keyed;
	bool is_worth_keeping;
	uint64_t led_ns; /* since when others may wait for its call; 0 if they may not */
	struct session_list followers;
	struct session *leader; /* while it is one of those */
	struct answer *handed;	/* by the leader */
	enum source handed_from;
	struct answer *copy; /* of the answer that is streaming */

	/* call.c, queue.c and remedy.c */
	struct place target;
	uint32_t endpoint_id;
	uint32_t retries;
	bool on_standby;
	bool is_queued, has_place, is_unsent;
	bool is_reused; /* this try is on a connection that has carried another */
	bool has_begun; /* this try has written to its connection */
	bool was_sent;	/* some try may have reached a server */
	bool has_head;
	struct answer *failure;

	/* A whole answer whose body is written from where it is. */
	struct answer *giving;
	size_t given;
};

struct session {
	struct hub *hub;
	struct relayed *circuit;
	struct steered slot;
	enum phase_of_session phase;
	struct wire caller, server;
	struct message request, answer;
	struct exchange exchange;

	struct place connected; /* the server's end */
	uint64_t cookie;
	bool server_was_used;
	bool has_served;
	bool must_reset;
	bool is_logged_in; /* see sharing_binds_connection() */

	struct event *timer;
	uint64_t deadline_ns; /* of the phase; 0 if none */
	uint64_t parting_ns;  /* how long a caller that may have gone is waited on; 0 if not */
	uint64_t timer_ns;
	unsigned moves; /* from one phase to another */

	TAILQ_ENTRY(session) in_hub, in_line;
};

/* session.c */
void session_start(struct hub *hub, int fd, const struct steered *slot);
void session_wake(struct session *session);
void session_on_event(evutil_socket_t fd, short what, void *context);
/* `for_ns` is 0 if the phase has no deadline. */
void session_enter(struct session *session, enum phase_of_session phase, uint64_t for_ns);
bool session_is_late(const struct session *session);

static inline struct place session_dialled(const struct session *session)
{
	return (struct place){.ip = session->slot.server,
			      .port = session->slot.server_port,
			      .transport = IPPROTO_TCP};
}

static inline bool session_is_tunnel_request(const struct session *session)
{
	return session->request.upgrade || session->request.method == HTTP_CONNECT;
}

/* respond.c: gives a whole answer, and ends the exchange. */
void respond(struct session *session, struct answer *answer, enum source source);
/* With one of the relay's own, about the request itself. */
void respond_reject(struct session *session, int status, const char *reason);
