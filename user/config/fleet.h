/* The settings that join hosts into a fleet. */
#pragma once

#include "config/config.h"
#include "config/setting.h"

extern const struct value_type type_server, type_secret_file, type_fleet_name, type_quorum;

/* On failure `*culprit` is the key at fault. */
int circuit_config_check_fleet(const struct circuit_config *circuit, bool has_server,
			       const char **culprit, struct error *error);
/* Checks the circuits' settings against the top-level ones. */
int config_check_fleet(const struct config *config, struct error *error);
