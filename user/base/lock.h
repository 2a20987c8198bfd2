/* The lock that lets one process at a time change an instance. */
#pragma once

#include "base/instance.h"

/* Makes the instance's directory, and returns a descriptor that holds the lock until it is closed.
 * -EBUSY if a daemon has it. */
int instance_lock(const struct instance *instance, struct error *error);
