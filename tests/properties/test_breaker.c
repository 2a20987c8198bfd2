/* The breaker, both its kernel half and the daemon's, against a model of what the docs say. */
#include <math.h>

#include "chance.h"
#include "core/breaker.h"

#define ROUNDS 400
#define STEPS 300
#define MOST_AT_ONCE 6
/* So that a round is shorter than a probe's deadline and than the window. */
#define LONGEST_PAUSE_MS 12

static struct {
	enum breaker_state state;
	unsigned epoch; /* counts changes of state */
	unsigned streak, ended, failed;
	unsigned probes_taken, probes_passed, reopenings;
	uint64_t opened_ns;
} model;

static struct {
	struct talk talk;
	unsigned epoch;
} calls[MOST_AT_ONCE];

static unsigned call_count, entries[STATE_COUNT];
static struct breaker breaker;

static uint64_t now_ns(void)
{
	return rig.control->clock_offset_ns;
}

/* ---- The model ---- */

static void model_enter(enum breaker_state state)
{
	unsigned reopenings = state == STATE_CLOSED	       ? 0
			      : model.state == STATE_HALF_OPEN ? model.reopenings + 1
							       : model.reopenings;

	model = (__typeof__(model)){.state = state,
				    .epoch = model.epoch + 1,
				    .reopenings = reopenings,
				    .opened_ns = now_ns()};
	entries[state]++;
}

static bool model_admits(void)
{
	if (model.state != STATE_HALF_OPEN)
		return model.state == STATE_CLOSED;
	if (model.probes_taken == rig.settings->probes)
		return false;
	model.probes_taken++;
	return true;
}

static void model_count(bool failure)
{
	const struct settings *settings = rig.settings;

	if (model.state == STATE_HALF_OPEN) {
		if (failure || ++model.probes_passed == settings->probes)
			model_enter(failure ? STATE_OPEN : STATE_CLOSED);
		return;
	}
	model.streak = failure ? model.streak + 1 : 0;
	model.failed += failure;
	model.ended++;
	if (model.streak == settings->failures ||
	    (model.ended >= settings->min_calls &&
	     100L * model.failed >= lround(100 * settings->failure_rate) * model.ended))
		model_enter(STATE_OPEN);
}

/* Within the jitter, the model takes the breaker's word for when its time is up. */
static void model_wait(void)
{
	double open_ns = fmin(ldexp((double)rig.settings->open_for_ns, (int)model.reopenings),
			      (double)rig.settings->max_open_for_ns);
	double waited_ns = (double)(now_ns() - model.opened_ns);

	if (model.state == STATE_OPEN && waited_ns >= open_ns &&
	    (waited_ns > 1.1 * open_ns + 2 * MS || gate_state(breaker.gate) == STATE_HALF_OPEN))
		model_enter(STATE_HALF_OPEN);
}

/* ---- The real one ---- */

static void tend(void)
{
	for (;;) {
		struct observation seen =
			breaker_observe(rig.control, &rig.circuit->rules, rig.endpoint, now_ns());

		if (!breaker_step(&breaker, rig.settings, &seen, true))
			return;
		rig.endpoint->gate = breaker.gate;
	}
}

static void begin_call(void)
{
	struct talk talk = talk_from(call_count);
	bool passed = send_packet(&talk, CALLER, SYN, "") == PASSED;

	check(passed == model_admits());
	if (!passed)
		return;
	send_packet(&talk, SERVER, SYN | ACK, "");
	check(say(&talk, CALLER, GET) == PASSED);
	calls[call_count].talk = talk;
	calls[call_count++].epoch = model.epoch;
}

static void end_call(unsigned failing_percent)
{
	unsigned which = below(call_count);
	struct talk talk = calls[which].talk;
	bool decides = calls[which].epoch == model.epoch, failure = below(100) < failing_percent;

	calls[which] = calls[--call_count];
	if (one_in(10)) { /* the caller gives up */
		send_packet(&talk, CALLER, RST, "");
		model.probes_taken -= decides && model.state == STATE_HALF_OPEN;
		return;
	}
	if (failure && one_in(2)) {
		send_packet(&talk, SERVER, RST | ACK, "");
	} else {
		check(say(&talk, SERVER, failure ? ERROR : OK) == PASSED);
		hang_up(&talk);
	}
	if (decides)
		model_count(failure);
}

static void play(void)
{
	unsigned failing_percent = 0, open_for_ms = 10 + below(40);
	char settings[200];

	snprintf(settings, sizeof(settings),
		 "protocol=http failures=%u failure-rate=%u%% min-calls=%u probes=%u open-for=%ums "
		 "max-open-for=%ums",
		 1 + below(8), 10 + below(91), 1 + below(20), 1 + below(4), open_for_ms,
		 open_for_ms + below(150));
	upstream(settings);
	breaker_start(&breaker, rig.endpoint, round_seed, now_ns());
	model = (__typeof__(model)){0};
	for (int step = 0; step < STEPS || call_count; step++) {
		if (one_in(30))
			failing_percent = one_in(2) ? 0 : below(101);
		if (step < STEPS && one_in(3))
			advance(below(LONGEST_PAUSE_MS * MS));
		else if (step < STEPS && below(MOST_AT_ONCE) >= call_count)
			begin_call();
		else if (call_count)
			end_call(failing_percent);
		tend();
		model_wait();
		check(gate_state(breaker.gate) == model.state);
	}
}

static void the_breaker_does_what_the_model_does(void **state UNUSED)
{
	if (play_rounds(ROUNDS, play))
		assert_true(entries[STATE_CLOSED] > ROUNDS / 2 && entries[STATE_OPEN] > 2 * ROUNDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_breaker_does_what_the_model_does),
	};

	return RUN_TESTS(tests);
}
