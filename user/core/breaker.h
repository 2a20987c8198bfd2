/* An endpoint's circuit breaker: a pure function of its state, the outcomes and the time. */
#pragma once

#include "core/settings.h"
#include "core/window.h"
#include "gate.h"

#define STATE_COUNT (STATE_FORCED_CLOSED + 1)
#define CAUSE_SIZE 96
#define OVERRIDE_ENDED "the time given with --for has passed"

#define MAX_REPORT_COUNT 1000000

/* Outcomes that an application has reported. */
struct report {
	bool failed;
	uint32_t count;
};

/* Reports are judged apart from what the packets show, or each handshake that succeeds would hide
 * the failure reported after it. */
struct reports {
	__u64 totals[OUTCOME_COUNT];
	uint64_t streak;
	uint64_t failed_at_ns;
	struct window window;
};

struct breaker {
	__u64 gate;	     /* state, generation and deadline, for the endpoint's record */
	bool needs_answer;   /* for its ENDPOINT_NEEDS_ANSWER */
	uint32_t reopenings; /* failed rounds of probes since it was last closed */
	uint64_t random;     /* for jitter */
	struct window window;
	struct reports reports; /* since it entered its state */
	char cause[CAUSE_SIZE]; /* why it entered its state */
};

/* What the kernel has recorded of an endpoint, at one moment. */
struct observation {
	uint64_t now_ns;
	__u64 gate; /* as the kernel applies it, which may be ahead of the breaker's */
	bool held;  /* the kernel has seen enough to open it, and is refusing calls meanwhile */
	bool lease_lapsed;
	uint32_t last_failure;
	__u64 outcomes[OUTCOME_COUNT];
};

struct observation breaker_observe(const struct control *control, const struct rules *rules,
				   const struct endpoint *endpoint, uint64_t now_ns);

/* Takes over the state in the endpoint's record, whether new or a crashed daemon's. */
void breaker_start(struct breaker *breaker, const struct endpoint *endpoint, uint64_t seed,
		   uint64_t now_ns);

/* Makes at most one change, and returns whether it did: then store the gate, observe and step
 * again. `may_open` is false while `max-open` keeps a closed breaker closed. */
bool breaker_step(struct breaker *breaker, const struct settings *settings,
		  const struct observation *seen, bool may_open);

/* Opens a closed breaker, as if its own calls had failed, on the word of that many other hosts. */
void breaker_open_for_fleet(struct breaker *breaker, const struct settings *settings,
			    const struct observation *seen, uint32_t hosts);

/* Takes a report into a breaker that has no step left to make. Returns whether it changed. */
bool breaker_report(struct breaker *breaker, const struct settings *settings,
		    const struct observation *seen, struct report report, bool may_open);

/* Whether `health-check` is what ends the endpoint's open state: see ENDPOINT_CHECKED. */
bool breaker_takes_checks(const struct settings *settings, const struct endpoint *endpoint);
/* Takes the result of an open breaker's health check. `problem` is NULL if it passed. */
void breaker_checked(struct breaker *breaker, const struct settings *settings,
		     const struct observation *seen, const char *problem);

/* Enters a forced state until `until_ns`, or STATE_CLOSED with no memory of the past. */
void breaker_force(struct breaker *breaker, const struct observation *seen,
		   enum breaker_state state, uint64_t until_ns, const char *cause);

/* Whether time alone, or a success, could change its state. If not, only a failure or a slow call
 * can, and the kernel announces those. */
bool breaker_is_restless(const struct breaker *breaker);

/* Until an open breaker takes probes or a check, or a forced state ends; 0 if that is not set. */
uint64_t breaker_wait_ns(const struct breaker *breaker, uint64_t now_ns);

/* Whether `max-open` lets one more of `endpoints` open, when `open` are open or half-open. */
bool breaker_may_open(const struct settings *settings, uint32_t open, uint32_t endpoints);

const char *state_name(enum breaker_state state);

static inline bool state_is_forced(enum breaker_state state)
{
	return state == STATE_FORCED_OPEN || state == STATE_FORCED_CLOSED;
}

static inline bool state_is_tripped(enum breaker_state state)
{
	return state == STATE_OPEN || state == STATE_HALF_OPEN;
}
