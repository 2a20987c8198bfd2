/* Quantities, targets and text, as people type them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "base/text.h"
#include "base/unused.h"
#include "config/target.h"
#include "config/units.h"
#include "expect.h"

static void quantities_read_as_typed_and_print_back_exactly(UNUSED void **state)
{
	static const struct {
		enum dimension dimension;
		const char *typed, *canonical;
		double amount;
	} cases[] = {
		{DIMENSION_RATE, "5 / min", "5/min", 5 / 60.0},
		{DIMENSION_RATE, "5/MIN", "5/min", 5 / 60.0},
		{DIMENSION_RATE, "5 per minute", "5/min", 5 / 60.0},
		{DIMENSION_RATE, "10K/sec", "10k/s", 10000},
		{DIMENSION_RATE, "100/5m", "100/5min", 100 / 300.0},
		{DIMENSION_RATE, "500rps", "500/s", 500},
		{DIMENSION_RATE, "0.1234567890123456789/s", "0.123456789012346/s",
		 0.123456789012346},
		{DIMENSION_TIME, "1.50 S", "1.5s", 1.5e9},
		{DIMENSION_TIME, " 250ms ", "250ms", 250e6},
		{DIMENSION_TIME, "100\u00b5s", "100us", 1e5},
		{DIMENSION_BYTE_RATE, "100MB/s", "100MB/s", 1e8},
		{DIMENSION_BYTE_RATE, "1gbit/s", "1Gbit/s", 125e6},
		{DIMENSION_BYTE_RATE, "8Mbps", "8Mbit/s", 1e6},
		{DIMENSION_SIZE, "1MiB", "1MiB", 1048576},
		{DIMENSION_SIZE, "64KB", "64kB", 64000},
		{DIMENSION_SHARE, "50 %", "50%", 0.5},
		{DIMENSION_COUNT, "010", "10", 10},
	};
	struct quantity first, again;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(quantity_parse(cases[i].dimension, cases[i].typed, &first, &error),
				 0);
		assert_string_equal(first.text, cases[i].canonical);
		assert_true(first.amount == cases[i].amount);
		assert_int_equal(quantity_parse(cases[i].dimension, first.text, &again, &error), 0);
		assert_true(again.amount == first.amount);
	}
}

static void bad_quantities_get_the_fix(UNUSED void **state)
{
	static const struct {
		enum dimension dimension;
		const char *typed, *words;
	} cases[] = {
		{DIMENSION_TIME, "30", "write 30s or 30ms"},
		{DIMENSION_RATE, "500", "write 500/s or 500/min"},
		{DIMENSION_SHARE, "0.5", "write 50%"},
		{DIMENSION_TIME, "1,5s", "no comma"},
		{DIMENSION_BYTE_RATE, "100Mb/s", "B for bytes or bit for bits"},
		{DIMENSION_RATE, "5/0s", "not a rate"},
		{DIMENSION_RATE, "/s", "not a rate"},
		{DIMENSION_RATE, "5/", "not a rate"},
		{DIMENSION_TIME, "-1s", "not a time"},
		{DIMENSION_TIME, "infs", "not a time"},
		{DIMENSION_TIME, "1e999s", "not a time"},
		{DIMENSION_TIME, "1m30s", "not a time"},
		{DIMENSION_TIME, "", "not a time"},
		{DIMENSION_COUNT, "0x10", "not a whole number"},
		{DIMENSION_COUNT, "2.5", "not a whole number"},
	};
	struct quantity quantity;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(quantity_parse(cases[i].dimension, cases[i].typed, &quantity, &error));
		assert_says(error, cases[i].words);
	}
}

static void targets_have_one_spelling(UNUSED void **state)
{
	static const struct {
		const char *typed, *canonical;
		enum target_form form;
		uint32_t bits;
	} cases[] = {
		{"10.0.0.7:8080/TCP", "10.0.0.7:8080", TARGET_ADDRESS, 128},
		{"10.0.0.7/32:53/udp", "10.0.0.7:53/udp", TARGET_ADDRESS, 128},
		{"[::ffff:10.0.0.7]:80", "10.0.0.7:80", TARGET_ADDRESS, 128},
		{"[FD00:0::7]:80", "[fd00::7]:80", TARGET_ADDRESS, 128},
		{"10.0.0.128/25:80", "10.0.0.128/25:80", TARGET_PREFIX, 121},
		{"0.0.0.0/0:80", "0.0.0.0/0:80", TARGET_PREFIX, 96},
		{"[fd00::/64]:80", "[fd00::]/64:80", TARGET_PREFIX, 64},
		{"[fd00::]/64:53/udp", "[fd00::]/64:53/udp", TARGET_PREFIX, 64},
		{"DB_1.Internal:5432", "db_1.internal:5432", TARGET_NAME, 128},
		{":53/udp", ":53/udp", TARGET_LOCAL, 128},
	};
	struct target target;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(target_parse(cases[i].typed, &target, &error), 0);
		assert_string_equal(target.text, cases[i].canonical);
		assert_int_equal(target.form, cases[i].form);
		assert_int_equal(target.bits, cases[i].bits);
		target_clear(&target);
	}
}

static void bad_targets_get_the_fix(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"10.0.0.7", "has no port"},
		{"[fd00::7]", "has no port"},
		{"fd00::7:80", "in brackets"},
		{"10.0.0.7:0", "1 to 65535"},
		{"10.0.0.7:65536", "1 to 65535"},
		{"10.0.0.7:80/24", "10.0.0.0/24:8080"},
		{"10.0.0.256:80", "not an IP address"},
		{"10.0.0.0/33:80", "0 to 32"},
		{"10.0.0.7/24:80", "write 10.0.0.0/24"},
		{"0.0.0.0:80", "\":80\""},
		{"http://api:80", "is a URL"},
		{"a..b:80", "not a host name"},
		{"*:80", "not a host name"},
	};
	struct target target;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(target_parse(cases[i][0], &target, &error));
		assert_says(error, cases[i][1]);
	}
}

static void errors_keep_letters_and_escape_the_rest(UNUSED void **state)
{
	struct error error;

	error_set(&error, -1, "%s", "caf\u00e9\n\033[2J\u00a0\xff");
	assert_string_equal(error.text, "caf\u00e9\\x0a\\x1b[2J\\xc2\\xa0\\xff");
}

static void durations_print_in_the_unit_that_reads_best(UNUSED void **state)
{
	char text[DURATION_TEXT_SIZE];

	assert_string_equal(text_duration(250000, text), "250us");
	assert_string_equal(text_duration(999900, text), "1ms");
	assert_string_equal(text_duration(4200 * MS_NS, text), "4.2s");
	assert_string_equal(text_duration(600 * SECOND_NS, text), "10min");
	assert_string_equal(text_duration(UINT64_MAX, text), "213504d");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_read_as_typed_and_print_back_exactly),
		cmocka_unit_test(bad_quantities_get_the_fix),
		cmocka_unit_test(targets_have_one_spelling),
		cmocka_unit_test(bad_targets_get_the_fix),
		cmocka_unit_test(errors_keep_letters_and_escape_the_rest),
		cmocka_unit_test(durations_print_in_the_unit_that_reads_best),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
