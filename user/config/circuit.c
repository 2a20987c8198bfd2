/* Builds, changes and compares circuits. */
#include "config/circuit.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "config/config.h"
#include "config/conflicts.h"
#include "config/setting.h"

const char *circuit_kind_name(enum circuit_kind kind)
{
	return kind == KIND_SERVICE ? "service" : "upstream";
}

int circuit_config_blame(const struct circuit_config *circuit, struct error *error)
{
	return error_prefix(error, -EINVAL, "%s \"%s\": ", circuit_kind_name(circuit->kind),
			    circuit->name);
}

static struct circuit_config *allocate(enum circuit_kind kind, const char *name)
{
	struct circuit_config *circuit = must(calloc(1, sizeof(*circuit)));

	snprintf(circuit->name, sizeof(circuit->name), "%s", name);
	circuit->kind = kind;
	circuit->given = must(json_object());
	circuit->references = 1;
	return circuit;
}

int circuit_config_new(enum circuit_kind kind, const char *name, struct circuit_config **circuit,
		       struct error *error)
{
	if (!text_only(name, TEXT_ALNUM "-_.") || !strspn(name, TEXT_ALNUM) ||
	    strlen(name) >= CIRCUIT_NAME_SIZE) {
		error_set(error, -EINVAL,
			  "bad %s name \"%.80s\"; use up to %d letters, digits, dots, - and _, "
			  "starting with a letter or digit",
			  circuit_kind_name(kind), name, CIRCUIT_NAME_SIZE - 1);
		return -EINVAL;
	}
	*circuit = allocate(kind, name);
	return 0;
}

struct circuit_config *circuit_config_ref(struct circuit_config *circuit)
{
	circuit->references++;
	return circuit;
}

void circuit_config_unref(struct circuit_config *circuit)
{
	if (!circuit || --circuit->references)
		return;
	for (size_t i = 0; i < circuit->target_count; i++)
		target_clear(&circuit->targets[i]);
	free(circuit->targets);
	json_decref(circuit->given);
	settings_clear(circuit_table, &circuit->settings);
	free(circuit);
}

static struct target *next_target(struct circuit_config *circuit)
{
	circuit->targets =
		array_grow(circuit->targets, circuit->target_count, sizeof(struct target));
	return &circuit->targets[circuit->target_count++];
}

static int add_target(struct circuit_config *circuit, const char *text, struct error *error)
{
	struct target *target;

	if (circuit->target_count == CONFIG_MAX_TARGETS)
		return error_set(error, -EINVAL, "more than %d targets; use prefixes",
				 CONFIG_MAX_TARGETS);
	target = next_target(circuit);
	if (target_parse(text, target, error))
		return error_prefix(error, -EINVAL, "bad target: ");
	if (target->form == TARGET_LOCAL && circuit->kind == KIND_UPSTREAM)
		return error_set(error, -EINVAL,
				 "target \"%s\" has no host, which only a service may leave out; "
				 "write 127.0.0.1%s for an upstream on this host",
				 target->text, target->text);
	return 0;
}

int circuit_config_add_targets(struct circuit_config *circuit, const char *text,
			       struct error *error)
{
	AUTO_FREE char *copy = must(strdup(text));
	char *cursor = copy, *item;

	while ((item = list_next(&cursor)))
		if (add_target(circuit, item, error))
			return circuit_config_blame(circuit, error);
	return 0;
}

int circuit_config_set(struct circuit_config *circuit, const char *key, const char *text,
		       struct error *error)
{
	const struct setting *setting = setting_find(circuit_table, key);
	struct suggestion suggestion = {.word = key};

	if (setting && setting_record(setting, text, circuit->given, error))
		return circuit_config_blame(circuit, error);
	if (setting)
		return 0;

	error_set(error, -EINVAL, "unknown setting \"%.80s\" in %s \"%s\"", key,
		  circuit_kind_name(circuit->kind), circuit->name);
	if (setting_find(agent_table, key))
		return error_append(error, -EINVAL, "; it belongs at the top level of the file");
	suggestion_offer(&suggestion, "targets");
	setting_suggest(circuit_table, &suggestion);
	return suggestion_append(&suggestion, "`shunt help settings` lists them", -EINVAL, error);
}

/* A second's worth of the rate, rounded up. */
static json_t *default_burst(const struct setting *burst, const char *rate)
{
	double amount = ceil(setting_amount(setting_find(circuit_table, burst->refines), rate));

	if (burst->type == &type_burst)
		return json_sprintf("%.0f", amount);
	if (fmod(amount, 1e6) == 0)
		return json_sprintf("%.0fMB", amount / 1e6);
	return json_sprintf("%.0fB", amount);
}

/* Of open-for and max-open-for, a default gives way to the one that was given. */
static void reconcile_open_times(const struct circuit_config *circuit, json_t *texts)
{
	const struct setting *time = setting_find(circuit_table, "open-for");
	json_t *first = json_object_get(texts, "open-for");
	json_t *longest = json_object_get(texts, "max-open-for");

	if (setting_amount(time, json_string_value(first)) <=
	    setting_amount(time, json_string_value(longest)))
		return;
	if (json_object_get(circuit->given, "open-for"))
		json_object_set(texts, "max-open-for", first);
	else
		json_object_set(texts, "open-for", longest);
}

