/* The outcomes of an endpoint's calls over a sliding window. */
#include "core/window.h"

/* Healthy endpoints of a large pool are looked at in turn, up to this long apart. */
#define LONGEST_GAP_NS (4 * SECOND_NS)

static struct window_counts classify(const __u64 totals[static OUTCOME_COUNT])
{
	uint64_t in_time = totals[OUTCOME_SUCCEEDED] + totals[OUTCOME_FAILED];

	return (struct window_counts){
		.ended = in_time + totals[OUTCOME_SLOW_SUCCEEDED] + totals[OUTCOME_SLOW_FAILED],
		.failed = totals[OUTCOME_FAILED] + totals[OUTCOME_SLOW_FAILED],
		.timed = in_time + totals[OUTCOME_SLOW],
		.slow = totals[OUTCOME_SLOW],
	};
}

static void add(struct window_counts *to, const struct window_counts *counts)
{
	to->ended += counts->ended;
	to->failed += counts->failed;
	to->timed += counts->timed;
	to->slow += counts->slow;
}

static void subtract(struct window_counts *from, const struct window_counts *counts)
{
	from->ended -= counts->ended;
	from->failed -= counts->failed;
	from->timed -= counts->timed;
	from->slow -= counts->slow;
}

static void slide(struct window *window, uint64_t slot_ns, uint64_t now_ns)
{
	uint64_t steps = (now_ns - window->slot_began_ns) / slot_ns;

	window->slot_began_ns += steps * slot_ns;
	for (uint64_t i = 0; i < steps && i < WINDOW_SLOTS && window->sum.ended + window->sum.timed;
	     i++) {
		window->slot = (window->slot + 1) % WINDOW_SLOTS;
		subtract(&window->sum, &window->slots[window->slot]);
		window->slots[window->slot] = (struct window_counts){0};
	}
}

void window_clear(struct window *window, const __u64 totals[static OUTCOME_COUNT], uint64_t now_ns)
{
	*window = (struct window){
		.seen = classify(totals),
		.seen_at_ns = now_ns,
		.slot_began_ns = now_ns,
	};
}

void window_update(struct window *window, const __u64 totals[static OUTCOME_COUNT],
		   uint64_t length_ns, uint64_t now_ns)
{
	struct window_counts fresh = classify(totals);

	if (now_ns < window->seen_at_ns)
		now_ns = window->seen_at_ns;
	/* After a frozen daemon wakes, the calls that it missed may be of any age. */
	if (now_ns - window->seen_at_ns > length_ns + LONGEST_GAP_NS) {
		window_clear(window, totals, now_ns);
		return;
	}
	slide(window, length_ns / WINDOW_SLOTS, now_ns);
	subtract(&fresh, &window->seen);
	add(&window->seen, &fresh);
	add(&window->slots[window->slot], &fresh);
	add(&window->sum, &fresh);
	window->seen_at_ns = now_ns;
}
