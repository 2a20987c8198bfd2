/* The breaker's state machine, with a fake clock and the kernel's part played by hand. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/unused.h"
#include "core/breaker.h"

#define OK FAILURE_NONE

static struct control control;
static struct rules rules;
static struct endpoint endpoint;
static struct settings settings;
static struct breaker breaker;
static uint64_t now_ns;
static bool may_open;

static int start(void **state UNUSED)
{
	settings = (struct settings){
		.breaker = true,
		.failures = 5,
		.failure_rate = 0.5,
		.window_ns = 10 * SECOND_NS,
		.min_calls = 20,
		.slow_rate = 0.5,
		.open_for_ns = 5 * SECOND_NS,
		.max_open_for_ns = 60 * SECOND_NS,
		.probes = 3,
		.max_open = 1,
	};
	rules = (struct rules){.probes = settings.probes};
	endpoint = (struct endpoint){0};
	control.lease_until_ns = UINT64_MAX;
	now_ns = 1000 * SECOND_NS;
	may_open = true;
	breaker_start(&breaker, &endpoint, 1, now_ns);
	return 0;
}

static struct observation observe(void)
{
	return breaker_observe(&control, &rules, &endpoint, now_ns);
}

static enum breaker_state tend(void)
{
	for (struct observation seen = observe();
	     breaker_step(&breaker, &settings, &seen, may_open); seen = observe())
		endpoint.gate = breaker.gate;
	/* Daemon and kernel agree, whichever went first. */
	assert_int_equal(gate_generation(observe().gate), gate_generation(breaker.gate));
	return gate_state(breaker.gate);
}

static void force(enum breaker_state state, uint64_t until_ns)
{
	struct observation seen = observe();

	breaker_force(&breaker, &seen, state, until_ns, "by hand");
	endpoint.gate = breaker.gate;
}

/* What the kernel does with a call that was admitted and ends now. */
static void count(enum outcome outcome, uint32_t failure)
{
	__u64 gate = observe().gate;
	__u16 generation = gate_generation(gate);
	bool hold = false;

	endpoint.deciding[outcome]++;
	if (failure)
		endpoint.last_failure = failure;
	if (gate_state(gate) == STATE_HALF_OPEN && !failure)
		tally_add(&endpoint.probes_passed, generation);
	else if (gate_state(gate) == STATE_HALF_OPEN)
		hold = true;
	else if (!failure)
		endpoint.streak = 0;
	else if (outcome != OUTCOME_SLOW)
		hold = tally_add(&endpoint.streak, generation) == settings.failures;
	if (hold)
		endpoint.hold = gate_make(STATE_OPEN, generation, now_ns + HOLD_NS);
}

static enum breaker_state calls(int times, uint32_t failure)
{
	while (times--)
		count(failure ? OUTCOME_FAILED : OUTCOME_SUCCEEDED, failure);
	return tend();
}

static enum breaker_state alternate(int pairs)
{
	for (int i = 0; i < pairs; i++) {
		count(OUTCOME_SUCCEEDED, OK);
		count(OUTCOME_FAILED, 500);
	}
	return tend();
}

static enum breaker_state pass_time(uint64_t ns)
{
	for (uint64_t end_ns = now_ns + ns; now_ns < end_ns; tend())
		now_ns += end_ns - now_ns < 100 * MS_NS ? end_ns - now_ns : 100 * MS_NS;
	return gate_state(breaker.gate);
}

static enum breaker_state wait_out(void)
{
	return pass_time(breaker_wait_ns(&breaker, now_ns));
}

static void assert_open_for(uint64_t ns)
{
	assert_int_equal(gate_state(breaker.gate), STATE_OPEN);
	assert_in_range(breaker_wait_ns(&breaker, now_ns), ns, ns + ns / 10 + 2 * MS_NS);
}

static void failures_in_a_row_open_it_and_name_the_last(void **state UNUSED)
{
	assert_int_equal(calls(4, FAILURE_REFUSED), STATE_CLOSED);
	assert_int_equal(calls(1, 503), STATE_OPEN);
	assert_string_equal(breaker.cause, "5 failures in a row, last: HTTP 503");
	assert_open_for(5 * SECOND_NS);
}

static void failure_rate_needs_min_calls(void **state UNUSED)
{
	assert_int_equal(alternate(9), STATE_CLOSED);
	assert_int_equal(alternate(1), STATE_OPEN);
	assert_string_equal(breaker.cause, "10 of 20 calls failed within 10s, last: HTTP 500");
}

static void share_just_under_the_rate_stays_closed(void **state UNUSED)
{
	settings.failure_rate = 0.07;
	settings.failures = 0;
	calls(93, OK);
	assert_int_equal(calls(6, 500), STATE_CLOSED);
	assert_int_equal(calls(1, 500), STATE_OPEN);
}

