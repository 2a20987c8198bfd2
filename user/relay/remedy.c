/* What follows a try that has failed. */
#include "relay/remedy.h"

#include "base/clock.h"
#include "relay/call.h"
#include "relay/recall.h"

bool remedy_is_set(const struct session *session)
{
	const struct relay_settings *settings = &session->exchange.settings;

	return settings->retries || settings->stale_ns || settings->fallback.transport ||
	       settings->has_file;
}

/* RFC 9110, 9.2.2. */
static bool is_idempotent(const struct message *request)
{
	return message_is_safe(request) || request->method == HTTP_PUT ||
	       request->method == HTTP_DELETE;
}

bool remedy_may_resend(const struct session *session)
{
	const struct message *request = &session->request;

	return session->server.keeps_output &&
	       (!session->exchange.was_sent || is_idempotent(request) ||
		message_get(request, LITERAL("idempotency-key")).size);
}

static bool is_wanted(const struct session *session)
{
	return !session->caller.ended || recall_is_awaited(session);
}

static void conclude(struct session *session, struct answer *answer, enum source source)
{
	recall_settle(session, answer, source);
	respond(session, answer, source);
}

static void fall_back(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct answer *stale = recall_stale(session), *file = session->circuit->file;
	llhttp_method_t method = session->request.method;

	if (stale) {
		conclude(session, stale, FROM_STALE);
	} else if (exchange->settings.fallback.transport && !exchange->on_standby &&
		   remedy_may_resend(session) && is_wanted(session)) {
		exchange->on_standby = true;
		exchange->target = exchange->settings.fallback;
		call_try(session);
	} else if (exchange->settings.has_file && file && !session_is_tunnel_request(session) &&
		   (method == HTTP_GET || method == HTTP_HEAD)) {
		/* To any other method, a 200 would say that something had been done. */
		conclude(session, file, FROM_FALLBACK);
	} else {
		conclude(session, exchange->failure, FROM_CALL);
	}
}

static bool may_retry(const struct session *session)
{
	const struct exchange *exchange = &session->exchange;

	return exchange->retries < exchange->settings.retries && !exchange->on_standby &&
	       remedy_may_resend(session) && is_wanted(session);
}

static bool move_to_other_endpoint(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	int id = hub_other_endpoint(session->circuit, exchange->endpoint_id);

	if (id < 0)
		return false;
	exchange->endpoint_id = id;
	exchange->target = session->hub->tables->endpoints[id].place;
	return true;
}

static bool is_closed(const struct session *session)
{
	return hub_breaker(session->circuit, session->exchange.endpoint_id) == STATE_CLOSED;
}

static void retry(struct session *session)
{
	session->exchange.retries++;
	hub_count(session->circuit, RELAY_RETRIED);
	call_try(session);
}

static bool is_in_budget(struct session *session)
{
	const struct relay_settings *settings = &session->exchange.settings;

	if (budget_take(&session->circuit->budget, settings->retry_budget, settings->retries,
			clock_now_ns()))
		return true;
	hub_count(session->circuit, RELAY_OVER_BUDGET);
	return false;
}

/* What a server has said tells the caller more than what became of a later try. */
static void keep_failure(struct exchange *exchange, struct answer *failure, bool is_telling)
{
	if (exchange->failure && !is_telling)
		return;
	answer_unref(exchange->failure);
	exchange->failure = answer_ref(failure);
}

void remedy_failure(struct session *session, struct answer *failure, bool wants_rest)
{
	struct exchange *exchange = &session->exchange;
	bool may = may_retry(session), has_moved = may && move_to_other_endpoint(session);

	keep_failure(exchange, failure, exchange->has_head && !exchange->on_standby);
	/* The first time that a request is sent adds nothing to the servers' load. */
	if (has_moved && !exchange->was_sent)
		retry(session);
	else if ((has_moved || (may && !wants_rest && is_closed(session))) && is_in_budget(session))
		session_enter(session, RESTING, backoff_ns(exchange->retries + 1, drand48()));
	else
		fall_back(session);
}

void remedy_refusal(struct session *session, struct answer *refusal, enum reason reason)
{
	keep_failure(&session->exchange, refusal, false);
	/* A breaker is one endpoint's, and a limit the whole circuit's. */
	if ((reason == REASON_OPEN || reason == REASON_RAMP) && may_retry(session) &&
	    move_to_other_endpoint(session))
		retry(session);
	else
		fall_back(session);
}

void remedy_step(struct session *session)
{
	if (!session_is_late(session))
		return;
	if (may_retry(session) && (is_closed(session) || move_to_other_endpoint(session)))
		retry(session);
	else
		fall_back(session);
}
