/* The shedding controller against a simulated first-come-first-served server. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/unused.h"
#include "core/shed.h"

#define TICK_NS 100000
#define MAX_WORKERS 64
#define MAX_CALLS (1 << 19)

struct server {
	int workers;
	uint64_t service_ns; /* on average; each call takes from 70% to 130% of it */
	uint64_t target_ns;
};

struct load {
	double per_second;
	double preferred_per_second;
	int clump; /* calls that arrive together; 0 is 1 */
};

struct simulation {
	struct server server;
	bool hung;
	uint64_t patience_ns; /* then a caller leaves, but the server still works on its call */
	struct shed shed;
	struct shed_sample totals;
	uint64_t now_ns;
	unsigned short random[3];
	struct {
		size_t call;
		uint64_t done_ns;
	} working[MAX_WORKERS];
	uint64_t arrived_ns[MAX_CALLS]; /* 0 once the call has ended */
	size_t first_patient, first_queued, calls;
};

struct result {
	double goodput; /* answers a second within twice the target */
	double too_slow_share;
	uint64_t admitted, shed, preferred_admitted, preferred_shed;
};

static const struct server servers[] = {
	{1, 10 * MS_NS, 50 * MS_NS},   {2, 2 * MS_NS, 20 * MS_NS},    {4, 10 * MS_NS, 50 * MS_NS},
	{4, 20 * MS_NS, 100 * MS_NS},  {16, 40 * MS_NS, 200 * MS_NS}, {64, 10 * MS_NS, 50 * MS_NS},
	{64, 25 * MS_NS, 100 * MS_NS},
};

static struct simulation sim;

static void start(struct server server)
{
	memset(&sim, 0, sizeof(sim));
	sim.server = server;
	sim.now_ns = 1000 * SECOND_NS;
	sim.patience_ns = 3600 * SECOND_NS;
	sim.random[0] = 42;
	shed_start(&sim.shed, &sim.totals, sim.now_ns);
}

static double capacity(void)
{
	return sim.server.workers * (double)SECOND_NS / (double)sim.server.service_ns;
}

static int poisson(double per_second)
{
	double rest = per_second * TICK_NS / SECOND_NS;
	int count = 0;

	while ((rest += log(1 - erand48(sim.random))) > 0)
		count++;
	return count;
}

static void arrive(int calls, uint32_t limit, uint64_t *admitted, uint64_t *shed)
{
	for (int i = 0; i < calls; i++) {
		if (sim.totals.inflight >= limit) {
			sim.totals.shed++;
			++*shed;
			continue;
		}
		assert_true(sim.calls < MAX_CALLS);
		sim.arrived_ns[sim.calls++] = sim.now_ns;
		sim.totals.inflight++;
		sim.totals.admitted++;
		++*admitted;
	}
}

/* The kernel times a call alike whether it is answered or its caller leaves. */
static void end_call(size_t call, uint64_t *good, uint64_t *too_slow)
{
	uint64_t latency_ns = sim.now_ns - sim.arrived_ns[call];

	if (!sim.arrived_ns[call])
		return;
	sim.arrived_ns[call] = 0;
	sim.totals.inflight--;
	sim.totals.answered++;
	sim.totals.answered_ns += latency_ns;
	sim.totals.late += latency_ns > sim.server.target_ns;
	++*(latency_ns <= 2 * sim.server.target_ns ? good : too_slow);
}

static void serve(uint64_t *good, uint64_t *too_slow)
{
	while (sim.first_patient < sim.calls &&
	       sim.arrived_ns[sim.first_patient] + sim.patience_ns < sim.now_ns)
		end_call(sim.first_patient++, too_slow, too_slow);

	for (int i = 0; i < sim.server.workers && !sim.hung; i++) {
		if (sim.working[i].done_ns > sim.now_ns)
			continue;
		if (sim.working[i].done_ns)
			end_call(sim.working[i].call, good, too_slow);
		sim.working[i].done_ns = 0;
		if (sim.first_queued < sim.calls) {
			double share = 0.7 + 0.6 * erand48(sim.random);

			sim.working[i].call = sim.first_queued++;
			sim.working[i].done_ns =
				sim.now_ns + (uint64_t)(share * (double)sim.server.service_ns);
		}
	}
}

static struct result run(struct load load, uint64_t seconds)
{
	uint64_t end_ns = sim.now_ns + seconds * SECOND_NS, good = 0, too_slow = 0;
	int clump = load.clump ? load.clump : 1;
	struct result result = {0};

	while (sim.now_ns < end_ns) {
		sim.now_ns += TICK_NS;
		serve(&good, &too_slow);
		arrive(clump * poisson(load.per_second / clump), shed_above(&sim.shed),
		       &result.admitted, &result.shed);
		arrive(poisson(load.preferred_per_second), shed_preferred_above(&sim.shed),
		       &result.preferred_admitted, &result.preferred_shed);
		if (sim.now_ns % SHED_STEP_NS == 0)
			shed_step(&sim.shed, &sim.totals, sim.server.target_ns, sim.now_ns);
	}
	result.goodput = (double)good / (double)seconds;
	result.too_slow_share = (double)too_slow / fmax((double)(good + too_slow), 1);
	return result;
}

