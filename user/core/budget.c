/* How often and how soon calls are tried again. */
#include "core/budget.h"

#define FIRST_BACKOFF_NS (25 * MS_NS)
#define MAX_DOUBLINGS 5

static void move_window(struct budget *budget, uint64_t now_ns)
{
	if (now_ns - budget->began_ns >= BUDGET_WINDOW_NS)
		*budget = (struct budget){.began_ns = now_ns};
}

void budget_note_call(struct budget *budget, uint64_t now_ns)
{
	move_window(budget, now_ns);
	budget->calls++;
}

bool budget_take(struct budget *budget, double share, uint32_t least, uint64_t now_ns)
{
	move_window(budget, now_ns);
	if (budget->retries >= least && budget->retries + 1 > share * budget->calls)
		return false;
	budget->retries++;
	return true;
}

uint64_t backoff_ns(uint32_t nth, double chance)
{
	return (uint64_t)((double)(FIRST_BACKOFF_NS << LESSER(nth - 1, MAX_DOUBLINGS)) *
			  (1 + chance) / 2);
}
