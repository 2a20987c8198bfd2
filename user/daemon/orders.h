/* Carries out the trips, bypasses and resets that operators give to the whole fleet. */
#pragma once

#include "daemon/agent.h"
#include "fleet/answer.h"

/* Obeys the circuit's order, if there is a new one. Returns whether there was. */
bool orders_obey(struct agent *agent, struct live_circuit *circuit, const struct answer *answer,
		 uint64_t now_ns);
