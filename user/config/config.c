/* Keeps a set of circuits valid as a whole, and tells how two sets differ. */
#include "config/config.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "config/setting.h"

static void fill_agent(struct config *config)
{
	json_auto_t *texts = settings_with_presets(agent_table, config->given);

	settings_clear(agent_table, &config->agent);
	config->agent = (struct agent_settings){0};
	settings_fill(agent_table, texts, &config->agent);
}

struct config *config_new(void)
{
	struct config *config = must(calloc(1, sizeof(*config)));

	config->given = must(json_object());
	config->positions = must(json_object());
	config->owners = must(json_object());
	fill_agent(config);
	return config;
}

static size_t caller_prefixes(const struct circuit_config *circuit)
{
	const struct settings *settings = &circuit->settings;

	return settings->callers.count + settings->exempt.count + settings->proxies.count +
	       settings->prefer.count;
}

static void put_at(struct config *config, size_t position, struct circuit_config *circuit)
{
	config->circuits[position] = circuit;
	json_object_set_new(config->positions, circuit->name, json_integer((json_int_t)position));
}

static void append(struct config *config, struct circuit_config *circuit)
{
	config->circuits = array_grow(config->circuits, config->circuit_count,
				      sizeof(struct circuit_config *));
	put_at(config, config->circuit_count++, circuit_config_ref(circuit));
	config->caller_prefixes += caller_prefixes(circuit);
}

struct config *config_copy(const struct config *config)
{
	struct config *copy = config_new();

	json_object_update(copy->given, config->given);
	fill_agent(copy);
	/* Shared until one of the two adds or removes a circuit: see own_owners(). */
	json_decref(copy->owners);
	copy->owners = json_incref(config->owners);
	for (size_t i = 0; i < config->circuit_count; i++)
		append(copy, config->circuits[i]);
	return copy;
}

static void own_owners(struct config *config)
{
	json_t *shared = config->owners;

	if (shared->refcount == 1)
		return;
	config->owners = must(json_copy(shared));
	json_decref(shared);
}

void config_free(struct config *config)
{
	if (!config)
		return;
	for (size_t i = 0; i < config->circuit_count; i++)
		circuit_config_unref(config->circuits[i]);
	free(config->circuits);
	settings_clear(agent_table, &config->agent);
	json_decref(config->given);
	json_decref(config->positions);
	json_decref(config->owners);
	free(config);
}

static size_t position_of(const struct config *config, const char *name)
{
	return json_integer_value(json_object_get(config->positions, name));
}

struct circuit_config *config_find(const struct config *config, const char *name)
{
	if (!json_object_get(config->positions, name))
		return NULL;
	return config->circuits[position_of(config, name)];
}

int config_get(const struct config *config, const char *name, struct circuit_config **circuit,
	       struct error *error)
{
	struct suggestion suggestion = {.word = name};

	*circuit = config_find(config, name);
	if (*circuit)
		return 0;
	for (size_t i = 0; i < config->circuit_count; i++)
		suggestion_offer(&suggestion, config->circuits[i]->name);
	error_set(error, -ENOENT, "no circuit is named \"%.80s\"", name);
	suggestion_append(&suggestion, "`shunt status` lists them", -ENOENT, error);
	return -ENOENT;
}

static int check_prefixes(size_t total, const struct circuit_config *circuit, struct error *error)
{
	if (total <= MAX_CALLER_PREFIXES)
		return 0;
	error_set(error, -EINVAL,
		  "more than %d prefixes of callers in all circuits; join them into wider ones",
		  MAX_CALLER_PREFIXES);
	return circuit_config_blame(circuit, error);
}

static void release_targets(struct config *config, const struct circuit_config *circuit)
{
	own_owners(config);
	for (size_t i = 0; i < circuit->target_count; i++)
		json_object_del(config->owners, circuit->targets[i].text);
}

/* Gives `circuit` its targets, in place of those of `old`, which may be NULL. */
static int claim_targets(struct config *config, const struct circuit_config *circuit,
			 const struct circuit_config *old, struct error *error)
{
	size_t others = json_object_size(config->owners) - (old ? old->target_count : 0);
	json_auto_t *name = must(json_string(circuit->name));
	json_auto_t *claims = must(json_object());

	if (others + circuit->target_count > CONFIG_MAX_TARGETS)
		return error_set(error, -EINVAL,
				 "more than %d targets in all circuits; use prefixes",
				 CONFIG_MAX_TARGETS);
	for (size_t i = 0; i < circuit->target_count; i++) {
		const char *target = circuit->targets[i].text;
		const json_t *owner = json_object_get(config->owners, target);

		if (owner && !json_equal(owner, name))
			return error_set(
				error, -EINVAL,
				"target %s already belongs to \"%s\"; keep it in one circuit",
				target, json_string_value(owner));
		if (json_object_get(claims, target))
			return error_set(error, -EINVAL, "target %s is listed twice; remove one",
					 target);
		json_object_set(claims, target, name);
	}
	own_owners(config);
	if (old)
		release_targets(config, old);
	return json_object_update(config->owners, claims);
}

