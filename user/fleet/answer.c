/* Reads what the script answers. No I/O. */
#include "fleet/answer.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "core/breaker.h"

/* The range of `fleet-rate`, with room for rounding. */
#define LEAST_RATE 1e-5
#define MOST_RATE 1e9
#define MOST_MS 1e13
#define MOST_FOR_MS (365 * 86400e3)
#define NAME_CHARACTERS TEXT_ALNUM "-_."

static bool within(double value, double least, double most)
{
	return value >= least && value <= most;
}

static bool is_word(const char *text, const char *allowed, size_t size)
{
	return text && text_only(text, allowed) && strlen(text) < size;
}

bool member_id_is_valid(const char *id)
{
	return is_word(id, TEXT_DIGITS "abcdef", MEMBER_ID_SIZE) &&
	       strlen(id) == MEMBER_ID_SIZE - 1;
}

static int malformed(struct error *error)
{
	return error_set(
		error, -EPROTO,
		"its answer is not valid; check that nothing else writes the fleet's keys");
}

/* A count that cannot be right counts as none. */
static bool clean_tally(json_t *tally)
{
	const json_t *count;
	const char *field;

	json_object_foreach(tally, field, count)
		if (!within((double)json_integer_value(count), 1, MAX_MEMBERS))
			json_object_set_new(tally, field, json_integer(0));
	return json_is_object(tally);
}

int answer_parse(const char *text, size_t length, struct answer *answer, struct error *error)
{
	json_auto_t *json = json_loadb(text, length, 0, NULL);
	json_t *shares, *tally = NULL, *orders = NULL;
	double hosts, absent, changes;
	const char *epoch;
	int wants_report;

	*answer = (struct answer){0};
	if (!json ||
	    json_unpack(json, "{s:F, s:F, s:b, s:s, s:F, s:o, s?o, s?o}", "hosts", &hosts, "absent",
			&absent, "wants_report", &wants_report, "epoch", &epoch, "changes",
			&changes, "shares", &shares, "tally", &tally, "orders", &orders))
		return malformed(error);
	if (!within(hosts, 1, MAX_MEMBERS) || !within(absent, 0, MAX_MEMBERS) ||
	    !within(changes, 0, MOST_MS) || !is_word(epoch, TEXT_DIGITS ".", TOKEN_SIZE) ||
	    !json_is_object(shares) ||
	    ((tally || orders) && !(clean_tally(tally) && json_is_object(orders))))
		return malformed(error);
	*answer = (struct answer){.hosts = (uint32_t)hosts,
				  .absent = (uint32_t)absent,
				  .wants_report = wants_report,
				  .changes = (json_int_t)changes,
				  .shares = json_incref(shares),
				  .tally = json_incref(tally),
				  .orders = json_incref(orders)};
	snprintf(answer->epoch, sizeof(answer->epoch), "%s", epoch);
	return 0;
}

void answer_clear(struct answer *answer)
{
	json_decref(answer->shares);
	json_decref(answer->tally);
	json_decref(answer->orders);
}

bool answer_grant(const struct answer *answer, const char *circuit, struct grant *grant)
{
	json_t *json = json_object_get(answer->shares, circuit);
	double share, lowest, highest;

	if (!json || json_unpack(json, "[FFF!]", &share, &lowest, &highest) ||
	    !within(share, 1, WHOLE_SHARE) || !within(lowest, LEAST_RATE, MOST_RATE) ||
	    !within(highest, lowest, MOST_RATE))
		return false;
	*grant = (struct grant){(uint32_t)share, lowest, highest};
	return true;
}

/* STATE_COUNT if there is none. */
static int find_state(const char *name)
{
	int state = 0;

	while (state < STATE_COUNT && strcmp(name, state_name(state)) != 0)
		state++;
	return state;
}

