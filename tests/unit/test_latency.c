/* Percentiles and totals from the kernel's latency bins. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/unused.h"
#include "core/latency.h"

#define START_NS (1000 * SECOND_NS)

static struct latency answers(uint32_t count, uint64_t ns)
{
	struct latency latency = {.sum_ns = count * ns};
	uint32_t bin = LATENCY_BINS - 1;

	while (latency_bin_start_ns(bin) > ns)
		bin--;
	latency.bins[bin] = count;
	return latency;
}

static void add(struct recent_latency *recent, uint32_t count, uint64_t ns, uint64_t now_ns)
{
	struct latency fresh = answers(count, ns);

	latency_add_recent(recent, &fresh, now_ns);
}

static void assert_near(uint64_t measured_ns, uint64_t true_ns)
{
	assert_in_range(measured_ns, true_ns * 8 / 10, true_ns * 125 / 100);
}

static void percentiles_are_right_to_within_a_bin(void **state UNUSED)
{
	for (uint64_t ns = 40000; ns < SECOND_NS; ns += ns / 7) {
		struct recent_latency recent = {0};

		add(&recent, 980, ns, START_NS);
		add(&recent, 20, 10 * ns, START_NS);
		assert_near(latency_percentile_ns(&recent, 0.5, START_NS), ns);
		assert_near(latency_percentile_ns(&recent, 0.99, START_NS), 10 * ns);
	}
}

static void old_answers_are_forgotten(void **state UNUSED)
{
	struct recent_latency recent = {0};

	assert_int_equal(latency_percentile_ns(&recent, 0.5, START_NS), 0);
	add(&recent, 1000, SECOND_NS, START_NS);
	add(&recent, 10, MS_NS, START_NS + 9 * SECOND_NS);
	assert_near(latency_percentile_ns(&recent, 0.5, START_NS + 9 * SECOND_NS), SECOND_NS);
	assert_near(latency_percentile_ns(&recent, 0.99, START_NS + 10 * SECOND_NS), MS_NS);
	assert_int_equal(latency_percentile_ns(&recent, 0.5, START_NS + 15 * SECOND_NS), 0);

	add(&recent, 1, 50 * MS_NS, START_NS + 60 * SECOND_NS);
	assert_near(latency_percentile_ns(&recent, 0.5, START_NS + 60 * SECOND_NS), 50 * MS_NS);
}

static void answers_beyond_the_last_bin_show_as_its_start(void **state UNUSED)
{
	struct recent_latency recent = {0};

	add(&recent, 5, 3600 * SECOND_NS, START_NS);
	assert_int_equal(latency_percentile_ns(&recent, 0.5, START_NS),
			 latency_bin_start_ns(LATENCY_BINS - 1));
}

static void totals_go_on_when_a_bin_wraps(void **state UNUSED)
{
	struct latency seen = {0}, current = {.bins[7] = UINT32_MAX}, fresh;
	struct latency_totals totals = {0};

	fresh = latency_take_new(&seen, &current);
	latency_add_total(&totals, &fresh);
	current.bins[7] += 10;
	fresh = latency_take_new(&seen, &current);
	latency_add_total(&totals, &fresh);
	assert_int_equal(totals.bins[7], UINT32_MAX + 10ULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentiles_are_right_to_within_a_bin),
		cmocka_unit_test(old_answers_are_forgotten),
		cmocka_unit_test(answers_beyond_the_last_bin_show_as_its_start),
		cmocka_unit_test(totals_go_on_when_a_bin_wraps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
