/* Circuits and whole configurations: defaults, conflicts, changes and drift. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "base/unused.h"
#include "config/config.h"
#include "config/setting.h"
#include "expect.h"

static struct error error;

/* "key=value key=value" as {key: value} */
static json_t *texts(const char *pairs)
{
	AUTO_FREE char *copy = strdup(pairs);
	json_t *object = json_object();

	for (char *cursor = copy, *pair; (pair = strtok_r(NULL, " ", &cursor));) {
		const char *key = strsep(&pair, "=");

		json_object_set_new(object, key, json_string(pair));
	}
	return object;
}

static int add(struct config *config, const char *kind, const char *name, const char *targets,
	       const char *pairs)
{
	json_auto_t *json = json_pack("{s:s, s:s, s:[s], s:o}", "kind", kind, "name", name,
				      "targets", targets, "settings", texts(pairs));

	return config_add_json(config, json, &error);
}

static int change(struct config *config, const char *pairs)
{
	json_auto_t *changes = texts(pairs);

	return config_change(config, "api", changes, &error);
}

static struct config *with_api(const char *pairs)
{
	struct config *config = config_new();

	assert_int_equal(add(config, "upstream", "api", "10.0.0.7:80", pairs), 0);
	return config;
}

static const struct settings *api(const struct config *config)
{
	return &config_find(config, "api")->settings;
}

static bool fails_on(const struct settings *settings, int status)
{
	return settings->fail_on[(status - 100) / 64] >> (status - 100) % 64 & 1;
}

static void defaults_are_the_documented_ones(UNUSED void **state)
{
	AUTO_CONFIG struct config *config = with_api("");
	const struct settings *settings = api(config);

	assert_true(settings->breaker && settings->failures == 5 && settings->probes == 3);
	assert_true(settings->failure_rate == 0.5 && settings->max_open == 1);
	assert_true(settings->window_ns == 10 * SECOND_NS && settings->min_calls == 20);
	assert_true(settings->open_for_ns == 5 * SECOND_NS &&
		    settings->max_open_for_ns == 60 * SECOND_NS);
	assert_true(settings->connect_timeout_ns == 3500 * MS_NS && !settings->timeout_ns);
	for (int status = 100; status < 600; status++)
		assert_int_equal(fails_on(settings, status),
				 status >= 500 && status != 501 && status != 505);
	assert_int_equal(add(config, "service", "web", ":80", ""), 0);
	assert_false(config_find(config, "web")->settings.breaker);
}

static void both_ends_of_every_range_are_taken(UNUSED void **state)
{
	json_auto_t *given = json_object();

	FOR_EACH_SETTING(setting, circuit_table) {
		if (!setting->min)
			continue;
		assert_int_equal(setting_record(setting, setting->min, given, &error), 0);
		assert_int_equal(setting_record(setting, setting->max, given, &error), 0);
		assert_true(setting_amount(setting, setting->min) > 0);
		assert_true(setting_record(setting, "0", given, &error));
	}
}

static void default_burst_is_a_seconds_worth_and_at_least_one(UNUSED void **state)
{
	AUTO_CONFIG struct config *config =
		with_api("rate=1/d connect-rate=500/s byte-rate=1Gbit/s client-byte-rate=1TB/s");

	assert_true(api(config)->rates[METER_CALLS].burst == 1);
	assert_true(api(config)->rates[METER_CONNECTS].burst == 500);
	assert_true(api(config)->rates[METER_BYTES].burst == 125e6);
	assert_true(api(config)->client_rates[METER_BYTES].burst == 1e12);
	assert_int_equal(change(config, "connect-rate=20/s"), 0);
	assert_true(api(config)->rates[METER_CONNECTS].burst == 20);
}

static void default_open_times_give_way_to_the_given_one(UNUSED void **state)
{
	AUTO_CONFIG struct config *longer = with_api("open-for=2min");
	AUTO_CONFIG struct config *shorter = with_api("max-open-for=1s");

	assert_int_equal(api(longer)->max_open_for_ns, 120 * SECOND_NS);
	assert_int_equal(api(shorter)->open_for_ns, SECOND_NS);
}

static void off_turns_off_and_default_restores(UNUSED void **state)
{
	AUTO_CONFIG struct config *config = with_api("rate=5/s burst=9 probes=7 failures=2");

	assert_int_equal(
		change(config, "rate=off probes=off failures=off fail-on=off breaker=false"), 0);
	assert_true(api(config)->rates[METER_CALLS].burst == 0 && api(config)->probes == 3);
	assert_true(!api(config)->failures && !fails_on(api(config), 500) && !api(config)->breaker);
	assert_int_equal(change(config, "failures=default fail-on=429,5xx"), 0);
	assert_int_equal(api(config)->failures, 5);
	assert_true(fails_on(api(config), 429) && fails_on(api(config), 599));
}