static void failure_rate_can_be_off(void **state UNUSED)
{
	settings.failure_rate = 0;
	assert_int_equal(alternate(100), STATE_CLOSED);
}

static void window_keeps_calls_for_its_length_and_no_longer(void **state UNUSED)
{
	alternate(9);
	pass_time(10 * SECOND_NS);
	assert_false(breaker_is_restless(&breaker));
	assert_int_equal(alternate(9), STATE_CLOSED);
	pass_time(8900 * MS_NS);
	assert_true(breaker_is_restless(&breaker));
	assert_int_equal(alternate(1), STATE_OPEN);
}

static void old_successes_do_not_hide_new_failures(void **state UNUSED)
{
	calls(100000, OK);
	pass_time(5 * SECOND_NS);
	assert_int_equal(alternate(50), STATE_CLOSED);
	assert_int_equal(pass_time(5 * SECOND_NS), STATE_OPEN);
}

static void calls_missed_by_a_frozen_daemon_decide_nothing(void **state UNUSED)
{
	now_ns += 3600 * SECOND_NS;
	assert_int_equal(alternate(50), STATE_CLOSED);
	assert_int_equal(alternate(10), STATE_OPEN);
}

static void slow_calls_open_it_before_they_end(void **state UNUSED)
{
	settings.slow_after_ns = 250 * MS_NS;
	calls(10, OK);
	for (int i = 0; i < 9; i++)
		count(OUTCOME_SLOW, FAILURE_SLOW);
	assert_int_equal(tend(), STATE_CLOSED);
	count(OUTCOME_SLOW, FAILURE_SLOW);
	assert_int_equal(tend(), STATE_OPEN);
	assert_string_equal(breaker.cause, "10 of 20 calls were slower than 250ms");
	assert_true(breaker.needs_answer);
}

static void slow_call_counts_once_when_it_ends(void **state UNUSED)
{
	settings.slow_after_ns = 250 * MS_NS;
	for (int i = 0; i < 19; i++) {
		count(OUTCOME_SLOW, FAILURE_SLOW);
		count(OUTCOME_SLOW_SUCCEEDED, OK);
	}
	assert_int_equal(tend(), STATE_CLOSED);
}

static void all_probes_must_succeed_to_close_it(void **state UNUSED)
{
	calls(5, 500);
	assert_int_equal(pass_time(5 * SECOND_NS - 1), STATE_OPEN);
	assert_int_equal(wait_out(), STATE_HALF_OPEN);
	assert_int_equal(calls(2, OK), STATE_HALF_OPEN);
	assert_int_equal(calls(1, OK), STATE_CLOSED);
	assert_string_equal(breaker.cause, "3 probes succeeded");
}

static void failed_probes_double_the_time_up_to_the_most(void **state UNUSED)
{
	static const uint64_t seconds[] = {10, 20, 40, 60, 60};

	calls(5, 500);
	for (size_t i = 0; i < sizeof(seconds) / sizeof(*seconds); i++) {
		wait_out();
		calls(2, OK);
		calls(1, FAILURE_TIMEOUT);
		assert_open_for(seconds[i] * SECOND_NS);
		assert_string_equal(breaker.cause, "a probe failed: timeout");
	}
	breaker.reopenings = 5000;
	wait_out();
	calls(1, 500);
	assert_open_for(60 * SECOND_NS);
}

static void closing_forgets_the_doubling_and_the_window(void **state UNUSED)
{
	alternate(10);
	wait_out();
	calls(1, 500);
	wait_out();
	assert_int_equal(calls(3, OK), STATE_CLOSED);
	assert_int_equal(alternate(9), STATE_CLOSED);
	alternate(1);
	assert_open_for(5 * SECOND_NS);
}

static void jitter_spreads_over_a_tenth(void **state)
{
	uint64_t least_ns = UINT64_MAX, most_ns = 0;

	for (uint64_t seed = 0; seed < 200; seed++) {
		uint64_t wait_ns;

		start(state);
		breaker.random = seed;
		calls(5, 500);
		assert_open_for(5 * SECOND_NS);
		wait_ns = breaker_wait_ns(&breaker, now_ns);
		least_ns = wait_ns < least_ns ? wait_ns : least_ns;
		most_ns = wait_ns > most_ns ? wait_ns : most_ns;
	}
	assert_true(most_ns - least_ns > 400 * MS_NS);
}

static void it_follows_a_kernel_that_ran_ahead(void **state UNUSED)
{
	rules.ramp_ns = 20 * SECOND_NS;
	calls(5, 500);
	now_ns += 6 * SECOND_NS;
	assert_int_equal(calls(3, OK), STATE_CLOSED);
	assert_int_equal(gate_generation(breaker.gate), 3);
	assert_in_range(gate_until_ns(breaker.gate) - now_ns, 19 * SECOND_NS, 20 * SECOND_NS);
	assert_int_equal(breaker_wait_ns(&breaker, now_ns), 0);
}

