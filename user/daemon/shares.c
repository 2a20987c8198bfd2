/* `fleet-rate`: measures each circuit's demand, and puts the share that it is given in force. */
#include "daemon/shares.h"

#include <math.h>
#include <sys/param.h>

#include "daemon/counters.h"
#include "daemon/fleet.h"
#include "datapath/pace.h"

#define LARGE_MOVE (WHOLE_SHARE / 40)

struct settings shares_settings(struct live_circuit *circuit)
{
	struct settings settings = circuit->wanted->settings;

	if (settings.fleet_rate.per_second)
		settings.rates[METER_CALLS] = lease_rate(&circuit->share.lease, &settings);
	else
		circuit->share = (struct share){0};
	return settings;
}

static uint64_t count_admitted(struct agent *agent, const struct live_circuit *circuit,
			       uint64_t now_ns)
{
	uint64_t admitted = circuit->retired.of[COUNT_ADMITTED];
	struct live_endpoint *endpoint;

	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
		counters_update(agent, endpoint, now_ns);
		admitted += endpoint->counts.of[COUNT_ADMITTED];
	}
	return admitted;
}

/* Exempt and bypassed calls are admitted too, but take no token and need no share. */
static void count_charged(struct agent *agent, struct live_circuit *circuit, uint64_t now_ns)
{
	struct share *share = &circuit->share;
	uint64_t admitted = count_admitted(agent, circuit, now_ns);

	if (share->mark)
		share->charged += MIN(admitted - share->admitted,
				      pace_taken_since(agent->tables, circuit->id, share->mark));
	share->admitted = admitted;
	share->mark = pace_mark(agent->tables, circuit->id, now_ns);
}

void shares_ask(struct agent *agent, struct live_circuit *circuit, struct beat *beat,
		uint64_t now_ns)
{
	const struct settings *settings = &circuit->config->settings;
	uint64_t refused = counters_read_refusals(agent, circuit).by_reason[REASON_RATE];
	struct lease *lease = &circuit->share.lease;

	count_charged(agent, circuit, now_ns);
	lease_observe(lease, settings, circuit->share.charged + refused, now_ns);
	json_object_set_new(beat->leases, circuit->name, lease_request(lease, settings));
}

void shares_take(struct agent *agent, struct live_circuit *circuit, const struct answer *answer,
		 uint64_t now_ns)
{
	struct lease *lease = &circuit->share.lease;
	struct grant old = lease->grant;

	if (!answer_grant(answer, circuit->name, &lease->grant) ||
	    (old.share == lease->grant.share && old.lowest == lease->grant.lowest))
		return;
	if (old.lowest != lease->grant.lowest)
		chore_request(&agent->save);
	/* The others get what this host gives up only when it confirms, and it gets theirs in
	 * steps. */
	if (labs((long)old.share - (long)lease->grant.share) >= LARGE_MOVE)
		member_hurry(agent->fleet->member, false);
	count_charged(agent, circuit, now_ns);
	pace_set(agent->tables, circuit->id, lease_rate(lease, &circuit->config->settings), now_ns);
	circuit->share.mark = pace_mark(agent->tables, circuit->id, now_ns);
}

void shares_adopt(const struct agent *agent, struct live_circuit *circuit, double lowest)
{
	double per_second = pace_get(agent->tables, circuit->id).per_second;

	if (per_second > 0 && lowest > 0)
		circuit->share.lease.grant = (struct grant){
			(uint32_t)ceil(fmin(per_second / lowest, 1) * WHOLE_SHARE), lowest, lowest};
}
