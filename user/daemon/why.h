/* What a call to one address would meet now, stage by stage. */
#pragma once

#include "daemon/agent.h"

/* `address` may have a name in place of the host, if it is a target. */
int why_explain(struct agent *agent, const char *address, json_t **result, struct error *error);
