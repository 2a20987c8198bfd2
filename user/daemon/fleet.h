/* The agent's part in a fleet. With no `fleet` key it has no connection and no timer. */
#pragma once

#include "daemon/votes.h"

struct fleet {
	bool enabled;
	struct identity identity;
	struct config *config; /* the fleet's own keys; NULL, like `member`, with no fleet */
	struct member *member;
	struct poll poll;
	bool announced, troubled; /* what the log was last told */
};

struct fleet *fleet_new(void);
/* Without this, as in a replay, it never joins. */
void fleet_enable(struct fleet *fleet, const struct instance *instance);
void fleet_free(struct fleet *fleet);

/* A change of configuration: the part that can fail, and then the part that cannot. */
int fleet_prepare(const struct agent *agent, const struct config *config, struct error *error);
void fleet_commit(struct agent *agent, const struct config *config);

/* For an endpoint whose breaker its own calls have just opened. */
void fleet_note_sick(struct agent *agent, struct live_endpoint *endpoint);

/* Starts an errand if `*errand` is NULL: an order or, with no `circuit`, a roster. Then it is as
 * errand_result(). The control socket is woken when the errand ends. */
int fleet_send(struct agent *agent, const char *circuit, struct order order, struct errand **errand,
	       json_t **members, struct error *error);

/* ---- fleet_state.c ---- */

/* The value of "fleet" in the saved state. */
void fleet_save(const struct agent *agent, FILE *out);
/* After state_adopt(). */
void fleet_restore(struct agent *agent, const json_t *saved);

/* ---- fleet_report.c. `only` is a circuit, or NULL for all. ---- */

json_t *fleet_describe(const struct agent *agent, const struct live_circuit *only);
/* The answer to `status --fleet`. `only` is a name, and may be one that only other hosts have. */
int fleet_describe_members(const struct agent *agent, json_t *members, const char *only,
			   json_t **fleet, struct error *error);
void fleet_warn(const struct agent *agent, const struct live_circuit *only, json_t *warnings);