static void it_stays_closed_if_the_kernel_closed_it_for_want_of_a_daemon(void **state UNUSED)
{
	calls(5, 500);
	control.lease_until_ns = now_ns + SECOND_NS;
	now_ns += 6 * SECOND_NS;
	assert_int_equal(tend(), STATE_CLOSED);
	assert_non_null(strstr(breaker.cause, "daemon was not running"));
}

static void only_failed_requests_make_it_need_answers(void **state UNUSED)
{
	calls(5, FAILURE_REFUSED);
	assert_false(breaker.needs_answer);
	wait_out();
	calls(1, 500);
	assert_true(breaker.needs_answer);
	wait_out();
	calls(1, FAILURE_REFUSED);
	assert_true(breaker.needs_answer);
	wait_out();
	calls(3, OK);
	assert_false(breaker.needs_answer);
}

static void max_open_keeps_it_closed_and_ends_the_hold(void **state UNUSED)
{
	may_open = false;
	assert_int_equal(calls(5, 500), STATE_CLOSED);
	assert_false(observe().held);
	assert_int_equal(alternate(10), STATE_CLOSED);
	may_open = true;
	assert_int_equal(tend(), STATE_OPEN);
}

static void max_open_rounds_down(void **state UNUSED)
{
	settings.max_open = 0.29;
	assert_true(breaker_may_open(&settings, 28, 100));
	assert_false(breaker_may_open(&settings, 29, 100));
	assert_false(breaker_may_open(&settings, 0, 3));
	settings.max_open = 1;
	assert_true(breaker_may_open(&settings, 0, 1));
}

static void turning_the_breaker_off_closes_it_for_good(void **state UNUSED)
{
	calls(5, 500);
	settings.breaker = false;
	assert_int_equal(tend(), STATE_CLOSED);
	assert_int_equal(calls(100, 500), STATE_CLOSED);
}

static void forced_states_ignore_outcomes_until_their_time_is_up(void **state UNUSED)
{
	force(STATE_FORCED_CLOSED, now_ns + 30 * SECOND_NS);
	assert_int_equal(calls(100, 500), STATE_FORCED_CLOSED);
	assert_int_equal(pass_time(29 * SECOND_NS), STATE_FORCED_CLOSED);
	assert_int_equal(pass_time(SECOND_NS), STATE_CLOSED);

	force(STATE_FORCED_OPEN, GATE_FOREVER);
	now_ns += 365ULL * 24 * 3600 * SECOND_NS;
	assert_int_equal(tend(), STATE_FORCED_OPEN);
	assert_int_equal(breaker_wait_ns(&breaker, now_ns), 0);
}

static void reset_is_not_undone_by_a_probe_that_failed_just_before(void **state UNUSED)
{
	calls(5, 500);
	now_ns += 6 * SECOND_NS;
	count(OUTCOME_FAILED, 500);
	force(STATE_CLOSED, 0);
	assert_int_equal(tend(), STATE_CLOSED);
}

static void generations_wrap(void **state UNUSED)
{
	endpoint.gate = breaker.gate = gate_make(STATE_CLOSED, UINT16_MAX - 1, 0);
	assert_int_equal(calls(5, 500), STATE_OPEN);
	assert_int_equal(wait_out(), STATE_HALF_OPEN);
	assert_int_equal(calls(3, OK), STATE_CLOSED);
}

#define TEST(name) cmocka_unit_test_setup(name, start)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(failures_in_a_row_open_it_and_name_the_last),
		TEST(failure_rate_needs_min_calls),
		TEST(share_just_under_the_rate_stays_closed),
		TEST(failure_rate_can_be_off),
		TEST(window_keeps_calls_for_its_length_and_no_longer),
		TEST(old_successes_do_not_hide_new_failures),
		TEST(calls_missed_by_a_frozen_daemon_decide_nothing),
		TEST(slow_calls_open_it_before_they_end),
		TEST(slow_call_counts_once_when_it_ends),
		TEST(all_probes_must_succeed_to_close_it),
		TEST(failed_probes_double_the_time_up_to_the_most),
		TEST(closing_forgets_the_doubling_and_the_window),
		TEST(jitter_spreads_over_a_tenth),
		TEST(it_follows_a_kernel_that_ran_ahead),
		TEST(it_stays_closed_if_the_kernel_closed_it_for_want_of_a_daemon),
		TEST(only_failed_requests_make_it_need_answers),
		TEST(max_open_keeps_it_closed_and_ends_the_hold),
		TEST(max_open_rounds_down),
		TEST(turning_the_breaker_off_closes_it_for_good),
		TEST(forced_states_ignore_outcomes_until_their_time_is_up),
		TEST(reset_is_not_undone_by_a_probe_that_failed_just_before),
		TEST(generations_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
