/* Lists a YAML mapping's entries, following its merge keys. */
#include <errno.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "config/document.h"

/* A walk over a mapping and those that it merges, strongest first. */
struct merge {
	const struct document *document;
	json_t *pending; /* a stack of the ids of nodes to merge */
	json_t *taken;	 /* {key: true} */
	struct entries *entries;
};

static int take_mapping(struct merge *merge, const yaml_node_t *mapping, struct error *error)
{
	const struct document *document = merge->document;
	json_auto_t *lines = must(json_object()); /* {key: line} in this mapping */
	struct entries *entries = merge->entries;

	for (const yaml_node_pair_t *pair = mapping->data.mapping.pairs.start;
	     pair < mapping->data.mapping.pairs.top; pair++) {
		const yaml_node_t *key_node = document_node(document, pair->key);
		const char *key = node_text(key_node);

		if (!key) {
			error_set(
				error, -EINVAL,
				"a key must be a word; put quotes around values such as \"[fd00::7]:80\"");
			return document_blame(document, key_node, error);
		}
		if (json_object_get(lines, key)) {
			error_set(error, -EINVAL,
				  "repeated key \"%.80s\"; merge it with the one on line %lld", key,
				  json_integer_value(json_object_get(lines, key)));
			return document_blame(document, key_node, error);
		}
		json_object_set_new(lines, key,
				    json_integer((json_int_t)key_node->start_mark.line + 1));
		if (!strcmp(key, "<<")) {
			json_array_append_new(merge->pending, json_integer(pair->value));
		} else if (!json_object_get(merge->taken, key)) {
			json_object_set_new(merge->taken, key, json_true());
			entries->items =
				array_grow(entries->items, entries->count, sizeof(struct entry));
			entries->items[entries->count++] =
				(struct entry){key, key_node, document_node(document, pair->value)};
		}
	}
	return 0;
}

static int take_pending(struct merge *merge, struct error *error)
{
	size_t top = json_array_size(merge->pending) - 1;
	const yaml_node_t *node = document_node(
		merge->document, (int)json_integer_value(json_array_get(merge->pending, top)));

	json_array_remove(merge->pending, top);
	if (node->type == YAML_MAPPING_NODE)
		return take_mapping(merge, node, error);
	if (node->type != YAML_SEQUENCE_NODE) {
		error_set(error, -EINVAL, "\"<<\" merges mappings; give it an alias such as *base");
		return document_blame(merge->document, node, error);
	}
	for (const yaml_node_item_t *item = node->data.sequence.items.top;
	     item > node->data.sequence.items.start; item--)
		json_array_append_new(merge->pending, json_integer(item[-1]));
	return 0;
}

int document_entries(const struct document *document, const yaml_node_t *mapping,
		     struct entries *entries, struct error *error)
{
	json_auto_t *pending = must(json_array());
	json_auto_t *taken = must(json_object());
	struct merge merge = {document, pending, taken, entries};
	int err = take_mapping(&merge, mapping, error);

	while (!err && json_array_size(pending))
		err = take_pending(&merge, error);
	return err;
}

void entries_clear(struct entries *entries)
{
	free(entries->items);
}
