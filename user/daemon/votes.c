/* `fleet-quorum`: this host's votes, and what it does about the others'. */
#include "daemon/votes.h"

#include "daemon/breakers.h"
#include "fleet/quorum.h"

/* A vote outlasts the wait for probes, but not on a host that has no more calls to make. */
#define HALF_OPEN_VOTE_NS (10 * SECOND_NS)

void votes_note_sick(struct live_endpoint *endpoint)
{
	endpoint->votes_until_ns = gate_until_ns(endpoint->breaker.gate) + HALF_OPEN_VOTE_NS;
}

static uint32_t needed(const struct live_circuit *circuit, const struct poll *poll)
{
	return quorum_votes(circuit->config->settings.fleet_quorum,
			    tally_count(poll->tally, circuit->name, NULL) + poll->absent);
}

/* A loopback address is another server on each host. */
static bool is_shared(const struct live_endpoint *endpoint)
{
	struct place place;
	struct error error;

	return place_parse(endpoint->address, &place, &error) == 0 && !ip_is_loopback(&place.ip);
}

void votes_cast(const struct live_circuit *circuit, const struct poll *poll, struct beat *beat,
		uint32_t *votes_left, uint64_t now_ns)
{
	const struct live_endpoint *endpoint;
	char field[TALLY_FIELD_SIZE];

	/* Thresholds that are only being tried must not refuse other hosts' calls. */
	if (circuit->config->settings.mode == MODE_OBSERVE)
		return;
	json_object_set_new(beat->ballot, tally_field(circuit->name, NULL, field), json_integer(0));
	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
		if (!*votes_left || !state_is_tripped(endpoint_state(endpoint)) ||
		    now_ns >= endpoint->votes_until_ns || !is_shared(endpoint))
			continue;
		json_object_set_new(beat->ballot,
				    tally_field(circuit->name, endpoint->address, field),
				    json_integer(needed(circuit, poll)));
		--*votes_left;
	}
}

/* A quorum opens an endpoint once. After that the host's own probes decide, however long the
 * others take to change their minds. */
void votes_heed(struct agent *agent, struct live_circuit *circuit, const struct poll *poll,
		uint64_t now_ns)
{
	uint32_t quorum = needed(circuit, poll);
	struct live_endpoint *endpoint;

	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
		uint32_t count = tally_count(poll->tally, circuit->name, endpoint->address);
		bool heeded = endpoint->quorum_heeded;

		endpoint->quorum_heeded = count >= quorum;
		if (endpoint->quorum_heeded && !heeded)
			breakers_open_for_fleet(agent, endpoint, count, now_ns);
	}
}
