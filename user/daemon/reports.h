/* `shunt report`: outcomes that only an application knows. */
#pragma once

#include "daemon/changes.h"

int reports_take(struct agent *agent, const struct request *request, struct error *error);