static void refused_change_names_the_reason_and_changes_nothing(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"failures=1 burst=5", "burst means nothing without rate"},
		{"slow-rate=10%", "without slow-after"},
		{"rate=1/d burst=400", "over a year"},
		{"open-for=10s max-open-for=5s", "open-for 10s must be at most max-open-for 5s"},
		{"slow-after=1000ms", "less than timeout 1s"},
		{"target-latency=2s", "less than timeout 1s"},
		{"timeout=off protocol=tls max-inflight=4", "max-inflight needs to see requests"},
		{"protocol=redis fail-on=500", "fail-on needs plain HTTP/1, but protocol is redis"},
		{"protocol=tls health-check=/up", "health-check needs plain HTTP/1"},
		{"health-check=up", "write tcp, or a path"},
		{"protocol=http cut=idle", "cut needs TLS, opaque or SQL"},
		{"exempt-paths=/health", "services only"},
		{"probes=1001", "1 to 1000"},
		{"byte-rate=1bit/s", "1B/s to"},
		{"fail-on=504-500", "not an HTTP status"},
		{"callers=,", "empty"},
		{"failure_rte=5%", "did you mean \"failure-rate\"?"},
	};
	AUTO_CONFIG struct config *config = with_api("timeout=1s");
	const struct settings *before = api(config);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(change(config, cases[i][0]));
		assert_says(error, cases[i][1]);
		assert_ptr_equal(api(config), before);
	}
}

static void settings_for_tcp_need_one_tcp_target(UNUSED void **state)
{
	AUTO_CONFIG struct config *config = config_new();

	assert_true(add(config, "service", "dns", ":53/udp", "max-connections=5"));
	assert_says(error, "every target is UDP");
	assert_true(add(config, "service", "dns", ":53/udp", "protocol=http"));
	assert_int_equal(add(config, "service", "dns", ":53/udp,:53", "max-connections=5"), 0);
}

static void datagrams_have_requests_only_if_they_may_be_dns(UNUSED void **state)
{
	AUTO_CONFIG struct config *config = config_new();

	assert_true(add(config, "upstream", "a", "10.0.0.7:1/udp", "protocol=redis"));
	assert_true(add(config, "upstream", "a", "10.0.0.7:1/udp", "protocol=opaque timeout=1s"));
	assert_says(error, "over UDP takes DNS");
	assert_int_equal(add(config, "upstream", "a", "10.0.0.7:1/udp",
			     "protocol=dns max-inflight=4 connect-timeout=1s"),
			 0);
	assert_int_equal(add(config, "upstream", "b", "10.0.0.7:1",
			     "protocol=tls max-inflight=4 timeout=1s"),
			 0);
}

static void settings_that_wait_for_another_are_warned_of(UNUSED void **state)
{
	AUTO_CONFIG struct config *config =
		with_api("breaker=off failures=2 prefer=::1 proxies=::2");
	json_auto_t *warnings = json_array();

	circuit_config_warn(config_find(config, "api"), warnings);
	assert_int_equal(json_array_size(warnings), 3);
	assert_int_equal(change(config, "breaker=on target-latency=1s client-rate=1/s"), 0);
	circuit_config_warn(config_find(config, "api"), warnings);
	assert_int_equal(json_array_size(warnings), 3);
}

static void names_and_targets_are_unique_and_safe(UNUSED void **state)
{
	AUTO_CONFIG struct config *config = with_api("");

	assert_true(add(config, "service", "api", ":80", ""));
	assert_says(error, "already exists");
	assert_true(add(config, "upstream", "b", "10.0.0.8:80,[::ffff:10.0.0.7]:80/tcp", ""));
	assert_says(error, "10.0.0.7:80 already belongs to \"api\"");
	assert_true(add(config, "upstream", "b", "10.0.0.8:80,10.0.0.8:80", ""));
	assert_says(error, "listed twice");
	assert_true(add(config, "upstream", "a\"b", "10.0.0.8:80", ""));
	assert_true(add(config, "upstream", "-b", "10.0.0.8:80", ""));
	assert_true(add(config, "upstream", "b", ":80", ""));
	assert_int_equal(add(config, "upstream", "b", "10.0.0.8:80,10.0.0.7:80/udp", ""), 0);
}

static void copy_changes_alone_and_shows_its_drift(UNUSED void **state)
{
	AUTO_CONFIG struct config *loaded = with_api("failures=3");
	AUTO_CONFIG struct config *running = NULL;
	json_auto_t *drift = NULL;
	AUTO_FREE char *text = NULL;

	assert_int_equal(add(loaded, "upstream", "old", "10.0.0.8:80", ""), 0);
	assert_int_equal(add(loaded, "upstream", "same", "10.0.0.9:80", ""), 0);
	running = config_copy(loaded);
	assert_int_equal(config_remove(running, "old", &error), 0);
	assert_true(add(loaded, "upstream", "new", "10.0.0.8:80", ""));
	assert_int_equal(add(running, "upstream", "new", "10.0.0.8:80", ""), 0);
	assert_int_equal(change(running, "failures=4"), 0);
	assert_ptr_equal(config_find(running, "same"), config_find(loaded, "same"));
	drift = config_drift(loaded, running);
	text = json_dumps(drift, JSON_COMPACT);
	assert_string_equal(text,
			    "[\"api: failures is 4, not 3\",\"new: added\",\"old: removed\"]");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_the_documented_ones),
		cmocka_unit_test(both_ends_of_every_range_are_taken),
		cmocka_unit_test(default_burst_is_a_seconds_worth_and_at_least_one),
		cmocka_unit_test(default_open_times_give_way_to_the_given_one),
		cmocka_unit_test(off_turns_off_and_default_restores),
		cmocka_unit_test(refused_change_names_the_reason_and_changes_nothing),
		cmocka_unit_test(settings_for_tcp_need_one_tcp_target),
		cmocka_unit_test(datagrams_have_requests_only_if_they_may_be_dns),
		cmocka_unit_test(settings_that_wait_for_another_are_warned_of),
		cmocka_unit_test(names_and_targets_are_unique_and_safe),
		cmocka_unit_test(copy_changes_alone_and_shows_its_drift),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