bool answer_order(const struct answer *answer, const char *circuit, struct order *order)
{
	json_t *json = json_object_get(answer->orders, circuit);
	const char *id, *name, *host;
	double age_ms, for_ms;
	int state;

	if (!json || json_unpack(json, "{s:s, s:s, s:s, s:F, s:F}", "id", &id, "state", &name,
				 "host", &host, "age_ms", &age_ms, "for_ms", &for_ms))
		return false;
	state = find_state(name);
	if (!member_id_is_valid(id) || (state != STATE_CLOSED && !state_is_forced(state)) ||
	    !is_word(host, HOST_LABEL_CHARACTERS, HOST_LABEL_SIZE) || !within(age_ms, 0, MOST_MS) ||
	    !within(for_ms, 0, MOST_FOR_MS))
		return false;
	*order = (struct order){.id = strtoull(id, NULL, 16),
				.state = state,
				.age_ms = (uint64_t)age_ms,
				.for_ms = (uint64_t)for_ms};
	snprintf(order->host, sizeof(order->host), "%s", host);
	return order->id;
}

/* ---- The roster ---- */

/* Adds a lease's figures to its circuit. */
static void add_lease(json_t *circuit, json_t *lease)
{
	double rate, demand, share;
	const char *rate_text;

	if (!lease || json_unpack(lease, "[sFF]", &rate_text, &demand, &share))
		return;
	rate = strtod(rate_text, NULL);
	if (within(rate, LEAST_RATE, MOST_RATE) && within(demand, 0, MOST_MS) &&
	    within(share, 0, WHOLE_SHARE))
		json_object_update_new(circuit,
				       json_pack("{s:f, s:f, s:f}", "fleet_rate", rate, "demand",
						 demand / 1000, "share", share / WHOLE_SHARE));
}

static json_t *read_circuits(json_t *states, const json_t *leases)
{
	json_t *circuits = must(json_array());
	const json_t *value;
	const char *name;

	json_object_foreach(states, name, value) {
		const char *state = json_string_value(value) ?: "";
		json_t *circuit;

		if (!is_word(name, NAME_CHARACTERS, CIRCUIT_NAME_SIZE) ||
		    (find_state(state) == STATE_COUNT && strcmp(state, "degraded") != 0))
			continue;
		circuit = must(json_pack("{s:s, s:s, s:n, s:n, s:n}", "name", name, "state", state,
					 "fleet_rate", "demand", "share"));
		add_lease(circuit, json_object_get(leases, name));
		json_array_append_new(circuits, circuit);
	}
	return circuits;
}

static json_t *read_member(const char *id, json_t *entry)
{
	const char *report_text, *host, *instance;
	json_auto_t *report = NULL;
	json_t *leases, *states;
	double silent_ms;

	if (!member_id_is_valid(id) ||
	    json_unpack(entry, "{s:s, s:o, s:F}", "report", &report_text, "leases", &leases,
			"silent_ms", &silent_ms) ||
	    !(report = json_loads(report_text, 0, NULL)) ||
	    json_unpack(report, "{s:s, s:s, s:o}", "host", &host, "instance", &instance, "states",
			&states) ||
	    !is_word(host, HOST_LABEL_CHARACTERS, HOST_LABEL_SIZE) ||
	    !is_word(instance, NAME_CHARACTERS, HOST_LABEL_SIZE) || !within(silent_ms, 0, MOST_MS))
		return NULL;
	return json_pack("{s:s, s:s, s:s, s:I, s:o}", "id", id, "host", host, "instance", instance,
			 "silent_ms", (json_int_t)silent_ms, "circuits",
			 read_circuits(states, leases));
}

int roster_parse(const char *text, size_t length, json_t *members, char cursor[static TOKEN_SIZE],
		 struct error *error)
{
	json_auto_t *json = json_loadb(text, length, 0, NULL);
	const char *next = json_string_value(json_object_get(json, "cursor")), *id;
	json_t *entry;

	if (!is_word(next, TEXT_DIGITS, TOKEN_SIZE))
		return malformed(error);
	snprintf(cursor, TOKEN_SIZE, "%s", next);
	json_object_foreach(json_object_get(json, "members"), id, entry) {
		json_t *member = read_member(id, entry);

		if (member)
			json_object_set_new(members, id, member);
	}
	return 0;
}
