/* A whole configuration: the agent's settings and its circuits.
 *
 * It is always valid: a function that fails leaves it as it was. Copies share their circuits, so
 * the way to change what runs is to copy, change the copy, put that in force and drop the old. */
#pragma once

#include <stdio.h>

#include "base/instance.h"
#include "config/circuit.h"

/* Below the sizes of the maps, which also hold ids that are resting or spare. */
#define CONFIG_MAX_CIRCUITS 2000
#define CONFIG_MAX_TARGETS 16000

struct config {
	struct agent_settings agent;
	json_t *given;			  /* {key: canonical text} of the agent's settings */
	struct circuit_config **circuits; /* in the order in which they were added */
	size_t circuit_count;

	json_t *positions;	/* {name: index in `circuits`} */
	json_t *owners;		/* {target: name of its circuit} */
	size_t caller_prefixes; /* in all circuits' lists */
};

/* What `shunt run` was given. */
struct run_options {
	struct instance instance;
	const char *file; /* NULL if none */
	json_t *agent;	  /* {key: text}, which override the file's; may be NULL */
	json_t *circuits; /* an array for circuit_config_from_json(); may be NULL */
};

/* Reads the file, if any, and adds the command line's part: for a start and for a reload. */
int config_load(const struct run_options *options, struct config **config, struct error *error);

struct config *config_new(void);
struct config *config_copy(const struct config *config);
void config_free(struct config *config);
DEFINE_CLEANUP(config_free, struct config)
#define AUTO_CONFIG CLEANUP(config_free_cleanup)

/* NULL if there is none. Constant time. */
struct circuit_config *config_find(const struct config *config, const char *name);
/* The same, but -ENOENT with the nearest name if there is none. */
int config_get(const struct config *config, const char *name, struct circuit_config **circuit,
	       struct error *error);

/* Takes a reference of its own. Refuses a name or a target that another circuit has. */
int config_add(struct config *config, struct circuit_config *circuit, struct error *error);
/* circuit_config_from_json(), then config_add(). */
int config_add_json(struct config *config, const json_t *json, struct error *error);
/* As config_add(), but in the place of the circuit of the same name. */
int config_replace(struct config *config, struct circuit_config *circuit, struct error *error);
/* Replaces the circuit with one that has `changes`, {key: text}, applied. */
int config_change(struct config *config, const char *name, const json_t *changes,
		  struct error *error);
int config_remove(struct config *config, const char *name, struct error *error);
/* Sets one of the agent's own settings. */
int config_set_agent(struct config *config, const char *key, const char *text, struct error *error);

/* A new array with a line of text for each way in which `running` differs from `loaded`. */
json_t *config_drift(const struct config *loaded, const struct config *running);

/* The text of a file that loads as the same configuration. The caller frees it. */
char *config_to_yaml(const struct config *config);
