/* One agent's membership of a fleet: its beats, and the errands that an operator sends it on. */
#pragma once

#include "fleet/answer.h"
#include "fleet/session.h"

#define BEAT_NS (250 * MS_NS)

struct member;
struct errand;

/* What a beat tells the server. The hook fills these empty objects. */
struct beat {
	json_t *leases; /* {circuit: lease_request()} */
	json_t *states; /* {circuit: its state} */
	json_t *ballot; /* {field of the tally: the count at which to wake the others} */
};

struct member_hooks {
	void *context;
	__typeof__(((struct session_hooks *)0)->resolve) resolve;
	void (*compose)(void *context, struct beat *beat);
	void (*answered)(void *context, const struct answer *answer);
	void (*moved)(void *context); /* the standing or the identity has changed, or an errand has
					 ended */
};

/* It outlasts a member, so that one with other settings, or after a crash, takes its place. */
struct identity {
	char id[MEMBER_ID_SIZE];
	char host[HOST_LABEL_SIZE];
	const char *instance;
	/* Of the fleet when it was last heard of; 0 and empty if it never was. */
	uint32_t hosts;
	char epoch[TOKEN_SIZE];
};

void identity_init(struct identity *identity, const char *instance);

/* `settings` and `identity` must outlive it. Hooks are called only from the loop. */
struct member *member_new(struct event_base *base, const struct fleet_settings *settings,
			  struct identity *identity, struct member_hooks hooks);
/* Leaves the fleet. Errands that are under way fail. */
void member_free(struct member *member);

bool member_is_joined(const struct member *member);
/* Why it is not; NULL if it is, and during its first attempt. */
const char *member_problem(const struct member *member);

/* Beats as soon as it may. With `forget`, that beat gets the tally and the orders anew. */
void member_hurry(struct member *member, bool forget);

/* The order's id, host and age are filled in. When the errand ends well, `answered` has had it. */
struct errand *member_order(struct member *member, const char *circuit, struct order order);
struct errand *member_roster(struct member *member);

/* -EINPROGRESS until it ends. A roster's `*members` is as in roster_parse(), and the errand's. */
int errand_result(const struct errand *errand, json_t **members, struct error *error);
/* At any time. */
void errand_free(struct errand *errand);
