/* Settings that are each valid, but make no sense together: errors where they can never work,
 * warnings where they only wait for another setting. */
#include "config/conflicts.h"

#include <errno.h>
#include <string.h>

#include "config/relay.h"
#include "config/setting.h"
#include "core/sight.h"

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

/* What a setting that is on lacks on an endpoint of this kind; NULL if it may work there. */
static const char *unmet_need(const struct circuit_config *circuit, const struct setting *setting,
			      enum protocol protocol, bool udp)
{
	const struct settings *settings = &circuit->settings;
	bool turns = turns_are_calls(settings);
	bool http = setting->flags & NEEDS_HTTP ||
		    (setting->type == &type_check && checks_by_http(settings));

	if (http && protocol > PROTOCOL_HTTP)
		return "plain HTTP/1";
	if (udp && setting->flags & (NEEDS_REQUESTS | NEEDS_ANSWERS) && protocol == PROTOCOL_OPAQUE)
		return "to see requests, which over UDP takes DNS";
	if (setting->flags & NEEDS_REQUESTS && protocol_takes_turns(protocol) && !turns)
		return "to see requests, or the turns that timeout or slow-after shows";
	/* `all` also ends WebSockets and subscriptions. */
	if (!strcmp(setting->key, "cut") && !udp && protocol && protocol <= PROTOCOL_DNS &&
	    (settings->cut == CUT_IDLE || (settings->cut == CUT_ALL && protocol == PROTOCOL_DNS)))
		return "TLS, opaque or SQL connections, as other requests are refused anyway";
	return NULL;
}

static int check_setting(const struct circuit_config *circuit, const struct setting *setting,
			 struct error *error)
{
	enum protocol protocol = circuit->settings.protocol;
	const char *key = setting->key;
	const char *need = unmet_need(circuit, setting, protocol, is_udp_only(circuit));
	bool tcp_protocol = !strcmp(key, "protocol") && protocol != PROTOCOL_AUTO &&
			    protocol != PROTOCOL_DNS && protocol != PROTOCOL_OPAQUE;

	if ((setting->flags & SERVICE_ONLY) && circuit->kind != KIND_SERVICE)
		return error_set(error, -EINVAL,
				 "%s is for services only; remove it, or exempt the callers", key);
	if ((tcp_protocol || (setting->flags & (NEEDS_TCP | NEEDS_HTTP))) && is_udp_only(circuit))
		return error_set(error, -EINVAL,
				 "%s %.40s needs TCP, but every target is UDP; remove it", key,
				 turned_on(circuit, key));
	if (need)
		return error_set(error, -EINVAL,
				 "%s needs %s, but protocol is %s; remove one of them", key, need,
				 turned_on(circuit, "protocol"));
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
	return check_order(circuit, culprit, error)
		       ?: relay_settings_check(circuit, culprit, error);
}

void circuit_config_warn_unmet(const struct circuit_config *circuit, enum protocol protocol,
			       bool udp, const char *where, json_t *warnings)
{
	FOR_EACH_SETTING(setting, circuit_table) {
		const char *need = turned_on(circuit, setting->key)
					   ? unmet_need(circuit, setting, protocol, udp)
					   : NULL;

		if (need)
			json_array_append_new(
				warnings, json_sprintf("%s: %s has no effect on %s: it needs %s",
						       circuit->name, setting->key, where, need));
	}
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
	if (relay_settings_first(circuit) && !circuit_config_is_relayed(circuit))
		warn_idle(circuit, relay_settings_first(circuit), "mode enforce", warnings);
	if (settings->prefer.count && !settings->target_latency_ns)
		warn_idle(circuit, "prefer", "target-latency", warnings);
	if (settings->proxies.count && !limits_clients(settings))
		warn_idle(circuit, "proxies", "a client- limit", warnings);
}
