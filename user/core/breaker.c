/* An endpoint's circuit breaker: a pure function of its state, the outcomes and the time. */
#include "core/breaker.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "core/sight.h"
#include "hash.h"

#define MOST_JITTER 0.1
#define FAILURE_TEXT_SIZE 32

/* Shares such as 0.07 have no exact double; 7 calls of 100 must still reach 7%. */
#define ROUNDING 1e-9

/* gate_now() runs up to two generations ahead. An operator's change starts beyond them. */
#define FORCED_GENERATIONS 3

const char *state_name(enum breaker_state state)
{
	static const char *const names[STATE_COUNT] = {
		[STATE_CLOSED] = "closed",
		[STATE_OPEN] = "open",
		[STATE_HALF_OPEN] = "half-open",
		[STATE_FORCED_OPEN] = "forced-open",
		[STATE_FORCED_CLOSED] = "forced-closed",
	};

	return names[state];
}

static const char *failure_text(uint32_t failure, char text[static FAILURE_TEXT_SIZE])
{
#define AS_WORDS(constant, words) words,
	static const char *const words[] = {FAILURES(AS_WORDS)};

	if (failure < FAILURE_COUNT)
		return words[failure];
	if (failure & FAILURE_SQLSTATE) {
		char code[6] = {0};

		failure -= FAILURE_SQLSTATE;
		for (int i = 4; i >= 0; i--, failure /= 36)
			code[i] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[failure % 36];
		snprintf(text, FAILURE_TEXT_SIZE, "PostgreSQL error %s", code);
	} else {
		snprintf(text, FAILURE_TEXT_SIZE,
			 failure & FAILURE_MYSQL ? "MySQL error %u" : "HTTP %u",
			 failure & ~FAILURE_MYSQL);
	}
	return text;
}

__attribute__((format(printf, 2, 3))) static void explain(struct breaker *breaker,
							  const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(breaker->cause, sizeof(breaker->cause), format, args);
	va_end(args);
}

static void enter(struct breaker *breaker, const struct observation *seen, enum breaker_state state,
		  uint64_t until_ns)
{
	breaker->gate = gate_make(state, gate_generation(breaker->gate) + 1, until_ns);
	window_clear(&breaker->window, seen->outcomes, seen->now_ns);
	breaker->reports = (struct reports){0};
	if (!state_is_tripped(state)) {
		breaker->reopenings = 0;
		breaker->needs_answer = false;
	}
}

static void trip(struct breaker *breaker, const struct settings *settings,
		 const struct observation *seen, bool by_requests)
{
	double doubled_ns = ldexp((double)settings->open_for_ns, (int)breaker->reopenings);
	double open_ns = fmin(doubled_ns, (double)settings->max_open_for_ns);

	breaker->random = hash_mix(breaker->random, seen->now_ns);
	open_ns *= 1 + MOST_JITTER * ldexp((double)(breaker->random >> 32), -32);
	breaker->needs_answer |= by_requests;
	/* The gate drops the low bits, which must not end `open-for` early. */
	enter(breaker, seen, STATE_OPEN, seen->now_ns + (uint64_t)open_ns + GATE_LOW_BITS);
}

static bool requests_failed(const struct observation *seen)
{
	return seen->last_failure >= FAILURE_RESET;
}

/* Takes the step that the kernel has already taken. */
static void follow(struct breaker *breaker, const struct settings *settings,
		   const struct observation *seen)
{
	enum breaker_state state = gate_state(breaker->gate);

	if (state == STATE_OPEN) {
		explain(breaker, "open-for has passed");
		enter(breaker, seen, STATE_HALF_OPEN, 0);
		return;
	}
	if (state_is_forced(state))
		explain(breaker, OVERRIDE_ENDED);
	else if (seen->lease_lapsed)
		explain(breaker, "the daemon was not running when probes were due");
	else
		explain(breaker, "%u probe%s succeeded", settings->probes,
			settings->probes == 1 ? "" : "s");
	enter(breaker, seen, STATE_CLOSED, gate_until_ns(seen->gate));
}

static bool reaches(uint64_t part, uint64_t whole, double share, uint32_t min_calls)
{
	return share && whole >= min_calls && (double)part + ROUNDING >= share * (double)whole;
}

