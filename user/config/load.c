/* Builds a configuration from its file and the command line. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "config/config.h"
#include "config/document.h"
#include "config/fleet.h"
#include "config/setting.h"

struct loader {
	struct document document;
	struct config *config;
	struct error *error;
	bool has_fleet; /* anywhere in the file, or on the command line */
};

/* A value's scalars: the items of a sequence, or the value itself. */
static size_t item_count(const yaml_node_t *value)
{
	if (value->type == YAML_SEQUENCE_NODE)
		return value->data.sequence.items.top - value->data.sequence.items.start;
	return node_is_null(value) ? 0 : 1;
}

static const yaml_node_t *item_at(const struct loader *loader, const yaml_node_t *value, size_t i)
{
	if (value->type == YAML_SEQUENCE_NODE)
		return document_node(&loader->document, value->data.sequence.items.start[i]);
	return value;
}

static int blame(const struct loader *loader, const yaml_node_t *node)
{
	return document_blame(&loader->document, node, loader->error);
}

static int check_shape(const struct loader *loader, const struct entry *entry, bool is_list)
{
	if (!is_list && (!node_text(entry->value) || node_is_null(entry->value))) {
		error_set(loader->error, -EINVAL,
			  "%s takes one value; write it after the colon, or remove the line",
			  entry->key);
		return blame(loader, entry->key_node);
	}
	for (size_t i = 0; i < item_count(entry->value); i++) {
		const yaml_node_t *item = item_at(loader, entry->value, i);

		if (!node_text(item)) {
			error_set(loader->error, -EINVAL,
				  "%s takes a list of plain values; put quotes around each, as in "
				  "[\":80\", \"[fd00::7]:80\"]",
				  entry->key);
			return blame(loader, item);
		}
	}
	return 0;
}

/* The value as the command line would have it. The caller frees it. */
static char *join_items(const struct loader *loader, const yaml_node_t *value)
{
	char *text;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));

	for (size_t i = 0; i < item_count(value); i++)
		fprintf(out, "%s%s", i ? "," : "", node_text(item_at(loader, value, i)));
	if (!item_count(value))
		fputs("off", out);
	fclose(out);
	return text;
}

/* The item of a refused list that is bad on its own; or else the whole value. */
static const yaml_node_t *bad_item(const struct loader *loader, const struct setting *setting,
				   const yaml_node_t *value)
{
	json_auto_t *scratch = must(json_object());
	struct error ignored;

	for (size_t i = 0; i < item_count(value); i++)
		if (setting_record(setting, node_text(item_at(loader, value, i)), scratch,
				   &ignored))
			return item_at(loader, value, i);
	return value;
}

/* A setting of `circuit`, or of the agent if that is NULL. */
static int load_setting(struct loader *loader, struct circuit_config *circuit,
			const struct entry *entry)
{
	const struct setting *setting =
		setting_find(circuit ? circuit_table : agent_table, entry->key);
	AUTO_FREE char *text = NULL;
	int err;

	if (setting && check_shape(loader, entry, setting->type->parse_item))
		return -EINVAL;
	text = setting ? join_items(loader, entry->value) : must(strdup(""));
	if (circuit)
		err = circuit_config_set(circuit, entry->key, text, loader->error);
	else
		err = config_set_agent(loader->config, entry->key, text, loader->error);
	if (err)
		return blame(loader,
			     setting ? bad_item(loader, setting, entry->value) : entry->key_node);
	return 0;
}

static int load_targets(struct loader *loader, struct circuit_config *circuit,
			const struct entry *entry)
{
	if (check_shape(loader, entry, true))
		return -EINVAL;
	for (size_t i = 0; i < item_count(entry->value); i++) {
		const yaml_node_t *item = item_at(loader, entry->value, i);

		if (circuit_config_add_targets(circuit, node_text(item), loader->error))
			return blame(loader, item);
	}
	return 0;
}

