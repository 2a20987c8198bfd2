/* Reads what the script answers. Anyone who can write to the server can make it say anything, so
 * every value is checked here, with no I/O. */
#pragma once

#include "base/error.h"
#include "fleet/lease.h"

#define MEMBER_ID_SIZE 17 /* 16 hexadecimal digits */
#define MAX_MEMBERS 1000000
#define TOKEN_SIZE 48
#define HOST_LABEL_SIZE 65
#define HOST_LABEL_CHARACTERS TEXT_ALNUM "-_."
#define ALL_CIRCUITS "*"

/* An operator's trip, bypass or reset. */
struct order {
	uint64_t id; /* never 0 */
	enum breaker_state state;
	uint64_t age_ms;
	uint64_t for_ms; /* 0: until the next order */
	char host[HOST_LABEL_SIZE];
};

/* The answer to a beat. */
struct answer {
	uint32_t hosts;	 /* at least 1 */
	uint32_t absent; /* expected back after an outage of the server */
	bool wants_report;
	char epoch[TOKEN_SIZE]; /* is new after each outage */
	json_int_t changes;	/* to the tally and the orders, in that epoch */
	json_t *shares;
	/* NULL if the beat named that epoch and count of changes. */
	json_t *tally; /* {"CIRCUIT ADDRESS": hosts that find it sick, "CIRCUIT ": hosts that vote}
			*/
	json_t *orders;
};

/* `answer` must be cleared even after a failure. */
int answer_parse(const char *text, size_t length, struct answer *answer, struct error *error);
void answer_clear(struct answer *answer);

/* These return whether there is a valid one for the circuit. */
bool answer_grant(const struct answer *answer, const char *circuit, struct grant *grant);
bool answer_order(const struct answer *answer, const char *circuit, struct order *order);

/* Adds a page of the roster to `members`, {id: member as `status --fleet --json` shows it}, and
 * gives the cursor of the next page: "0" after the last. Members that are not valid are left out.
 */
int roster_parse(const char *text, size_t length, json_t *members, char cursor[static TOKEN_SIZE],
		 struct error *error);

bool member_id_is_valid(const char *id);