static bool judge_window(struct breaker *breaker, const struct settings *settings,
			 const struct observation *seen)
{
	const struct window_counts *sum = &breaker->window.sum;
	char failure[FAILURE_TEXT_SIZE], time[DURATION_TEXT_SIZE];

	if (reaches(sum->failed, sum->ended, settings->failure_rate, settings->min_calls)) {
		explain(breaker, "%" PRIu64 " of %" PRIu64 " calls failed within %s, last: %s",
			sum->failed, sum->ended, text_duration(settings->window_ns, time),
			failure_text(seen->last_failure, failure));
		trip(breaker, settings, seen, requests_failed(seen));
		return true;
	}
	if (settings->slow_after_ns &&
	    reaches(sum->slow, sum->timed, settings->slow_rate, settings->min_calls)) {
		explain(breaker, "%" PRIu64 " of %" PRIu64 " calls were slower than %s", sum->slow,
			sum->timed, text_duration(settings->slow_after_ns, time));
		trip(breaker, settings, seen, true);
		return true;
	}
	return false;
}

static bool step_closed(struct breaker *breaker, const struct settings *settings,
			const struct observation *seen, bool may_open)
{
	char failure[FAILURE_TEXT_SIZE];

	window_update(&breaker->window, seen->outcomes, settings->window_ns, seen->now_ns);
	if (!seen->held)
		return may_open && judge_window(breaker, settings, seen);

	if (may_open) {
		explain(breaker, "%u failure%s in a row, last: %s", settings->failures,
			settings->failures == 1 ? "" : "s",
			failure_text(seen->last_failure, failure));
		trip(breaker, settings, seen, requests_failed(seen));
	} else {
		/* A new generation is what ends the kernel's hold. */
		enter(breaker, seen, STATE_CLOSED, gate_until_ns(breaker->gate));
	}
	return true;
}

bool breaker_step(struct breaker *breaker, const struct settings *settings,
		  const struct observation *seen, bool may_open)
{
	enum breaker_state state = gate_state(breaker->gate);
	char failure[FAILURE_TEXT_SIZE];

	if (gate_generation(seen->gate) != gate_generation(breaker->gate)) {
		follow(breaker, settings, seen);
		return true;
	}
	if (state == STATE_CLOSED)
		return step_closed(breaker, settings, seen, may_open && settings->breaker);
	if (state_is_tripped(state) && !settings->breaker) {
		breaker_force(breaker, seen, STATE_CLOSED, 0, "the breaker was turned off");
		return true;
	}
	if (state == STATE_HALF_OPEN && seen->held) {
		explain(breaker, "a probe failed: %s", failure_text(seen->last_failure, failure));
		breaker->reopenings++;
		trip(breaker, settings, seen, requests_failed(seen));
		return true;
	}
	return false;
}

void breaker_open_for_fleet(struct breaker *breaker, const struct settings *settings,
			    const struct observation *seen, uint32_t hosts)
{
	explain(breaker, "%u hosts of the fleet found it sick", hosts);
	/* It may have been requests that failed there, so a handshake proves nothing. */
	trip(breaker, settings, seen, true);
}

void breaker_force(struct breaker *breaker, const struct observation *seen,
		   enum breaker_state state, uint64_t until_ns, const char *cause)
{
	__u16 generation = gate_generation(breaker->gate) + FORCED_GENERATIONS;

	explain(breaker, "%s", cause);
	enter(breaker, seen, state, until_ns);
	breaker->gate = gate_make(state, generation, until_ns);
}

static bool judge_reports(struct breaker *breaker, const struct settings *settings)
{
	const struct window_counts *sum = &breaker->reports.window.sum;
	uint64_t streak = breaker->reports.streak;
	char time[DURATION_TEXT_SIZE];

	if (settings->failures && streak >= settings->failures)
		explain(breaker, "%" PRIu64 " failure%s reported in a row", streak,
			streak == 1 ? "" : "s");
	else if (reaches(sum->failed, sum->ended, settings->failure_rate, settings->min_calls))
		explain(breaker, "%" PRIu64 " of %" PRIu64 " calls reported within %s failed",
			sum->failed, sum->ended, text_duration(settings->window_ns, time));
	else
		return false;
	return true;
}

static void add_report(struct reports *reports, struct report report, uint64_t window_ns,
		       uint64_t now_ns)
{
	/* A log may tell of failures alone, so time ends a streak too. */
	if (!report.failed || now_ns > reports->failed_at_ns + window_ns)
		reports->streak = 0;
	if (report.failed) {
		reports->streak += report.count;
		reports->failed_at_ns = now_ns;
	}
	/* The window takes what it finds after a long gap to be old. */
	window_update(&reports->window, reports->totals, window_ns, now_ns);
	reports->totals[report.failed ? OUTCOME_FAILED : OUTCOME_SUCCEEDED] += report.count;
	window_update(&reports->window, reports->totals, window_ns, now_ns);
}

