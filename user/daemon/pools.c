/* Keeps each circuit's endpoints in step with its targets, and with the calls that are made. */
#include "daemon/pools.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "daemon/breakers.h"
#include "daemon/claims.h"
#include "daemon/counters.h"

#define SPARES 256

/* An idle endpoint is kept this many times longer than its breaker or its calls could need it. */
#define IDLE_FACTOR 10

static struct live_endpoint *enlist(struct agent *agent, uint32_t id, uint64_t now_ns)
{
	struct live_endpoint *endpoint =
		registry_add_endpoint(&agent->registry, agent->tables, id, now_ns);

	breakers_enlist(agent, endpoint, now_ns);
	counters_publish(agent, endpoint);
	return endpoint;
}

static void retire(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	counters_retire(agent, endpoint, now_ns);
	tables_remove_endpoint(agent->tables, endpoint->id, now_ns);
	registry_remove_endpoint(&agent->registry, endpoint);
}

/* ---- Endpoints that calls make ---- */

struct live_endpoint *pools_catch_all(const struct agent *agent, const struct place *place)
{
	int id = agent->registry.prefix_total ? datapath_find_prefix(agent->datapath, place) : -1;

	if (id >= 0)
		return agent->registry.endpoints[id];
	return place->transport == IPPROTO_TCP ? agent->registry.discovery : NULL;
}

static bool still_belongs(const struct agent *agent, uint32_t id)
{
	const struct endpoint *record = &agent->tables->endpoints[id];
	const struct live_endpoint *catch_all = pools_catch_all(agent, &record->place);

	return catch_all && catch_all->circuit->id == record->circuit;
}

static bool is_duplicate(const struct agent *agent, uint32_t id)
{
	int found = tables_find(agent->tables, &agent->tables->endpoints[id].place);

	return found >= 0 && found != (int)id;
}

uint32_t pools_room(const struct agent *agent)
{
	const struct registry *registry = &agent->registry;

	if (registry->discovery)
		return DISCOVERY_MAX_ENDPOINTS -
		       MIN(registry->discovery->circuit->endpoint_count, DISCOVERY_MAX_ENDPOINTS);
	return POOL_MAX_ENDPOINTS - MIN(registry->endpoint_total, POOL_MAX_ENDPOINTS);
}

static void supply_spares(struct agent *agent, uint64_t now_ns)
{
	bool needed = agent->registry.discovery || agent->registry.prefix_total;

	datapath_supply_spares(agent->datapath, needed ? MIN(SPARES, pools_room(agent)) : 0,
			       now_ns);
}

struct reading {
	struct agent *agent;
	uint64_t now_ns;
};

static void on_event(void *context, uint32_t id)
{
	const struct reading *reading = context;
	struct agent *agent = reading->agent;
	struct live_endpoint *endpoint = agent->registry.endpoints[id];

	if (!endpoint) {
		if (tables_origin(agent->tables, id) != ORIGIN_CALLED)
			return;
		/* The call may have crossed a change of targets. */
		if (!still_belongs(agent, id) || is_duplicate(agent, id)) {
			tables_remove_endpoint(agent->tables, id, reading->now_ns);
			return;
		}
		endpoint = enlist(agent, id, reading->now_ns);
		breakers_apply_max_open(agent, endpoint->circuit);
	}
	breakers_tend(agent, endpoint, reading->now_ns);
}

void pools_read_events(struct agent *agent, uint64_t now_ns)
{
	datapath_read_events(agent->datapath, on_event, &(struct reading){agent, now_ns});
	supply_spares(agent, now_ns);
}

void pools_catch_up(struct agent *agent, uint64_t now_ns)
{
	pools_read_events(agent, now_ns);
	breakers_tick(agent, now_ns);
}

bool pools_forget_if_idle(struct agent *agent, struct live_endpoint *endpoint, uint64_t now_ns)
{
	struct live_circuit *circuit = endpoint->circuit;
	const struct settings *settings = &circuit->config->settings;
	uint64_t called_ns, needed_ns;

	if (endpoint->origin != ORIGIN_CALLED)
		return false;
	called_ns =
		MAX(stamp_to_ns(kernel_endpoint(agent, endpoint)->called_s), endpoint->added_ns);
	needed_ns = MAX(MAX(settings->window_ns, settings->max_open_for_ns),
			MAX(settings->timeout_ns, settings->connect_timeout_ns));
	if (now_ns < called_ns + IDLE_FACTOR * needed_ns)
		return false;
	retire(agent, endpoint, now_ns);
	breakers_apply_max_open(agent, circuit);
	return true;
}

/* ---- Endpoints that targets call for ---- */

/* Pairs claims with the endpoints that they already have, and returns how many have none. */
static size_t match_claims(struct agent *agent, struct claims *claims)
{
	size_t missing = claims->count;

	for (uint32_t id = 0; id < tables_endpoint_limit(agent->tables); id++) {
		struct live_endpoint *endpoint = agent->registry.endpoints[id];
		struct claim *claim;

		if (!endpoint)
			continue;
		if (endpoint->origin == ORIGIN_DISCOVERY) {
			endpoint->claimed = endpoint->circuit->wanted &&
					    is_discovery(endpoint->circuit->wanted);
			continue;
		}
		claim = claims_find(claims, &kernel_endpoint(agent, endpoint)->place,
				    tables_bits(agent->tables, id));
		endpoint->claimed = claim && !claim->endpoint;
		if (endpoint->claimed) {
			claim->endpoint = endpoint;
			missing--;
		}
	}
	return missing;
}

