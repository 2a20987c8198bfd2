/* The settings that route a circuit through the relay, and what they cannot go with. */
#include "config/relay.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "base/unused.h"

/* The daemon reads it, so the directory in which a command is typed means nothing. */
static int parse_answer_file(UNUSED const struct setting *setting, const char *text, void *field,
			     FILE *out, struct error *error)
{
	if (text[0] != '/' || !text_only(text, TEXT_ALNUM "/-_.+=,:@~% ") ||
	    strlen(text) >= PATH_MAX)
		return error_set(error, -EINVAL,
				 "\"%.80s\" is not a full path in plain characters, such as "
				 "/etc/shunt/empty.json",
				 text);
	*(char **)field = must(strdup(text));
	fputs(text, out);
	return 0;
}

const struct value_type type_answer_file = {"FILE", .parse = parse_answer_file,
					    .clear = cleanup_free};

const char *const relay_keys[] = {
	"idempotency-keys", "cache",	     "coalesce", "queue", "retries", "stale",
	"fallback",	    "fallback-file", NULL};

const char *relay_settings_first(const struct circuit_config *circuit)
{
	const char *const *key = relay_keys;

	while (*key && !json_object_get(circuit->given, *key))
		key++;
	return *key;
}

bool circuit_config_is_relayed(const struct circuit_config *circuit)
{
	return circuit->settings.mode == MODE_ENFORCE && relay_settings_first(circuit);
}

static bool is_target(const struct circuit_config *circuit, const struct place *place)
{
	for (size_t i = 0; i < circuit->target_count; i++) {
		const struct target *target = &circuit->targets[i];
		struct prefix prefix = {target->place.ip, target->bits};

		if (target->place.port == place->port && target->place.transport == IPPROTO_TCP &&
		    prefix_contains(&prefix, &place->ip))
			return true;
	}
	return false;
}

int relay_settings_check(const struct circuit_config *circuit, const char **culprit,
			 struct error *error)
{
	const struct settings *settings = &circuit->settings;
	const struct place *fallback = &settings->relay.fallback;
	const char *key = relay_settings_first(circuit);

	if (!key)
		return 0;
	*culprit = key;
	if (circuit->kind == KIND_SERVICE)
		return error_set(error, -EINVAL,
				 "%s is for upstreams only, as the relay would hide a service's "
				 "callers from it; remove it",
				 key);
	if (settings->refuse == REFUSE_DROP)
		return error_set(error, -EINVAL,
				 "%s needs the relay to hear of refusals; remove it, or set refuse "
				 "to reject",
				 key);
	*culprit = "fallback";
	if (fallback->transport && ip_is_any(&fallback->ip))
		return error_set(error, -EINVAL,
				 "fallback needs the standby's address, as in 127.0.0.1:8081");
	if (fallback->transport && is_target(circuit, fallback))
		return error_set(error, -EINVAL,
				 "fallback is one of the circuit's own targets; give another "
				 "address, or use retries");
	return 0;
}
