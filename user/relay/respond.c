/* Gives a caller a whole answer from memory, marked with where it came from. */
#include <inttypes.h>

#include "base/clock.h"
#include "relay/session.h"

static void add_marks(const struct session *session, const struct answer *answer,
		      enum source source, struct bytes *out)
{
	const struct answer *failure = session->exchange.failure;
	uint64_t age_ns = answer->terms.age_ns;

	if (source == FROM_CACHE || source == FROM_STALE)
		age_ns += clock_now_ns() - answer->arrived_ns;
	if (source == FROM_CACHE || source == FROM_STALE || age_ns)
		bytes_printf(out, "\r\nAge: %llu", age_ns / SECOND_NS);

	/* RFC 9211: "hit" says that the request went no further. */
	if (source == FROM_CACHE)
		bytes_add_slice(out, LITERAL("\r\nCache-Status: shunt; hit"));
	else if (source == FROM_STALE && failure && session->exchange.was_sent)
		bytes_printf(out, "\r\nCache-Status: shunt; fwd=stale; fwd-status=%d; detail=stale",
			     failure->status);
	else if (source == FROM_STALE)
		bytes_add_slice(out, LITERAL("\r\nCache-Status: shunt; hit; detail=stale"));
	else if (source == FROM_OTHER_CALL)
		bytes_add_slice(out, LITERAL("\r\nCache-Status: shunt; fwd=miss; collapsed"));
	else if (source == FROM_KEY)
		bytes_add_slice(out, LITERAL("\r\nIdempotent-Replayed: true"));
}

void respond(struct session *session, struct answer *answer, enum source source)
{
	static const enum relay_count counts[] = {
		[FROM_CACHE] = RELAY_CACHED,	  [FROM_STALE] = RELAY_STALE,
		[FROM_FALLBACK] = RELAY_FALLBACK, [FROM_OTHER_CALL] = RELAY_COALESCED,
		[FROM_KEY] = RELAY_REPLAYED,
	};
	const struct message *request = &session->request;
	struct exchange *exchange = &session->exchange;
	struct bytes *out = &session->caller.out;
	bool has_body = request->method != HTTP_HEAD && answer->status != 204;

	if (source != FROM_CALL)
		hub_count(session->circuit, counts[source]);
	/* A caller that is still sending may never finish, as after "Expect: 100-continue". */
	exchange->last |= request->progress != WHOLE || request->fault || !request->keep_alive ||
			  session->hub->draining;
	bytes_add_slice(out, bytes_view(&answer->head));
	add_marks(session, answer, source, out);
	if (has_body)
		bytes_printf(out, "\r\nContent-Length: %zu", answer->body.size);
	if (exchange->last)
		bytes_add_slice(out, LITERAL("\r\nConnection: close"));
	else if (message_is_http_1_0(request))
		bytes_add_slice(out, LITERAL("\r\nConnection: keep-alive"));
	bytes_add_slice(out, LITERAL("\r\n\r\n"));
	if (has_body)
		exchange->giving = answer_ref(answer);

	/* Whatever is left of the request is for nobody. */
	session->server.out.size = session->server.sent = 0;
	exchange->passed_whole = true;
	session_enter(session, FINISHING, 0);
}

void respond_reject(struct session *session, int status, const char *reason)
{
	AUTO_ANSWER struct answer *answer = answer_make(status, reason);

	hub_count(session->circuit, RELAY_REJECTED);
	respond(session, answer, FROM_CALL);
}