/* Catch-alls go first, as they decide which of the endpoints that calls made may stay. */
static void retire_unclaimed(struct agent *agent, uint64_t now_ns)
{
	struct live_endpoint **endpoints = agent->registry.endpoints;

	for (uint32_t id = 0; id < tables_endpoint_limit(agent->tables); id++)
		if (endpoints[id] && !endpoints[id]->claimed &&
		    endpoints[id]->origin != ORIGIN_CALLED)
			retire(agent, endpoints[id], now_ns);
	for (uint32_t id = 0; id < tables_endpoint_limit(agent->tables); id++)
		if (endpoints[id] && !endpoints[id]->claimed && !still_belongs(agent, id))
			retire(agent, endpoints[id], now_ns);
}

/* Targets come before endpoints that calls made, which the next call makes again. */
static void make_room(struct agent *agent, size_t needed, uint64_t now_ns)
{
	struct registry *registry = &agent->registry;

	if (registry->endpoint_total + needed > POOL_MAX_ENDPOINTS)
		retire_unclaimed(agent, now_ns);
	for (uint32_t id = 0;
	     id < MAX_ENDPOINTS && registry->endpoint_total + needed > POOL_MAX_ENDPOINTS; id++)
		if (registry->endpoints[id] && !registry->endpoints[id]->claimed)
			retire(agent, registry->endpoints[id], now_ns);
}

static int add_endpoint(struct agent *agent, const struct claim *claim, uint64_t now_ns,
			struct error *error)
{
	int id;

	if (claim->bits < IP_BITS)
		return tables_add_prefix(agent->tables, claim->circuit->id, &claim->place,
					 claim->bits, now_ns, error);
	/* A first call may have made one since the kernel's notices were read. */
	while ((id = tables_add_endpoint(agent->tables, claim->circuit->id, &claim->place, now_ns,
					 error)) == -EEXIST)
		tables_remove_endpoint(agent->tables, tables_find(agent->tables, &claim->place),
				       now_ns);
	return id;
}

static int meet_claim(struct agent *agent, const struct claim *claim, uint64_t now_ns,
		      struct error *error)
{
	struct live_endpoint *endpoint = claim->endpoint;
	int id;

	if (endpoint && endpoint->circuit == claim->circuit) {
		if (endpoint->origin == ORIGIN_CALLED) {
			tables_name_endpoint(agent->tables, endpoint->id);
			endpoint->origin = ORIGIN_NAMED;
		}
		return 0;
	}
	if (endpoint)
		retire(agent, endpoint, now_ns);
	id = add_endpoint(agent, claim, now_ns, error);
	if (id < 0)
		return id;
	enlist(agent, id, now_ns)->claimed = true;
	return 0;
}

static int start_discovery(struct agent *agent, uint64_t now_ns, struct error *error)
{
	struct live_circuit *circuit = registry_find(&agent->registry, DISCOVERY_NAME);
	int id;

	if (agent->registry.discovery || !circuit || !circuit->wanted ||
	    !is_discovery(circuit->wanted))
		return 0;
	id = tables_add_discovery(agent->tables, circuit->id, now_ns, error);
	if (id < 0)
		return id;
	enlist(agent, id, now_ns);
	return 0;
}

int pools_update(struct agent *agent, uint64_t now_ns, struct error *error)
{
	CLEANUP(claims_release) struct claims claims = claims_gather(agent);

	if (claims.count > POOL_MAX_ENDPOINTS)
		return error_set(
			error, -EINVAL,
			"the targets stand for %zu addresses, and the most is %d; use prefixes, whose endpoints are made as they are called",
			claims.count, POOL_MAX_ENDPOINTS);

	/* Where there is room the new come before the old go, so that no call finds neither. */
	make_room(agent, match_claims(agent, &claims), now_ns);
	for (size_t i = 0; i < claims.count; i++) {
		int result = meet_claim(agent, &claims.items[i], now_ns, error);

		if (result < 0)
			return result;
	}
	retire_unclaimed(agent, now_ns);
	return start_discovery(agent, now_ns, error);
}

void pools_drop_unwanted(struct agent *agent, uint64_t now_ns)
{
	for (uint32_t id = 0; id < tables_endpoint_limit(agent->tables); id++)
		if (agent->registry.endpoints[id] &&
		    !agent->registry.endpoints[id]->circuit->wanted)
			retire(agent, agent->registry.endpoints[id], now_ns);
}

void pools_settle(struct agent *agent, uint64_t now_ns)
{
	const struct live_circuit *circuit;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry)
		breakers_apply_max_open(agent, circuit);
	pools_catch_up(agent, now_ns);
	datapath_commit(agent->datapath);
}

void pools_follow(void *context)
{
	struct agent *agent = context;
	uint64_t now_ns = clock_now_ns();

	pools_read_events(agent, now_ns);
	if (pools_update(agent, now_ns, &agent->pool_error) == 0)
		agent->pool_error.text[0] = '\0';
	pools_settle(agent, now_ns);
	chore_request(&agent->save);
}
