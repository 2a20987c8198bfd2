/* What the agent needs of the host, checked before anything is tried. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

int host_check_kernel(struct error *error);
int host_check_privileges(struct error *error);
bool host_can_run_relay(void);
