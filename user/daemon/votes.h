/* `fleet-quorum`: reports the endpoints that this host finds sick, and opens those that enough
 * others do. */
#pragma once

#include "daemon/agent.h"
#include "fleet/member.h"

/* What the server last said. */
struct poll {
	json_t *tally; /* as in struct answer; may be NULL */
	uint32_t absent;
};

/* These are for a circuit that has `fleet-quorum`. Casting uses up `*votes_left`. */
void votes_cast(const struct live_circuit *circuit, const struct poll *poll, struct beat *beat,
		uint32_t *votes_left, uint64_t now_ns);
void votes_heed(struct agent *agent, struct live_circuit *circuit, const struct poll *poll,
		uint64_t now_ns);

/* For an endpoint whose breaker its own calls have just opened. */
void votes_note_sick(struct live_endpoint *endpoint);

static inline bool votes(const struct live_circuit *circuit)
{
	return circuit->config->settings.breaker &&
	       quorum_is_set(circuit->config->settings.fleet_quorum);
}
