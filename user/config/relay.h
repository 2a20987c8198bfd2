/* The settings that route a circuit through the relay, and what they cannot go with. */
#pragma once

#include "config/circuit.h"
#include "config/setting.h"

extern const struct value_type type_answer_file;

/* In the order in which a call meets them, then NULL. */
extern const char *const relay_keys[];

/* Whether the circuit's connections are to be steered. */
bool circuit_config_is_relayed(const struct circuit_config *circuit);

/* On failure `*culprit` is the key at fault. */
int relay_settings_check(const struct circuit_config *circuit, const char **culprit,
			 struct error *error);
/* The key of one of them that is on, or NULL. */
const char *relay_settings_first(const struct circuit_config *circuit);
