/* Plays recorded packets to the native programs, and does the daemon's rounds between them.
 *
 * The daemon looks at everything on every tick. Here each run of a program says which endpoint and
 * flow it touched, so a quiet hour costs nothing. */
#include "replay/player.h"

#include <linux/if_ether.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"
#include "daemon/breakers.h"
#include "daemon/counters.h"
#include "daemon/pools.h"
#include "daemon/shedding.h"
#include "daemon/watch.h"
#include "replay/agenda.h"
#include "replay/copies.h"

#define DEVICE 2 /* any but loopback */
#define TIDY_NS (60 * SECOND_NS)

/* What the programs read of a datagram: a DNS header, and at most this much more. */
#define DATAGRAM_HEADER_LEN 12
#define DATAGRAM_READ_LEN 512

struct player {
	struct agent *agent;
	const struct native_memory *memory;
	struct timeline *timeline;
	struct agenda sweeps; /* by flow */
	struct agenda visits; /* by endpoint */
	struct copies copies;

	uint64_t now_ns;
	uint64_t wall_ahead_ns;
	uint64_t shed_step_ns; /* or AGENDA_NEVER */
	uint64_t tidy_ns;
};

struct player *player_new(struct agent *agent, journal_reader *read, void *context)
{
	struct player *player = must(calloc(1, sizeof(*player)));

	player->agent = agent;
	player->memory = datapath_native_memory(agent->datapath);
	player->timeline = timeline_new(agent, player->memory, read, context);
	player->sweeps = agenda_new(player->memory->flow_count);
	player->visits = agenda_new(MAX_ENDPOINTS);
	player->now_ns = clock_now_ns();
	player->shed_step_ns = evtimer_pending(agent->shed_step, NULL) ? 0 : AGENDA_NEVER;
	native_replaying = true;
	agent->tables->control->headerless[DEVICE] = true;
	agent->tables->control->lease_until_ns = UINT64_MAX;
	return player;
}

void player_free(struct player *player)
{
	agenda_release(&player->sweeps);
	agenda_release(&player->visits);
	timeline_free(player->timeline);
	free(player);
}

/* ---- The daemon's rounds ---- */

/* Unlike the daemon, this keeps idle endpoints for the report while there is room. */
static void tidy(struct player *player)
{
	struct agent *agent = player->agent;

	player->tidy_ns = player->now_ns + TIDY_NS;
	if (pools_room(agent))
		return;
	for (uint32_t id = 0; id < tables_endpoint_limit(agent->tables); id++)
		if (agent->registry.endpoints[id])
			pools_forget_if_idle(agent, agent->registry.endpoints[id], player->now_ns);
	pools_read_events(agent, player->now_ns);
}

/* When time alone may next change the breaker. */
static uint64_t next_visit_ns(const struct player *player, const struct live_endpoint *endpoint)
{
	const struct window_counts *calls = &endpoint->breaker.window.sum;

	if (endpoint_state(endpoint) == STATE_OPEN)
		return gate_until_ns(endpoint->breaker.gate);
	if (endpoint_state(endpoint) == STATE_CLOSED && endpoint->restless &&
	    MAX(calls->ended, calls->timed) >= endpoint->circuit->config->settings.min_calls)
		return player->now_ns + WATCH_TICK_NS;
	return AGENDA_NEVER;
}

static void visit_first(struct player *player)
{
	uint32_t id = agenda_first(&player->visits);
	struct live_endpoint *endpoint = player->agent->registry.endpoints[id];

	if (endpoint)
		breakers_tend(player->agent, endpoint, player->now_ns);
	agenda_set(&player->visits, id, endpoint ? next_visit_ns(player, endpoint) : AGENDA_NEVER);
	timeline_flush(player->timeline, false);
}

static void touch(struct player *player, uint32_t id)
{
	struct live_endpoint *endpoint = player->agent->registry.endpoints[id];
	uint64_t visit_ns = player->now_ns + WATCH_TICK_NS;

	/* The window doubts outcomes after a long pause, but these are known to be new. */
	if (endpoint)
		endpoint->breaker.window.seen_at_ns = player->now_ns;
	if (player->memory->events->count) {
		pools_read_events(player->agent, player->now_ns);
		endpoint = player->agent->registry.endpoints[id];
	}
	if (!endpoint)
		return;
	timeline_look(player->timeline, endpoint);
	visit_ns = MIN(visit_ns, next_visit_ns(player, endpoint));
	if (visit_ns < agenda_time(&player->visits, id))
		agenda_set(&player->visits, id, visit_ns);
}

