/* The fleet's logic that needs no server: URLs, demand, shares, quorums, and checks on answers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/memory.h"
#include "base/unused.h"
#include "bucket.h"
#include "config/fleet.h"
#include "datapath/pace.h"
#include "expect.h"
#include "fleet/answer.h"
#include "fleet/quorum.h"

#define ID "00000000000000a1"
#define HEAD "{'hosts':2,'absent':0,'wants_report':false,'epoch':'1.2','changes':3,"

/* JSON is easier to read here with single quotes. */
static char *requote(const char *text)
{
	char *copy = must(strdup(text));

	for (char *c = copy; (c = strchr(c, '\''));)
		*c = '"';
	return copy;
}

static int parse(const char *text, struct answer *answer)
{
	AUTO_FREE char *json = requote(text);
	struct error error;

	return answer_parse(json, strlen(json), answer, &error);
}

static void urls_are_read_and_printed_without_their_password(void **state UNUSED)
{
	static const char *const cases[][4] = {
		{"redis://Cache.internal", "redis://cache.internal:6379", NULL, NULL},
		{"valkey://10.0.0.5:7000/2", "redis://10.0.0.5:7000/2", NULL, NULL},
		{"redis://:s3cret@[fd00::5]/", "redis://[fd00::5]:6379", NULL, "s3cret"},
		{"redis://s3cret@h", "redis://h:6379", NULL, "s3cret"},
		{"redis://me:s3cret%40+/@:\"x@h:1", "redis://h:1", "me", "s3cret@+/@:\"x"},
		{"/run/redis.sock", "unix:///run/redis.sock", NULL, NULL},
		{"unix://me:s3cret@/run/r.sock?db=4", "unix:///run/r.sock?db=4", "me", "s3cret"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_CONFIG struct config *config = config_new();
		const struct fleet_server *server = &config->agent.fleet.server;
		AUTO_FREE char *yaml = NULL;
		struct error error;

		assert_int_equal(config_set_agent(config, "fleet", cases[i][0], &error), 0);
		assert_string_equal(server->text, cases[i][1]);
		assert_string_equal(server->user ?: "-", cases[i][2] ?: "-");
		assert_string_equal(server->password ?: "-", cases[i][3] ?: "-");
		yaml = config_to_yaml(config);
		assert_null(strstr(yaml, "s3cret"));
	}
}

static void no_error_quotes_a_password(void **state UNUSED)
{
	static const char *const cases[][3] = {
		{"fleet", "rediss://:s3cret@h", "TLS"},
		{"fleet", ":s3cret@h:6379", "expected a URL"},
		{"fleet", "redis://me:s3cret", "host or port"},
		{"fleet", "redis://:s3cret@h:70000", "host or port"},
		{"fleet", "redis://:s3cret@10.0.0.0/8/1", "database"},
		{"fleet", "redis://h?password=s3cret", "host or port"},
		{"fleet", "unix://:s3cret@run/r.sock", "full path"},
		{"fleet-password-file", "s3cret", "full path"},
		{"fleet:redis://:s3cret@h", "", "unknown top-level key"},
		{"xdp", "redis://:s3cret-that-is-too-long-to-be-quoted-in-full@h", "not a choice"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_CONFIG struct config *config = config_new();
		struct error error;

		assert_int_not_equal(config_set_agent(config, cases[i][0], cases[i][1], &error), 0);
		assert_says(error, cases[i][2]);
		assert_null(strstr(error.text, "s3cret"));
	}
}

static void demand_follows_a_step_within_a_second(void **state UNUSED)
{
	const struct settings settings = {.fleet_rate = {1000, 1000}};
	uint64_t calls = 5000, now_ns = SECOND_NS;
	struct lease lease = {0};

	lease_observe(&lease, &settings, calls, now_ns);
	assert_float_equal(lease.demand, 0, 0);
	for (uint64_t each_beat = 100; each_beat <= 10000; each_beat *= 10) {
		for (int beat = 0; beat < 4; beat++)
			lease_observe(&lease, &settings, calls += each_beat, now_ns += 250 * MS_NS);
		assert_float_equal(lease.demand, 4 * each_beat, 0.01);
	}
}

static void demand_for_a_low_rate_is_remembered_between_calls(void **state UNUSED)
{
	const struct settings settings = {.fleet_rate = {0.5, 1}};
	struct lease lease = {0};

	for (uint64_t beat = 1; beat < 800; beat++) {
		lease_observe(&lease, &settings, beat / 16, beat * 250 * MS_NS);
		if (beat > 200)
			assert_float_equal(lease.demand, 0.25, 0.04);
	}
}

static void expect_rate(struct rate rate, double per_second, double burst)
{
	assert_float_equal(rate.per_second, per_second, per_second / 1e5);
	assert_float_equal(rate.burst, burst, burst / 1e5);
}

static void a_share_takes_its_part_of_the_burst_and_stays_within_rate(void **state UNUSED)
{
	struct settings settings = {.fleet_rate = {1000, 200}};
	struct lease lease = {0};

	expect_rate(lease_rate(&lease, &settings), 50, 10);
	settings.fleet_start_rate = 1;
	expect_rate(lease_rate(&lease, &settings), 1, 1);
	lease.grant = (struct grant){WHOLE_SHARE / 4, 400, 1000};
	expect_rate(lease_rate(&lease, &settings), 100, 20);
	/* Whatever the server says, never more than this host's own settings allow. */
	lease.grant = (struct grant){WHOLE_SHARE, 1e9, 1e9};
	expect_rate(lease_rate(&lease, &settings), 1000, 200);
	settings.rates[METER_CALLS] = (struct rate){300, 300};
	expect_rate(lease_rate(&lease, &settings), 300, 200);
	lease.grant = (struct grant){1, 1e-5, 1e-5};
	expect_rate(lease_rate(&lease, &settings), 1 / 86400.0, 1);
}

static unsigned take_all(struct circuit *circuit, uint64_t now_ns)
{
	unsigned taken = 0;

	while (bucket_take(circuit->usage.buckets, circuit->rules.limits, 1, now_ns))
		taken++;
	return taken;
}

static void a_new_share_keeps_the_buckets_tokens_or_debt(void **state UNUSED)
{
	static struct control control;
	struct circuit circuit = {.rules.limits = {limit_make(10, 10, 0)}};
	struct tables tables = {.control = &control, .circuits = &circuit};
	uint64_t now_ns = SECOND_NS, mark;

	pace_set(&tables, 0, (struct rate){4, 8}, now_ns);
	mark = pace_mark(&tables, 0, now_ns);
	assert_int_equal(take_all(&circuit, now_ns), 8);
	assert_int_equal(pace_taken_since(&tables, 0, mark), 8);

	now_ns += 600 * MS_NS;
	pace_set(&tables, 0, (struct rate){1000, 1000}, now_ns);
	assert_int_equal(take_all(&circuit, now_ns), 2);

	/* A pipeline of 100 under a small share must not lock out a large one for 100 s. */
	pace_set(&tables, 0, (struct rate){1, 1}, now_ns);
	bucket_charge(circuit.usage.buckets, circuit.rules.limits, 100, now_ns);
	pace_set(&tables, 0, (struct rate){1000, 1000}, now_ns);
	assert_int_equal(take_all(&circuit, now_ns + 110 * MS_NS), 10);
}

static void a_quorum_rounds_up_and_is_never_one(void **state UNUSED)
{
	assert_int_equal(quorum_votes((struct quorum){.hosts = 3}, 2), 3);
	assert_int_equal(quorum_votes((struct quorum){.share = 0.1}, 30), 3);
	assert_int_equal(quorum_votes((struct quorum){.share = 0.1}, 31), 4);
	assert_int_equal(quorum_votes((struct quorum){.share = 1}, 1), 2);
}

static void an_answer_out_of_shape_or_range_is_refused(void **state UNUSED)
{
	static const char *const bad[] = {
		"",
		"[]",
		HEAD "'shares':[]}",
		HEAD "'shares':{},'tally':{}}",
		HEAD "'shares':{},'hosts':0}",
		HEAD "'shares':{},'absent':-1}",
		HEAD "'shares':{},'changes':1e300}",
		HEAD "'shares':{},'epoch':'\\u001b'}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		CLEANUP(answer_clear) struct answer answer = {0};

		assert_int_not_equal(parse(bad[i], &answer), 0);
	}
}

static void a_bad_grant_order_or_count_is_left_out_and_the_rest_kept(void **state UNUSED)
{
	CLEANUP(answer_clear) struct answer answer = {0};
	struct grant grant;
	struct order order;

	assert_int_equal(
		parse(HEAD
		      "'shares':{'ok':[5e8,100,200],'a':[0,1,1],'b':[2e9,1,1],'c':[1,0,1],"
		      "'d':[1,2,1]},'tally':{'ok ':3,'a ':-1,'b ':4294967298},'orders':{"
		      "'ok':{'id':'" ID "','state':'forced-open','host':'h','age_ms':5,'for_ms':9},"
		      "'a':{'id':'" ID "','state':'open','host':'h','age_ms':5,'for_ms':0},"
		      "'b':{'id':'" ID "','state':'closed','host':'\\n','age_ms':5,'for_ms':0},"
		      "'c':{'id':'" ID "','state':'closed','host':'h','age_ms':5,'for_ms':1e18},"
		      "'d':7}}",
		      &answer),
		0);
	assert_true(answer_grant(&answer, "ok", &grant) && grant.share == WHOLE_SHARE / 2);
	assert_true(answer_order(&answer, "ok", &order) && order.state == STATE_FORCED_OPEN);
	assert_int_equal(tally_count(answer.tally, "ok", NULL), 3);
	for (char name[] = "a"; name[0] <= 'e'; name[0]++) {
		assert_false(answer_grant(&answer, name, &grant));
		assert_false(answer_order(&answer, name, &order));
		assert_int_equal(tally_count(answer.tally, name, NULL), 0);
	}
}

static void a_roster_keeps_only_what_is_fit_to_print(void **state UNUSED)
{
	AUTO_FREE char *page = requote(
		"{'cursor':'17','members':{'" ID "':{'silent_ms':4,'leases':{'a':['100',2500,5e8]},"
		"'report':'{\\'host\\':\\'h\\',\\'instance\\':\\'i\\',"
		"\\'states\\':{\\'a\\':\\'open\\',\\'b\\':\\'odd\\',\\'c d\\':\\'open\\'}}'},"
		"'00000000000000a2':{'silent_ms':4,'leases':{},'report':'{'},'x':1}}");
	AUTO_FREE char *expected = requote(
		"{'" ID "':{'id':'" ID "','host':'h','instance':'i','silent_ms':4,'circuits':"
		"[{'name':'a','state':'open','fleet_rate':100.0,'demand':2.5,'share':0.5}]}}");
	json_auto_t *members = json_object();
	AUTO_FREE char *found = NULL;
	char cursor[TOKEN_SIZE];
	struct error error;

	assert_int_equal(roster_parse(page, strlen(page), members, cursor, &error), 0);
	found = json_dumps(members, JSON_COMPACT);
	assert_string_equal(found, expected);
	assert_string_equal(cursor, "17");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(urls_are_read_and_printed_without_their_password),
		cmocka_unit_test(no_error_quotes_a_password),
		cmocka_unit_test(demand_follows_a_step_within_a_second),
		cmocka_unit_test(demand_for_a_low_rate_is_remembered_between_calls),
		cmocka_unit_test(a_share_takes_its_part_of_the_burst_and_stays_within_rate),
		cmocka_unit_test(a_new_share_keeps_the_buckets_tokens_or_debt),
		cmocka_unit_test(a_quorum_rounds_up_and_is_never_one),
		cmocka_unit_test(an_answer_out_of_shape_or_range_is_refused),
		cmocka_unit_test(a_bad_grant_order_or_count_is_left_out_and_the_rest_kept),
		cmocka_unit_test(a_roster_keeps_only_what_is_fit_to_print),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
