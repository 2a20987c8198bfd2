/* Answers that need no call of their own. */
#include "relay/recall.h"

#include <sys/param.h>

#include "base/clock.h"
#include "hash.h"

/* A call that hangs must not hold up every later one that is like it. */
#define JOIN_WITHIN_NS (5 * SECOND_NS)

/* ---- Keys ---- */

static bool add_resource(struct bytes *key, const struct session *session, struct slice target)
{
	bytes_add(key, &session->slot.circuit_serial, sizeof(session->slot.circuit_serial));
	return sharing_add_resource(key, &session->request, target);
}

static struct store_entry *open_entry(const struct session *session, struct store *store)
{
	CLEANUP(bytes_release) struct bytes key = {0};
	struct place dialled = session_dialled(session);
	size_t resource_size;

	add_resource(&key, session, message_target(&session->request));
	resource_size = key.size;
	bytes_add_slice(&key, LITERAL("\n"));
	bytes_add(&key, &session->slot.origin, sizeof(session->slot.origin));
	bytes_add(&key, &dialled, sizeof(dialled));
	sharing_add_identity(&key, &session->request, session->exchange.keyed);
	return store_open(store, bytes_view(&key), resource_size, clock_now_ns());
}

/* For every caller, and whatever the settings are now (RFC 9111, 4.4). */
static void invalidate(const struct session *session)
{
	const struct slice targets[] = {message_target(&session->request),
					message_get(&session->answer, LITERAL("location")),
					message_get(&session->answer, LITERAL("content-location"))};
	CLEANUP(bytes_release) struct bytes key = {0};

	for (size_t i = 0; i < sizeof(targets) / sizeof(*targets); i++) {
		key.size = 0;
		if (targets[i].size && add_resource(&key, session, targets[i]))
			store_invalidate(&session->hub->answers, bytes_view(&key));
	}
}

/* ---- Leaders and followers ---- */

/* An earlier leader keeps the followers that it has. */
static void lead(struct session *session)
{
	session->exchange.entry->leader = session;
	session->exchange.led_ns = clock_now_ns();
	TAILQ_INIT(&session->exchange.followers);
}

static bool is_leader(const struct session *session)
{
	return session->exchange.led_ns;
}

static void follow(struct session *session)
{
	struct session *leader = session->exchange.leader = session->exchange.entry->leader;

	TAILQ_INSERT_TAIL(&leader->exchange.followers, session, in_line);
	session_enter(session, FOLLOWING, 0);
}

static void stop_following(struct session *session)
{
	struct session *leader = TAKE(session->exchange.leader);

	if (leader)
		TAILQ_REMOVE(&leader->exchange.followers, session, in_line);
}

/* With no `answer`, each follower is on its own. */
static void hand_over(struct session *session, struct answer *answer, enum source source)
{
	struct exchange *exchange = &session->exchange;
	struct session *follower;

	if (!is_leader(session))
		return;
	exchange->led_ns = 0;
	if (exchange->entry->leader == session)
		exchange->entry->leader = NULL;
	while ((follower = TAILQ_FIRST(&exchange->followers))) {
		stop_following(follower);
		follower->exchange.handed = answer ? answer_ref(answer) : NULL;
		follower->exchange.handed_from = source;
		session_wake(follower);
	}
}

bool recall_is_awaited(const struct session *session)
{
	return is_leader(session) && session->request.progress == WHOLE &&
	       (session->exchange.keyed || !TAILQ_EMPTY(&session->exchange.followers));
}

void recall_dismiss(struct session *session)
{
	if (!session->exchange.keyed)
		hand_over(session, NULL, FROM_CALL);
}

/* ---- A new request ---- */

static bool begin_get(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	uint64_t now_ns = clock_now_ns();
	struct store_entry *entry;

	exchange->wishes = sharing_wishes(&session->request);
	if (exchange->wishes.no_store)
		return false;
	entry = exchange->entry = open_entry(session, &session->hub->answers);
	if (entry->answer &&
	    sharing_is_fresh(&entry->answer->terms, exchange->wishes,
			     now_ns - entry->answer->arrived_ns, exchange->settings.cache_ns)) {
		respond(session, entry->answer, FROM_CACHE);
		return true;
	}
	if (!exchange->settings.coalesce || exchange->wishes.max_age_ns != NO_BOUND)
		return false;
	if (entry->leader && now_ns < entry->leader->exchange.led_ns + JOIN_WITHIN_NS) {
		follow(session);
		return true;
	}
	lead(session);
	return false;
}

static bool begin_keyed(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	const struct message *request = &session->request;

	exchange->keyed = true;
	exchange->entry = open_entry(session, &session->hub->keyed);
	if (exchange->entry->answer) {
		exchange->handed = answer_ref(exchange->entry->answer);
		exchange->handed_from = FROM_KEY;
		session_enter(session, FOLLOWING, 0);
	} else if (exchange->entry->leader) {
		follow(session);
	} else {
		lead(session);
		return false;
	}
	/* Its body is needed for the comparison, and no server will ask for it. */
	if (request->progress != WHOLE && message_get(request, LITERAL("expect")).at &&
	    !message_is_http_1_0(request))
		bytes_add_slice(&session->caller.out, LITERAL("HTTP/1.1 100 Continue\r\n\r\n"));
	return true;
}