/* Gives the controller three seconds, and judges the next three. */
static void assert_copes(struct load load, const char *when)
{
	struct result result;

	run(load, 3);
	result = run(load, 3);
	if (result.goodput < 0.9 * capacity() || result.too_slow_share > 0.01)
		fail_msg(
			"%s, %d workers, %.0f/s: goodput %.0f of %.0f, %.1f%% over twice the target",
			when, sim.server.workers, load.per_second, result.goodput, capacity(),
			100 * result.too_slow_share);
}

static void overload_keeps_goodput_and_latency_as_the_server_changes(void **state UNUSED)
{
	static const int overloads[] = {2, 4, 10};

	for (size_t i = 0; i < ARRAY_SIZE(servers) * ARRAY_SIZE(overloads); i++) {
		struct load load = {0};

		start(servers[i / ARRAY_SIZE(overloads)]);
		load.per_second = overloads[i % ARRAY_SIZE(overloads)] * capacity();
		assert_copes(load, "from idle");
		sim.server.service_ns *= 3;
		assert_copes(load, "three times slower");
		sim.server.service_ns /= 3;
		assert_copes(load, "recovered");
	}
}

static void overload_after_calm_is_caught(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
		start(servers[i]);
		run((struct load){.per_second = capacity() / 2}, 5);
		assert_copes((struct load){.per_second = 10 * capacity()}, "after half load");
	}
}

static void callers_that_leave_do_not_pass_for_throughput(void **state UNUSED)
{
	static const int patience_in_targets[] = {2, 4, 8};

	for (size_t i = 0; i < ARRAY_SIZE(servers) * ARRAY_SIZE(patience_in_targets); i++) {
		start(servers[i % ARRAY_SIZE(servers)]);
		sim.patience_ns =
			patience_in_targets[i / ARRAY_SIZE(servers)] * sim.server.target_ns;
		assert_copes((struct load){.per_second = 10 * capacity()}, "impatient callers");
	}
}

static void slight_overload_is_caught(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
		start(servers[i]);
		assert_copes((struct load){.per_second = 1.3 * capacity()}, "slight overload");
	}
}

static void nothing_is_shed_at_half_load_even_in_clumps(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
		struct load load = {0};

		start(servers[i]);
		load.per_second = capacity() / 2;
		assert_int_equal(run(load, 30).shed, 0);
		/* Each clump is half of what the server can answer within the target. */
		load.clump = (int)(load.per_second * (double)sim.server.target_ns / SECOND_NS);
		assert_int_equal(run(load, 30).shed, 0);
	}
}

static void shedding_ends_with_the_overload(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
		start(servers[i]);
		assert_true(run((struct load){.per_second = 4 * capacity()}, 4).shed > 0);
		run((struct load){.per_second = capacity() / 2}, 3);
		assert_int_equal(run((struct load){.per_second = capacity() / 2}, 10).shed, 0);
	}
}

static void preferred_callers_are_shed_last(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
		struct load load = {0};
		struct result result;

		start(servers[i]);
		load.per_second = 4 * capacity();
		load.preferred_per_second = capacity() / 4;
		assert_copes(load, "with preferred callers");
		result = run(load, 10);
		assert_true(result.shed > 3 * result.admitted);
		assert_true(result.preferred_shed * 50 < result.preferred_admitted);
	}
}

static void hung_server_is_spared_and_used_again_when_it_wakes(void **state UNUSED)
{
	for (size_t i = 0; i < ARRAY_SIZE(servers); i++) {
		struct load load = {0};

		start(servers[i]);
		load.per_second = 2 * capacity();
		sim.hung = true;
		run(load, 1);
		assert_in_range(run(load, 5).admitted, 1, 20);
		sim.hung = false;
		assert_copes(load, "after a hang");
	}
}

static void calls_that_never_end_do_not_shut_the_others_out(void **state UNUSED)
{
	struct load load = {0};

	start(servers[2]);
	sim.totals.inflight = sim.totals.admitted = 100;
	load.per_second = capacity() / 2;
	assert_int_equal(run(load, 5).shed, 0);
	run((struct load){.per_second = 4 * capacity()}, 3);
	run(load, 3);
	assert_int_equal(run(load, 5).shed, 0);
}

static void target_below_the_service_time_is_reported(void **state UNUSED)
{
	start((struct server){4, 40 * MS_NS, 10 * MS_NS});
	run((struct load){.per_second = 2 * capacity()}, 5);
	assert_true(shed_is_futile(&sim.shed, sim.server.target_ns));

	start(servers[2]);
	run((struct load){.per_second = 2 * capacity()}, 5);
	assert_false(shed_is_futile(&sim.shed, sim.server.target_ns));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(overload_keeps_goodput_and_latency_as_the_server_changes),
		cmocka_unit_test(overload_after_calm_is_caught),
		cmocka_unit_test(callers_that_leave_do_not_pass_for_throughput),
		cmocka_unit_test(slight_overload_is_caught),
		cmocka_unit_test(nothing_is_shed_at_half_load_even_in_clumps),
		cmocka_unit_test(shedding_ends_with_the_overload),
		cmocka_unit_test(preferred_callers_are_shed_last),
		cmocka_unit_test(hung_server_is_spared_and_used_again_when_it_wakes),
		cmocka_unit_test(calls_that_never_end_do_not_shut_the_others_out),
		cmocka_unit_test(target_below_the_service_time_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
