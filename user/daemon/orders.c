/* Carries out the trips, bypasses and resets that operators give to the whole fleet. An order comes
 * with its age, not its time, so the hosts' clocks need not agree. */
#include "daemon/orders.h"

#include "daemon/breakers.h"
#include "daemon/journal.h"

/* An older reset ends an override, but has no say on breakers that may have opened since. */
#define FRESH_MS 3000

static struct override override_of(const struct order *order, uint64_t now_ns)
{
	if (!state_is_forced(order->state) || (order->for_ms && order->age_ms >= order->for_ms))
		return (struct override){STATE_CLOSED, 0};
	if (!order->for_ms)
		return (struct override){order->state, GATE_FOREVER};
	return (struct override){order->state,
				 now_ns + (order->for_ms - order->age_ms) * MS_NS + GATE_LOW_BITS};
}

bool orders_obey(struct agent *agent, struct live_circuit *circuit, const struct answer *answer,
		 uint64_t now_ns)
{
	static const char *const verbs[STATE_COUNT] = {[STATE_CLOSED] = "reset",
						       [STATE_FORCED_OPEN] = "trip",
						       [STATE_FORCED_CLOSED] = "bypass"};
	struct override override;
	struct order order;

	/* An order for all removes the others, so one for the circuit is the later. */
	if ((!answer_order(answer, circuit->name, &order) &&
	     !answer_order(answer, ALL_CIRCUITS, &order)) ||
	    order.id == circuit->order_id)
		return false;
	circuit->order_id = order.id;
	override = override_of(&order, now_ns);
	if (circuit->commanded_ns && order.age_ms > (now_ns - circuit->commanded_ns) / MS_NS)
		return true;
	if (!state_is_forced(override.state) && !state_is_forced(circuit->override.state) &&
	    order.age_ms > FRESH_MS)
		return true;
	journal_notice(agent->journal, "%s: %s for the fleet, by an operator on %s", circuit->name,
		       verbs[order.state], order.host);
	breakers_override(agent, circuit, override, now_ns);
	return true;
}