bool recall_begin(struct session *session)
{
	const struct relay_settings *settings = &session->exchange.settings;
	const struct message *request = &session->request;

	session->is_logged_in |= sharing_binds_connection(request);
	if (session->is_logged_in || session_is_tunnel_request(session))
		return false;
	if (request->method == HTTP_GET && !request->has_body &&
	    (settings->cache_ns || settings->stale_ns || settings->coalesce))
		return begin_get(session);
	if (settings->keys_ns && !message_is_safe(request) &&
	    message_get(request, LITERAL("idempotency-key")).size)
		return begin_keyed(session);
	return false;
}

/* Only a caller's own bodies are compared, so a collision would fool nobody else. */
void recall_digest(struct session *session)
{
	const struct bytes *body = &session->request.body;
	uint64_t digest = session->exchange.digest ?: HASH_ODD;

	if (!session->exchange.keyed)
		return;
	for (size_t i = 0; i < body->size; i++)
		digest = hash_mix(digest, (uint8_t)body->data[i]);
	session->exchange.digest = digest;
}

bool recall_follow(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct answer *answer = exchange->handed;

	if (exchange->leader || !exchange->passed_whole)
		return true;
	if (!answer && !exchange->keyed)
		return false;
	if (!answer)
		respond_reject(session, 409, "idempotency-key");
	else if (answer->digest && answer->digest != exchange->digest)
		respond_reject(session, 422, "idempotency-key");
	else
		respond(session, answer, exchange->handed_from);
	return true;
}

/* ---- The call's end ---- */

static void settle_keyed(struct session *session, struct answer *answer)
{
	struct exchange *exchange = &session->exchange;

	if (!is_leader(session))
		return;
	if (exchange->passed_whole)
		answer->digest = exchange->digest;
	/* A request that no server has had can still be run. */
	if (exchange->was_sent)
		store_put(exchange->entry, answer, clock_now_ns() + exchange->settings.keys_ns);
	hand_over(session, answer, exchange->was_sent ? FROM_KEY : FROM_CALL);
}

void recall_settle(struct session *session, struct answer *answer, enum source source)
{
	if (session->exchange.keyed)
		settle_keyed(session, answer);
	else
		hand_over(session, answer->terms.shareable ? answer : NULL,
			  source == FROM_CALL ? FROM_OTHER_CALL : source);
}

/* The answer will not be had in memory. A repeat must still not be run. */
static void give_up_copy(struct session *session)
{
	AUTO_ANSWER struct answer *conflict = NULL;

	answer_unref(TAKE(session->exchange.copy));
	if (session->exchange.keyed && session->exchange.was_sent && is_leader(session)) {
		conflict = answer_make(409, "idempotency-key");
		settle_keyed(session, conflict);
	}
	hand_over(session, NULL, FROM_CALL);
}

void recall_head(struct session *session, bool is_failure)
{
	struct exchange *exchange = &session->exchange;
	const struct message *answer = &session->answer;
	int status = message_status(answer);
	bool is_good = !is_failure && !exchange->on_standby && sharing_status_is_good(status);

	if (status < 400 && !message_is_safe(&session->request) && session->hub->answers.resources)
		invalidate(session);
	if (!exchange->entry)
		return;
	exchange->is_worth_keeping = !exchange->keyed && is_good &&
				     (exchange->settings.cache_ns || exchange->settings.stale_ns);
	if ((exchange->is_worth_keeping || is_leader(session)) &&
	    answer->parser.content_length <= MAX_HELD_BODY)
		exchange->copy = answer_from_head(answer, clock_now_ns());
	if (!exchange->copy || !(exchange->keyed || exchange->copy->terms.shareable))
		give_up_copy(session);
	/* The server has said something newer, or that this caller may no longer have it. */
	if (!exchange->keyed && !exchange->on_standby && !is_failure &&
	    (is_good ? !exchange->copy
		     : (status < 400 && status != 304) || status == 401 || status == 403))
		store_put(exchange->entry, NULL, 0);
}

void recall_body(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct answer *copy = exchange->copy;
	size_t size = copy ? copy->body.size + session->answer.body.size : 0;

	if (!copy)
		return;
	if (size > MAX_HELD_BODY || (size > WIRE_WINDOW && !hub_has_memory(session->hub))) {
		give_up_copy(session);
		if (exchange->is_worth_keeping)
			store_put(exchange->entry, NULL, 0);
		return;
	}
	bytes_add_slice(&copy->body, bytes_view(&session->answer.body));
	if (session->answer.progress != WHOLE)
		return;
	if (exchange->is_worth_keeping)
		store_put(exchange->entry, copy,
			  copy->arrived_ns +
				  MAX(exchange->settings.cache_ns, exchange->settings.stale_ns));
	recall_settle(session, copy, exchange->on_standby ? FROM_FALLBACK : FROM_CALL);
	answer_unref(TAKE(exchange->copy));
}

struct answer *recall_stale(const struct session *session)
{
	const struct exchange *exchange = &session->exchange;
	struct answer *answer =
		exchange->entry && !exchange->keyed ? exchange->entry->answer : NULL;

	if (!answer ||
	    !sharing_may_be_stale(&answer->terms, exchange->wishes,
				  clock_now_ns() - answer->arrived_ns, exchange->settings.cache_ns,
				  exchange->settings.stale_ns))
		return NULL;
	return answer;
}

void recall_end(struct session *session)
{
	struct exchange *exchange = &session->exchange;

	if (!exchange->entry)
		return;
	/* A request that was cut short has not been run. */
	exchange->was_sent &= session->request.progress == WHOLE;
	give_up_copy(session);
	stop_following(session);
	answer_unref(TAKE(exchange->handed));
	store_close(TAKE(exchange->entry));
}