static uint64_t due_ns(const struct player *player, uint32_t flow_id)
{
	return player->memory->due[flow_id / FLOW_WAYS].at_ns[flow_id % FLOW_WAYS] ?: AGENDA_NEVER;
}

/* Most packets put a flow's time off, and the agenda learns of that only when the old one comes. */
static void follow(struct player *player, struct native_run run)
{
	if (run.flow_id < player->memory->flow_count &&
	    due_ns(player, run.flow_id) < agenda_time(&player->sweeps, run.flow_id))
		agenda_set(&player->sweeps, run.flow_id, due_ns(player, run.flow_id));
	if (run.endpoint_id < MAX_ENDPOINTS)
		touch(player, run.endpoint_id);
	if (player->now_ns >= player->shed_step_ns) {
		shedding_step(-1, 0, player->agent);
		player->shed_step_ns = player->now_ns + SHED_STEP_NS;
	}
}

static void sweep_first(struct player *player)
{
	uint32_t flow_id = agenda_first(&player->sweeps);

	if (due_ns(player, flow_id) <= player->now_ns) {
		uint8_t frame[2 * SWEEP_FRAME] = {0};
		struct native_skb skb = native_skb_on(frame, SWEEP_FRAME, sizeof(frame));
		struct native_run run = native_sweep(&skb, flow_id);

		if (run.verdict != SWEEP_DONE)
			native_answer_prompt(flow_id);
		follow(player, run);
	}
	agenda_set(&player->sweeps, flow_id, due_ns(player, flow_id));
}

static void set_time(struct player *player, uint64_t now_ns)
{
	player->now_ns = MAX(player->now_ns, now_ns);
	player->agent->tables->control->clock_offset_ns = player->now_ns;
	clock_stop_at(player->now_ns, player->now_ns + player->wall_ahead_ns);
}

void player_advance(struct player *player, uint64_t now_ns, uint64_t wall_ns)
{
	for (;;) {
		uint64_t sweep_ns = agenda_first_time(&player->sweeps);
		uint64_t visit_ns = agenda_first_time(&player->visits);

		if (MIN(sweep_ns, visit_ns) > now_ns)
			break;
		set_time(player, MIN(sweep_ns, visit_ns));
		if (sweep_ns <= visit_ns)
			sweep_first(player);
		else
			visit_first(player);
	}
	player->wall_ahead_ns = wall_ns - now_ns;
	set_time(player, now_ns);
	if (now_ns >= player->tidy_ns)
		tidy(player);
}

void player_finish(struct player *player)
{
	struct agent *agent = player->agent;

	breakers_tick(agent, player->now_ns);
	timeline_flush(player->timeline, true);
	counters_make_all_recent(agent);
}

/* ---- Packets ---- */

/* A DNS query that is cut short would pass for a plain datagram, and any answer for a success.
 * With zeros in place of the rest, its name merely ends early. Returns whether enough is there. */
static bool pad_datagram(struct native_skb *skb, const struct native_layout *layout)
{
	static uint8_t padded[UINT16_MAX + DATAGRAM_READ_LEN];
	uint32_t held = native_skb_held(skb), needed = layout->payload_at + DATAGRAM_READ_LEN;

	if (held >= needed)
		return true;
	if (held < layout->payload_at + MIN(layout->payload_len, DATAGRAM_HEADER_LEN))
		return false;
	memset(mempcpy(padded, skb->data, held), 0, needed - held);
	skb->data = padded;
	skb->data_end = padded + MIN(needed, skb->len);
	return true;
}

/* Every packet is played as if it left this host: that changes only how replies are sent, and
 * makes each caller real and each SYN one that discovery takes. */
void player_play(struct player *player, const struct sighting *sighting)
{
	struct native_skb skb = native_skb_on((uint8_t *)sighting->bytes, sighting->held, 0);
	bool cut = sighting->held < sighting->len;
	uint32_t unmarked = 0, *mark = &unmarked;

	skb.len = sighting->len;
	skb.protocol = htons(sighting->ipv6 ? ETH_P_IPV6 : ETH_P_IP);
	skb.ifindex = DEVICE;
	if (cut || sighting->where) {
		struct native_layout layout = native_parse(&skb);

		if (cut && layout.transport == IPPROTO_UDP && !pad_datagram(&skb, &layout))
			return;
		if (sighting->where && layout.transport)
			mark = copies_mark(&player->copies, sighting, &layout, player->now_ns);
	}
	skb.tc_index = *mark;
	follow(player, native_tc(&skb, true));
	*mark = skb.tc_index;
}
