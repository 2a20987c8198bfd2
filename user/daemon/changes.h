/* The commands that change something. Each is logged with its uid, and saved before it returns. */
#pragma once

#include <sys/types.h>

#include "daemon/agent.h"

/* A control request whose members have the right types. Texts are NULL where absent. */
struct request {
	json_t *json;
	const char *command, *name, *address;
	json_int_t for_ms, max_endpoints; /* -1 where absent */
	int all, follow, fleet;
	struct errand **errand; /* where to keep what it has asked of the fleet's server */
	uid_t uid;
	bool impatient; /* it has waited long enough for names to resolve */
};

/* `add` and `reload` return this, having changed nothing, while a new name is being looked up.
 * So does an order for the fleet, until the server has answered. */
#define CHANGE_WAITS 1

int change_add(struct agent *agent, const struct request *request, struct error *error);
int change_set(struct agent *agent, const struct request *request, struct error *error);
int change_remove(struct agent *agent, const struct request *request, struct error *error);
int change_reload(struct agent *agent, const struct request *request, struct error *error);
int change_trip(struct agent *agent, const struct request *request, struct error *error);
int change_bypass(struct agent *agent, const struct request *request, struct error *error);
int change_reset(struct agent *agent, const struct request *request, struct error *error);
