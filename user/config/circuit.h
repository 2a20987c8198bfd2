/* One circuit as the operator describes it: a name, targets and settings.
 *
 * A finished circuit is valid and never changes, so configurations share it by reference. */
#pragma once

#include <jansson.h>

#include "base/cleanup.h"
#include "config/target.h"
#include "core/settings.h"

struct circuit_config {
	char name[CIRCUIT_NAME_SIZE]; /* letters, digits, '-', '_' and '.' */
	enum circuit_kind kind;
	struct target *targets;
	size_t target_count;
	json_t *given;		  /* {key: canonical text} of what was set explicitly */
	struct settings settings; /* those, and defaults for the rest */
	unsigned references;
};

/* "upstream" or "service" */
const char *circuit_kind_name(enum circuit_kind kind);

struct circuit_config *circuit_config_ref(struct circuit_config *circuit);
void circuit_config_unref(struct circuit_config *circuit);
DEFINE_CLEANUP(circuit_config_unref, struct circuit_config)
#define AUTO_CIRCUIT_CONFIG CLEANUP(circuit_config_unref_cleanup)

/* From and to {"name", "kind", "targets": [text], "settings": {key: text}}, the shape of an `add`
 * request and of saved state. Other members are ignored; these are checked like any input. */
int circuit_config_from_json(const json_t *json, struct circuit_config **circuit,
			     struct error *error);
json_t *circuit_config_to_json(const struct circuit_config *circuit);

/* Makes a circuit like `old`, with `changes`, {key: text}, applied. */
int circuit_config_change(const struct circuit_config *old, const json_t *changes,
			  struct circuit_config **changed, struct error *error);

/* The circuit that discovery fills: an upstream in observe mode, with no targets. */
struct circuit_config *circuit_config_discovery(const char *name);

bool circuit_config_equal(const struct circuit_config *a, const struct circuit_config *b);
bool circuit_config_same_targets(const struct circuit_config *a, const struct circuit_config *b);

/* A new {key: text} of every setting that is not off, defaults included. */
json_t *circuit_config_in_force(const struct circuit_config *circuit);

/* Appends a warning for each setting that cannot work on the endpoints named by `where`. */
void circuit_config_warn_unmet(const struct circuit_config *circuit, enum protocol protocol,
			       bool udp, const char *where, json_t *warnings);

/* Appends to `warnings` a line of text for each reason why a setting has no effect. */
void circuit_config_warn(const struct circuit_config *circuit, json_t *warnings);

/* ---- Building one in steps, for a reader that tells where each mistake is ---- */

int circuit_config_new(enum circuit_kind kind, const char *name, struct circuit_config **circuit,
		       struct error *error);
/* One target, or several with commas between them. */
int circuit_config_add_targets(struct circuit_config *circuit, const char *text,
			       struct error *error);
int circuit_config_set(struct circuit_config *circuit, const char *key, const char *text,
		       struct error *error);
/* Fills in the defaults and checks the whole. On failure `*culprit` is the key at fault. */
int circuit_config_finish(struct circuit_config *circuit, const char **culprit,
			  struct error *error);
/* Puts the circuit's kind and name in front of an error. Returns -EINVAL. */
int circuit_config_blame(const struct circuit_config *circuit, struct error *error);
