/* What a daemon leaves for the next one, in case it crashes: all that the kernel's maps lack. */
#pragma once

#include "daemon/agent.h"

#define STATE_VERSION 1

/* Replaces the file atomically. `context` is the agent, whose save_error keeps a failure. */
void state_save(void *context);

/* NULL if there is none, or none of use. The functions below take that too. */
json_t *state_load(struct agent *agent);

/* The steps of a start, in order. The first makes agent.running from agent.loaded. */
void state_restore_changes(struct agent *agent, const json_t *state);
void state_restore_names(struct agent *agent, const json_t *state);
/* Fills the registry from tables that were adopted. */
void state_adopt(struct agent *agent, const json_t *state);
/* Once the configuration is in force: for the circuits that were not in adopted tables. */
void state_restore_overrides(struct agent *agent, const json_t *state);

/* Stands for a circuit's kind, targets and settings; 0 for NULL. */
json_int_t state_fingerprint(const struct circuit_config *config);
/* Tells one boot from another, as saved times and ids mean nothing after a reboot. */
json_t *state_boot_id(void);