bool breaker_report(struct breaker *breaker, const struct settings *settings,
		    const struct observation *seen, struct report report, bool may_open)
{
	enum breaker_state state = gate_state(breaker->gate);

	add_report(&breaker->reports, report, settings->window_ns, seen->now_ns);
	if (state == STATE_CLOSED && settings->breaker && may_open &&
	    judge_reports(breaker, settings)) {
		trip(breaker, settings, seen, false);
	} else if (state == STATE_HALF_OPEN && report.failed) {
		explain(breaker, "a probe was reported to have failed");
		breaker->reopenings++;
		trip(breaker, settings, seen, false);
	} else if (state == STATE_HALF_OPEN &&
		   breaker->reports.totals[OUTCOME_SUCCEEDED] >= settings->probes) {
		explain(breaker, "the probes were reported to have succeeded");
		enter(breaker, seen, STATE_CLOSED, seen->now_ns + settings->ramp_ns);
	} else {
		return false;
	}
	return true;
}

bool breaker_takes_checks(const struct settings *settings, const struct endpoint *endpoint)
{
	/* A link-local address does not say which link to call it on. */
	return settings->health_check && endpoint->place.transport == IPPROTO_TCP &&
	       !IN6_IS_ADDR_LINKLOCAL(&endpoint->place.ip) &&
	       (!checks_by_http(settings) || protocol_of(settings, endpoint) <= PROTOCOL_HTTP);
}

void breaker_checked(struct breaker *breaker, const struct settings *settings,
		     const struct observation *seen, const char *problem)
{
	if (problem) {
		explain(breaker, "the health check failed: %s", problem);
		trip(breaker, settings, seen, false);
	} else if (breaker->needs_answer && !checks_by_http(settings)) {
		explain(breaker, "the health check connected, but requests were what failed");
		enter(breaker, seen, STATE_HALF_OPEN, 0);
	} else {
		explain(breaker, "the health check passed");
		enter(breaker, seen, STATE_CLOSED, seen->now_ns + settings->ramp_ns);
	}
}

static void read_outcomes(const struct endpoint *endpoint, __u64 outcomes[static OUTCOME_COUNT])
{
	for (int i = 0; i < OUTCOME_COUNT; i++)
		outcomes[i] = LOAD(endpoint->deciding[i]);
}

struct observation breaker_observe(const struct control *control, const struct rules *rules,
				   const struct endpoint *endpoint, uint64_t now_ns)
{
	struct observation seen = {
		.now_ns = now_ns,
		.gate = gate_now(control, rules, endpoint, now_ns),
		.lease_lapsed = now_ns >= LOAD(control->lease_until_ns),
	};

	seen.held = gate_held(endpoint, gate_generation(seen.gate), now_ns);
	read_outcomes(endpoint, seen.outcomes);
	seen.last_failure = LOAD(endpoint->last_failure);
	return seen;
}

void breaker_start(struct breaker *breaker, const struct endpoint *endpoint, uint64_t seed,
		   uint64_t now_ns)
{
	__u64 outcomes[OUTCOME_COUNT];

	*breaker = (struct breaker){
		.gate = LOAD(endpoint->gate),
		.needs_answer = endpoint->flags & ENDPOINT_NEEDS_ANSWER,
		.random = seed,
	};
	read_outcomes(endpoint, outcomes);
	window_clear(&breaker->window, outcomes, now_ns);
}

bool breaker_is_restless(const struct breaker *breaker)
{
	return state_is_tripped(gate_state(breaker->gate)) || breaker->window.sum.failed ||
	       breaker->window.sum.slow;
}

uint64_t breaker_wait_ns(const struct breaker *breaker, uint64_t now_ns)
{
	uint64_t until_ns = gate_until_ns(breaker->gate);

	if (gate_state(breaker->gate) == STATE_CLOSED || until_ns == gate_until_ns(GATE_FOREVER))
		return 0;
	return until_ns > now_ns ? until_ns - now_ns : 0;
}

bool breaker_may_open(const struct settings *settings, uint32_t open, uint32_t endpoints)
{
	return open + 1 <= settings->max_open * endpoints + ROUNDING;
}