/* A null node has no entries. `expected` tells what any other node should have been. */
static int read_entries(struct loader *loader, const yaml_node_t *node, const char *expected,
			struct entries *entries)
{
	if (!node || !item_count(node))
		return 0;
	if (node->type == YAML_MAPPING_NODE)
		return document_entries(&loader->document, node, entries, loader->error);
	error_set(loader->error, -EINVAL, "found %s; expected %s",
		  node_text(node) ? "plain text" : "a list", expected);
	return blame(loader, node);
}

static const yaml_node_t *key_node(const struct entries *entries, const char *key,
				   const yaml_node_t *otherwise)
{
	for (size_t i = 0; i < entries->count; i++)
		if (!strcmp(entries->items[i].key, key))
			return entries->items[i].key_node;
	return otherwise;
}

static int load_circuit(struct loader *loader, enum circuit_kind kind, const struct entry *named)
{
	AUTO_CIRCUIT_CONFIG struct circuit_config *circuit = NULL;
	CLEANUP(entries_clear) struct entries entries = {0};
	const char *culprit;

	if (circuit_config_new(kind, named->key, &circuit, loader->error))
		return blame(loader, named->key_node);
	if (node_text(named->value) && setting_find(circuit_table, named->key)) {
		error_set(loader->error, -EINVAL,
			  "%s is a setting; indent it under a circuit's name", named->key);
		return blame(loader, named->key_node);
	}
	if (read_entries(
		    loader, named->value,
		    "\"targets: [...]\" and \"key: value\" lines, indented under the circuit's name",
		    &entries))
		return -EINVAL;
	for (size_t i = 0; i < entries.count; i++) {
		const struct entry *entry = &entries.items[i];

		if ((strcmp(entry->key, "targets") ? load_setting : load_targets)(loader, circuit,
										  entry))
			return -EINVAL;
	}
	if (circuit_config_finish(circuit, &culprit, loader->error) ||
	    circuit_config_check_fleet(circuit, loader->has_fleet, &culprit, loader->error))
		return blame(loader, key_node(&entries, culprit, named->key_node));
	if (config_add(loader->config, circuit, loader->error))
		return blame(loader, named->key_node);
	return 0;
}

static int load_section(struct loader *loader, enum circuit_kind kind, const yaml_node_t *section)
{
	CLEANUP(entries_clear) struct entries entries = {0};
	int err = read_entries(loader, section, "a \"NAME:\" line for each circuit, with no dash",
			       &entries);

	for (size_t i = 0; !err && i < entries.count; i++)
		err = load_circuit(loader, kind, &entries.items[i]);
	return err;
}

static int load_root(struct loader *loader)
{
	CLEANUP(entries_clear) struct entries entries = {0};
	int err = read_entries(loader, document_root(&loader->document),
			       "keys such as \"upstreams:\" and \"services:\"", &entries);

	loader->has_fleet |= key_node(&entries, "fleet", NULL) != NULL;
	for (size_t i = 0; !err && i < entries.count; i++) {
		const struct entry *entry = &entries.items[i];

		if (!strcmp(entry->key, "upstreams"))
			err = load_section(loader, KIND_UPSTREAM, entry->value);
		else if (!strcmp(entry->key, "services"))
			err = load_section(loader, KIND_SERVICE, entry->value);
		else
			err = load_setting(loader, NULL, entry);
	}
	return err;
}

static int load_file(const struct run_options *options, struct config *config, struct error *error)
{
	struct loader loader = {.config = config,
				.error = error,
				.has_fleet = json_object_get(options->agent, "fleet")};
	int err = document_read(options->file, &loader.document, error);

	if (!err)
		err = load_root(&loader);
	document_clear(&loader.document);
	return err;
}

int config_load(const struct run_options *options, struct config **config, struct error *error)
{
	AUTO_CONFIG struct config *loaded = config_new();
	const char *key;
	json_t *value;
	size_t i;

	if (options->file && load_file(options, loaded, error))
		return -EINVAL;
	json_object_foreach(options->agent, key, value)
		if (config_set_agent(loaded, key, json_string_value(value), error))
			return -EINVAL;
	json_array_foreach(options->circuits, i, value)
		if (config_add_json(loaded, value, error))
			return -EINVAL;
	if (config_check_fleet(loaded, error))
		return -EINVAL;
	*config = TAKE(loaded);
	return 0;
}
