/* Settings that are each valid, but make no sense together: errors where they can never work,
 * warnings where they only wait for another setting. */
#include "config/conflicts.h"

#include <errno.h>
#include <string.h>

#include "config/setting.h"

/* What limit_make() takes. */
#define MAX_FILL_SECONDS (365 * 86400.0)

/* The text of a setting that was given and is not off, or NULL. */
static const char *turned_on(const struct circuit_config *circuit, const char *key)
{
	const char *text = json_string_value(json_object_get(circuit->given, key));

	return text && strcmp(text, "off") != 0 ? text : NULL;
}

static const char *first_turned_on(const struct circuit_config *circuit, enum setting_flag flag)
{
	FOR_EACH_SETTING(setting, circuit_table)
		if ((setting->flags & flag) && turned_on(circuit, setting->key))
			return setting->key;
	return NULL;
}

static double amount_of(const struct circuit_config *circuit, const char *key)
{
	return setting_amount(setting_find(circuit_table, key), turned_on(circuit, key));
}

static bool is_udp_only(const struct circuit_config *circuit)
{
	for (size_t i = 0; i < circuit->target_count; i++)
		if (circuit->targets[i].place.transport == IPPROTO_TCP)
			return false;
	return true;
}

static int check_setting(const struct circuit_config *circuit, const struct setting *setting,
			 struct error *error)
{
	enum protocol protocol = circuit->settings.protocol;
	const char *key = setting->key;
	bool names_protocol =
		!strcmp(key, "protocol") && (protocol == PROTOCOL_HTTP || protocol == PROTOCOL_TLS);

	if ((setting->flags & SERVICE_ONLY) && circuit->kind != KIND_SERVICE)
		return error_set(error, -EINVAL,
				 "%s is for services only; remove it, or exempt the callers", key);
	if ((names_protocol || (setting->flags & (NEEDS_TCP | NEEDS_REQUESTS))) &&
	    is_udp_only(circuit))
		return error_set(error, -EINVAL,
				 "%s %.40s needs TCP, but every target is UDP; remove it", key,
				 turned_on(circuit, key));
	if ((setting->flags & NEEDS_REQUESTS) &&
	    (protocol == PROTOCOL_TLS || protocol == PROTOCOL_OPAQUE))
		return error_set(
			error, -EINVAL,
			"%s needs to see requests, but protocol %s shows only connections; "
			"remove it, or limit connections with max-connections or connect-rate",
			key, turned_on(circuit, "protocol"));
	if (setting->refines && !turned_on(circuit, setting->refines))
		return error_set(error, -EINVAL, "%s means nothing without %s; set %s too", key,
				 setting->refines, setting->refines);
	if ((setting->type == &type_burst || setting->type == &type_byte_burst) &&
	    amount_of(circuit, key) / amount_of(circuit, setting->refines) > MAX_FILL_SECONDS)
		return error_set(error, -EINVAL,
				 "%s %s would take over a year to refill; lower it, or raise %s",
				 key, turned_on(circuit, key), setting->refines);
	return 0;
}

static int check_order(const struct circuit_config *circuit, const char **culprit,
		       struct error *error)
{
	static const struct {
		const char *lower, *upper;
		bool may_equal;
	} pairs[] = {
		{"open-for", "max-open-for", true},
		{"slow-after", "timeout", false},
		{"target-latency", "timeout", false},
		{0},
	};

	for (__typeof__(&pairs[0]) pair = pairs; pair->lower; pair++) {
		const char *lower = turned_on(circuit, pair->lower);
		const char *upper = turned_on(circuit, pair->upper);
		double gap;

		if (!lower || !upper)
			continue;
		gap = amount_of(circuit, pair->upper) - amount_of(circuit, pair->lower);
		if (gap > 0 || (gap == 0 && pair->may_equal))
			continue;
		*culprit = pair->lower;
		return error_set(error, -EINVAL, "%s %s must be %s %s %s; change one of them",
				 pair->lower, lower, pair->may_equal ? "at most" : "less than",
				 pair->upper, upper);
	}
	return 0;
}

int conflicts_check(const struct circuit_config *circuit, const char **culprit, struct error *error)
{
	FOR_EACH_SETTING(setting, circuit_table) {
		if (turned_on(circuit, setting->key) && check_setting(circuit, setting, error)) {
			*culprit = setting->key;
			return -EINVAL;
		}
	}
	return check_order(circuit, culprit, error);
}

const char *circuit_config_needs_requests(const struct circuit_config *circuit)
{
	return first_turned_on(circuit, NEEDS_REQUESTS);
}

static bool limits_clients(const struct settings *settings)
{
	for (int meter = 0; meter < METER_COUNT; meter++)
		if (settings->client_rates[meter].per_second > 0)
			return true;
	return settings->client_max_connections;
}

static void warn_idle(const struct circuit_config *circuit, const char *key, const char *remedy,
		      json_t *warnings)
{
	json_array_append_new(warnings, json_sprintf("%s: %s has no effect until you set %s",
						     circuit->name, key, remedy));
}

void circuit_config_warn(const struct circuit_config *circuit, json_t *warnings)
{
	const struct settings *settings = &circuit->settings;
	const char *breaker_key = first_turned_on(circuit, NEEDS_BREAKER);

	if (breaker_key && !settings->breaker)
		warn_idle(circuit, breaker_key, "breaker on", warnings);
	if (settings->prefer.count && !settings->target_latency_ns)
		warn_idle(circuit, "prefer", "target-latency", warnings);
	if (settings->proxies.count && !limits_clients(settings))
		warn_idle(circuit, "proxies", "a client- limit", warnings);
}
