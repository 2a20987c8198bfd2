/* A YAML file as a tree of nodes, read within limits. It knows nothing of circuits. */
#pragma once

#include <stdbool.h>
#include <yaml.h>

#include "base/error.h"

#define DOCUMENT_MAX_MIB 4 /* for the file, and again for its text with aliases expanded */
#define DOCUMENT_MAX_DEPTH 16
#define DOCUMENT_MAX_ANCHORS 1000
#define DOCUMENT_MAX_ALIASES 10000

struct document {
	const char *path;
	yaml_document_t yaml;
};

struct entry {
	const char *key;
	const yaml_node_t *key_node;
	const yaml_node_t *value;
};

struct entries {
	struct entry *items;
	size_t count;
};

/* `document` starts as zero, and is cleared even after a failure. */
int document_read(const char *path, struct document *document, struct error *error);
void document_clear(struct document *document);

/* NULL for a file with nothing in it. */
const yaml_node_t *document_root(const struct document *document);
const yaml_node_t *document_node(const struct document *document, int id);

/* A mapping's entries, with those that `<<` merges in. A repeated key is an error. */
int document_entries(const struct document *document, const yaml_node_t *mapping,
		     struct entries *entries, struct error *error);
void entries_clear(struct entries *entries);

/* Puts file:line:column in front of an error. Returns -EINVAL. */
int document_blame(const struct document *document, const yaml_node_t *node, struct error *error);

/* Nothing, `~` or `null`. */
bool node_is_null(const yaml_node_t *node);
/* NULL unless it is a scalar. */
const char *node_text(const yaml_node_t *node);
