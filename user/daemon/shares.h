/* `fleet-rate`: measures each circuit's demand, and puts the share that it is given in force. */
#pragma once

#include "daemon/agent.h"
#include "fleet/member.h"

/* The settings that the circuit is to have in the kernel: `wanted`, with its share as the rate. */
struct settings shares_settings(struct live_circuit *circuit);

/* These are for a circuit that has `fleet-rate`. */
void shares_ask(struct agent *agent, struct live_circuit *circuit, struct beat *beat,
		uint64_t now_ns);
void shares_take(struct agent *agent, struct live_circuit *circuit, const struct answer *answer,
		 uint64_t now_ns);

/* Reads back the share that a crashed daemon left in the kernel, of a fleet's rate of `lowest`. */
void shares_adopt(const struct agent *agent, struct live_circuit *circuit, double lowest);

static inline bool shares_rate(const struct live_circuit *circuit)
{
	return circuit->config->settings.fleet_rate.per_second > 0;
}