json_t *circuit_config_in_force(const struct circuit_config *circuit)
{
	json_t *texts = settings_with_presets(circuit_table, circuit->given);

	FOR_EACH_SETTING(setting, circuit_table) {
		bool is_burst = setting->type == &type_burst || setting->type == &type_byte_burst;
		json_t *rate = is_burst ? json_object_get(texts, setting->refines) : NULL;

		if (json_object_get(circuit->given, setting->key))
			continue;
		if (rate)
			json_object_set_new(texts, setting->key,
					    default_burst(setting, json_string_value(rate)));
		if ((setting->flags & OFF_FOR_SERVICES) && circuit->kind == KIND_SERVICE)
			json_object_set_new(texts, setting->key, json_string("off"));
	}
	reconcile_open_times(circuit, texts);
	return texts;
}

static void fill_settings(struct circuit_config *circuit)
{
	json_auto_t *texts = circuit_config_in_force(circuit);

	settings_fill(circuit_table, texts, &circuit->settings);
}

int circuit_config_finish(struct circuit_config *circuit, const char **culprit, struct error *error)
{
	*culprit = "targets";
	if (!circuit->target_count) {
		error_set(error, -EINVAL, "no targets; give at least one, such as 10.0.0.7:8080");
		return circuit_config_blame(circuit, error);
	}
	fill_settings(circuit);
	return conflicts_check(circuit, culprit, error) ? circuit_config_blame(circuit, error) : 0;
}

struct circuit_config *circuit_config_discovery(const char *name)
{
	struct circuit_config *circuit = allocate(KIND_UPSTREAM, name);

	json_object_set_new(circuit->given, "mode", json_string("observe"));
	fill_settings(circuit);
	return circuit;
}

static int set_all(struct circuit_config *circuit, const json_t *texts, struct error *error)
{
	const char *key;
	json_t *text;

	if (texts && !json_is_object(texts))
		return error_set(error, -EINVAL, "\"settings\" must be an object of texts");
	json_object_foreach((json_t *)texts, key, text) {
		if (!json_is_string(text))
			return error_set(error, -EINVAL, "the value of \"%.80s\" must be text",
					 key);
		if (circuit_config_set(circuit, key, json_string_value(text), error))
			return -EINVAL;
	}
	return 0;
}

int circuit_config_from_json(const json_t *json, struct circuit_config **circuit,
			     struct error *error)
{
	const char *name = json_string_value(json_object_get(json, "name"));
	const char *kind = json_string_value(json_object_get(json, "kind"));
	AUTO_CIRCUIT_CONFIG struct circuit_config *built = NULL;
	const char *culprit;
	json_t *target;
	size_t i;

	if (!name || !kind)
		return error_set(error, -EINVAL, "a circuit needs a \"name\" and a \"kind\"");
	if (strcmp(kind, "upstream") != 0 && strcmp(kind, "service") != 0)
		return error_set(error, -EINVAL,
				 "\"%.80s\" is no kind of circuit; write upstream or service",
				 kind);
	if (circuit_config_new(strcmp(kind, "service") ? KIND_UPSTREAM : KIND_SERVICE, name, &built,
			       error))
		return -EINVAL;
	json_array_foreach(json_object_get(json, "targets"), i, target) {
		if (!json_is_string(target))
			return error_set(error, -EINVAL, "each of \"targets\" must be text");
		if (circuit_config_add_targets(built, json_string_value(target), error))
			return -EINVAL;
	}
	if (set_all(built, json_object_get(json, "settings"), error) ||
	    circuit_config_finish(built, &culprit, error))
		return -EINVAL;
	*circuit = TAKE(built);
	return 0;
}

json_t *circuit_config_to_json(const struct circuit_config *circuit)
{
	json_t *targets = json_array();

	for (size_t i = 0; i < circuit->target_count; i++)
		json_array_append_new(targets, json_string(circuit->targets[i].text));
	return must(json_pack("{s:s, s:s, s:o, s:o}", "name", circuit->name, "kind",
			      circuit_kind_name(circuit->kind), "targets", targets, "settings",
			      json_copy(circuit->given)));
}

int circuit_config_change(const struct circuit_config *old, const json_t *changes,
			  struct circuit_config **changed, struct error *error)
{
	AUTO_CIRCUIT_CONFIG struct circuit_config *circuit = allocate(old->kind, old->name);
	const char *culprit;

	for (size_t i = 0; i < old->target_count; i++)
		*next_target(circuit) = target_copy(&old->targets[i]);
	json_object_update(circuit->given, old->given);
	if (set_all(circuit, changes, error))
		return -EINVAL;
	/* Turning a rate off takes its burst along. */
	FOR_EACH_SETTING(setting, circuit_table)
		if (setting->refines && json_object_get(changes, setting->refines) &&
		    !json_object_get(circuit->given, setting->refines) &&
		    !json_object_get(changes, setting->key))
			json_object_del(circuit->given, setting->key);
	if (circuit_config_finish(circuit, &culprit, error))
		return -EINVAL;
	*changed = TAKE(circuit);
	return 0;
}

bool circuit_config_same_targets(const struct circuit_config *a, const struct circuit_config *b)
{
	if (a->target_count != b->target_count)
		return false;
	for (size_t i = 0; i < a->target_count; i++)
		if (strcmp(a->targets[i].text, b->targets[i].text) != 0)
			return false;
	return true;
}

bool circuit_config_equal(const struct circuit_config *a, const struct circuit_config *b)
{
	return a == b || (!strcmp(a->name, b->name) && a->kind == b->kind &&
			  json_equal(a->given, b->given) && circuit_config_same_targets(a, b));
}
