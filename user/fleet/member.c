/* One agent's membership of a fleet. One call of the script is under way at a time. */
#include "fleet/member.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/unused.h"
#include "core/breaker.h"
#include "fleet/link.h"

/* However often it is woken or hurried. */
#define SHORTEST_BEAT_NS (50 * MS_NS)

/* A newcomer that reaches a restarted server first would take the whole rate, which the others are
 * still using. They are back within this time. */
#define NEWCOMER_WAIT_NS (2500 * MS_NS)

struct errand {
	struct member *member; /* NULL once it has ended */
	json_t *order;	       /* members for a beat; NULL for a roster */
	json_t *members;
	char cursor[TOKEN_SIZE];
	int result;
	struct error error;
	TAILQ_ENTRY(errand) in_member;
};

enum call {
	CALL_NONE,
	CALL_BEAT,
	CALL_ROSTER,
};

struct member {
	struct member_hooks hooks;
	struct identity *identity;
	struct session *session;
	struct event *timer;
	bool joined;
	struct error problem;

	enum call call;
	struct errand *served; /* by that call; may be NULL */
	TAILQ_HEAD(, errand) errands;
	uint64_t beat_ns, due_ns; /* of the last beat and the next */
	uint64_t leases_from_ns;
	bool forget;

	/* What the server and this member know of each other. */
	json_t *states, *ballot;
	json_int_t changes;
};

static void make_id(char id[static MEMBER_ID_SIZE])
{
	snprintf(id, MEMBER_ID_SIZE, "%08x%08x", arc4random() | 1, arc4random());
}

void identity_init(struct identity *identity, const char *instance)
{
	*identity = (struct identity){.instance = instance};
	make_id(identity->id);
	gethostname(identity->host, sizeof(identity->host) - 1);
	for (char *c = identity->host; *c || c == identity->host; c++)
		if (!*c || !strchr(HOST_LABEL_CHARACTERS, *c))
			*c = '_';
}

/* ---- Errands ---- */

static void end_errand(struct errand *errand, int result)
{
	struct member *member = TAKE(errand->member);

	errand->result = result;
	TAILQ_REMOVE(&member->errands, errand, in_member);
	if (member->served == errand)
		member->served = NULL;
}

static void fail_errands(struct member *member, const char *why)
{
	while (!TAILQ_EMPTY(&member->errands)) {
		struct errand *errand = TAILQ_FIRST(&member->errands);

		error_set(&errand->error, 0, "cannot use the fleet's server: %s", why);
		if (errand->order)
			error_append(
				&errand->error, 0, "; %s",
				errand == member->served
					? "the order may have got through, so repeat it later"
					: "nothing changed; without --fleet it acts on this host");
		end_errand(errand, -EIO);
	}
}

static struct errand *add_errand(struct member *member, json_t *order)
{
	struct errand *errand = must(calloc(1, sizeof(*errand)));

	*errand = (struct errand){.member = member,
				  .order = order,
				  .members = must(json_object()),
				  .cursor = "0",
				  .result = -EINPROGRESS};
	TAILQ_INSERT_TAIL(&member->errands, errand, in_member);
	if (member_problem(member) && !session_is_ready(member->session))
		fail_errands(member, member->problem.text);
	link_arm(member->timer, 0);
	return errand;
}

struct errand *member_order(struct member *member, const char *circuit, struct order order)
{
	char id[MEMBER_ID_SIZE];

	make_id(id);
	return add_errand(
		member,
		must(json_pack("{s:s, s:{s:s, s:s, s:s, s:I}}", "circuit", circuit, "order", "id",
			       id, "state", state_name(order.state), "host", member->identity->host,
			       "for_ms", (json_int_t)order.for_ms)));
}

struct errand *member_roster(struct member *member)
{
	return add_errand(member, NULL);
}

int errand_result(const struct errand *errand, json_t **members, struct error *error)
{
	*members = errand->members;
	*error = errand->error;
	return errand->result;
}

void errand_free(struct errand *errand)
{
	if (errand->member)
		end_errand(errand, -ECANCELED);
	json_decref(errand->order);
	json_decref(errand->members);
	free(errand);
}

/* ---- Calls ---- */

static void forget_report(struct member *member)
{
	json_decref(TAKE(member->states));
	json_decref(TAKE(member->ballot));
}

/* Only what has changed is sent, so that most beats are small. */
static void add_report(struct member *member, const struct beat *beat, json_t *request)
{
	json_auto_t *report = NULL;
	AUTO_FREE char *text = NULL;

	if (json_equal(beat->states, member->states) && json_equal(beat->ballot, member->ballot))
		return;
	forget_report(member);
	member->states = json_incref(beat->states);
	member->ballot = json_incref(beat->ballot);
	report = must(json_pack("{s:s, s:s, s:O}", "host", member->identity->host, "instance",
				member->identity->instance, "states", beat->states));
	text = must(json_dumps(report, JSON_COMPACT));
	json_object_update_new(request,
			       json_pack("{s:s, s:O}", "report", text, "ballot", beat->ballot));
}