int config_add(struct config *config, struct circuit_config *circuit, struct error *error)
{
	if (config_find(config, circuit->name))
		return error_set(error, -EINVAL,
				 "a circuit named \"%s\" already exists; choose another name",
				 circuit->name);
	if (config->circuit_count == CONFIG_MAX_CIRCUITS)
		return error_set(error, -EINVAL,
				 "more than %d circuits; let one circuit have several targets",
				 CONFIG_MAX_CIRCUITS);
	if (check_prefixes(config->caller_prefixes + caller_prefixes(circuit), circuit, error))
		return -EINVAL;
	if (claim_targets(config, circuit, NULL, error))
		return circuit_config_blame(circuit, error);
	append(config, circuit);
	return 0;
}

int config_add_json(struct config *config, const json_t *json, struct error *error)
{
	AUTO_CIRCUIT_CONFIG struct circuit_config *circuit = NULL;
	int err = circuit_config_from_json(json, &circuit, error);

	return err ? err : config_add(config, circuit, error);
}

int config_replace(struct config *config, struct circuit_config *circuit, struct error *error)
{
	struct circuit_config *old;
	size_t prefixes;
	int err = config_get(config, circuit->name, &old, error);

	if (err)
		return err;
	prefixes = config->caller_prefixes - caller_prefixes(old) + caller_prefixes(circuit);
	if (check_prefixes(prefixes, circuit, error))
		return -EINVAL;
	if (!circuit_config_same_targets(old, circuit) &&
	    claim_targets(config, circuit, old, error))
		return circuit_config_blame(circuit, error);
	config->caller_prefixes = prefixes;
	put_at(config, position_of(config, circuit->name), circuit_config_ref(circuit));
	circuit_config_unref(old);
	return 0;
}

int config_change(struct config *config, const char *name, const json_t *changes,
		  struct error *error)
{
	AUTO_CIRCUIT_CONFIG struct circuit_config *changed = NULL;
	struct circuit_config *old;
	int err = config_get(config, name, &old, error);

	if (!err)
		err = circuit_config_change(old, changes, &changed, error);
	return err ? err : config_replace(config, changed, error);
}

int config_remove(struct config *config, const char *name, struct error *error)
{
	struct circuit_config *circuit;
	int err = config_get(config, name, &circuit, error);

	if (err)
		return err;
	release_targets(config, circuit);
	config->circuit_count--;
	for (size_t i = position_of(config, name); i < config->circuit_count; i++)
		put_at(config, i, config->circuits[i + 1]);
	json_object_del(config->positions, name);
	config->caller_prefixes -= caller_prefixes(circuit);
	circuit_config_unref(circuit);
	return 0;
}

int config_set_agent(struct config *config, const char *key, const char *text, struct error *error)
{
	const struct setting *setting = setting_find(agent_table, key);
	struct suggestion suggestion = {.word = key};

	if (setting) {
		int err = setting_record(setting, text, config->given, error);

		fill_agent(config);
		return err;
	}
	error_set(error, -EINVAL, "unknown top-level key \"%.80s\"", key);
	if (setting_find(circuit_table, key) || !strcmp(key, "targets"))
		return error_append(error, -EINVAL, "; indent it under a circuit's name");
	suggestion_offer(&suggestion, "upstreams");
	suggestion_offer(&suggestion, "services");
	setting_suggest(agent_table, &suggestion);
	return suggestion_append(&suggestion, "circuits go under \"upstreams\" or \"services\"",
				 -EINVAL, error);
}

static const char *given_or_default(const struct circuit_config *circuit, const char *key)
{
	const char *text = json_string_value(json_object_get(circuit->given, key));

	return text ? text : "the default";
}

static void circuit_drift(const struct circuit_config *loaded, const struct circuit_config *running,
			  json_t *lines)
{
	if (loaded->kind != running->kind || !circuit_config_same_targets(loaded, running))
		json_array_append_new(
			lines, json_sprintf("%s: its kind or targets were changed", running->name));
	FOR_EACH_SETTING(setting, circuit_table) {
		const char *was = given_or_default(loaded, setting->key);
		const char *now = given_or_default(running, setting->key);

		if (strcmp(was, now) != 0)
			json_array_append_new(lines,
					      json_sprintf("%s: %s is %.200s, not %.200s",
							   running->name, setting->key, now, was));
	}
}

json_t *config_drift(const struct config *loaded, const struct config *running)
{
	json_t *lines = must(json_array());

	for (size_t i = 0; i < running->circuit_count; i++) {
		const struct circuit_config *now = running->circuits[i];
		const struct circuit_config *was = config_find(loaded, now->name);

		if (!was)
			json_array_append_new(lines, json_sprintf("%s: added", now->name));
		else if (was != now)
			circuit_drift(was, now, lines);
	}
	for (size_t i = 0; i < loaded->circuit_count; i++) {
		const char *name = loaded->circuits[i]->name;

		if (!config_find(running, name))
			json_array_append_new(lines, json_sprintf("%s: removed", name));
	}
	return lines;
}