static void send_beat(struct member *member, struct errand *order, uint64_t now_ns)
{
	json_auto_t *leases = json_object(), *states = json_object(), *ballot = json_object();
	struct beat beat = {must(leases), must(states), must(ballot)};
	json_auto_t *request = NULL;

	member->hooks.compose(member->hooks.context, &beat);
	if (now_ns < member->leases_from_ns)
		json_object_clear(leases);
	request = must(json_pack("{s:s, s:s, s:I, s:s, s:I, s:O}", "op", "beat", "id",
				 member->identity->id, "hosts", (json_int_t)member->identity->hosts,
				 "epoch", member->identity->epoch, "changes",
				 member->forget ? -1 : member->changes, "leases", leases));
	add_report(member, &beat, request);
	if (order)
		json_object_update(request, order->order);
	session_call(member->session, request);
	member->call = CALL_BEAT;
	member->served = order;
	member->forget = false;
	member->beat_ns = now_ns;
	member->due_ns = now_ns + BEAT_NS;
}

static void ask_for_page(struct member *member, struct errand *roster)
{
	json_auto_t *request =
		must(json_pack("{s:s, s:s}", "op", "roster", "cursor", roster->cursor));

	session_call(member->session, request);
	member->call = CALL_ROSTER;
	member->served = roster;
}

static void advance(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct member *member = context;
	struct errand *errand = TAILQ_FIRST(&member->errands);
	uint64_t now_ns = clock_now_ns();

	if (member->call || !session_is_ready(member->session))
		return;
	if (errand && errand->order)
		send_beat(member, errand, now_ns);
	else if (now_ns >= member->due_ns)
		send_beat(member, NULL, now_ns);
	else if (errand)
		ask_for_page(member, errand);
	else
		link_arm(member->timer, member->due_ns - now_ns + 1000);
}

void member_hurry(struct member *member, bool forget)
{
	member->forget |= forget;
	member->due_ns = MIN(member->due_ns, member->beat_ns + SHORTEST_BEAT_NS);
	link_arm(member->timer, 0);
}

static int take_answer(struct member *member, const char *text, size_t length, struct error *error)
{
	CLEANUP(answer_clear) struct answer answer = {0};
	bool news = !member->joined || member->served;

	if (answer_parse(text, length, &answer, error) < 0)
		return -EPROTO;
	news |= strcmp(member->identity->epoch, answer.epoch) != 0;
	memcpy(member->identity->epoch, answer.epoch, sizeof(answer.epoch));
	member->changes = answer.changes;
	if (member->beat_ns >= member->leases_from_ns) {
		news |= member->identity->hosts != answer.hosts + answer.absent;
		member->identity->hosts = answer.hosts + answer.absent;
	}
	member->joined = true;
	member->problem.text[0] = '\0';
	if (answer.wants_report) {
		forget_report(member);
		member_hurry(member, false);
	}
	if (member->served)
		end_errand(member->served, 0);
	if (news)
		member->hooks.moved(member->hooks.context);
	member->hooks.answered(member->hooks.context, &answer);
	return 0;
}

static int take_page(struct member *member, const char *text, size_t length, struct error *error)
{
	struct errand *roster = member->served;

	if (roster && roster_parse(text, length, roster->members, roster->cursor, error) < 0)
		return -EPROTO;
	if (roster && !strcmp(roster->cursor, "0")) {
		end_errand(roster, 0);
		member->hooks.moved(member->hooks.context);
	}
	return 0;
}

/* ---- The session's hooks ---- */

static int on_answered(void *context, const char *text, size_t length, struct error *error)
{
	struct member *member = context;
	int result =
		(member->call == CALL_BEAT ? take_answer : take_page)(member, text, length, error);

	member->call = CALL_NONE;
	link_arm(member->timer, 0);
	return result;
}

static void on_ready(void *context)
{
	struct member *member = context;

	if (member_problem(member) && !member->identity->hosts)
		member->leases_from_ns = clock_now_ns() + NEWCOMER_WAIT_NS;
	forget_report(member);
	member->due_ns = 0;
	member_hurry(member, true);
}

static void on_woken(void *member)
{
	member_hurry(member, false);
}

static void on_lost(void *context, const char *why)
{
	struct member *member = context;

	error_set(&member->problem, 0, "%s", why);
	member->joined = false;
	member->call = CALL_NONE;
	fail_errands(member, why);
	member->hooks.moved(member->hooks.context);
}

static const union ip *resolve(void *context, const char *host, size_t *count, const char **problem)
{
	struct member *member = context;

	return member->hooks.resolve(member->hooks.context, host, count, problem);
}

/* ---- The whole ---- */

struct member *member_new(struct event_base *base, const struct fleet_settings *settings,
			  struct identity *identity, struct member_hooks hooks)
{
	struct member *member = must(calloc(1, sizeof(*member)));

	member->hooks = hooks;
	member->identity = identity;
	member->timer = must(evtimer_new(base, advance, member));
	TAILQ_INIT(&member->errands);
	member->session = session_new(
		base, settings, identity->id,
		(struct session_hooks){member, resolve, on_ready, on_woken, on_answered, on_lost});
	return member;
}

void member_free(struct member *member)
{
	json_auto_t *farewell =
		must(json_pack("{s:s, s:s}", "op", "leave", "id", member->identity->id));

	fail_errands(member, "a reload changed the fleet's settings");
	session_free(member->session, farewell);
	forget_report(member);
	event_free(member->timer);
	free(member);
}

bool member_is_joined(const struct member *member)
{
	return member->joined;
}

const char *member_problem(const struct member *member)
{
	return member->problem.text[0] ? member->problem.text : NULL;
}
