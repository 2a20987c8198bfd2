/* The circuits and endpoints that the programs read: their ids, rules, index and port bits. */
#include "datapath/tables.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "bucket.h"
#include "datapath/ids.h"
#include "datapath/rules.h"
#include "index.h"

/* Replies to hosts that may not have asked: enough for real callers, too few for a mirror. */
#define REPLIES_PER_SECOND 10000
#define REPLY_BURST 2000

/* How many targets need each of a port group's bits. */
struct port_users {
	uint16_t tcp, udp, tcp_prefixes, udp_prefixes;
};

struct ledger {
	struct id_pool circuit_ids;
	struct id_pool endpoint_ids;
	uint64_t targets_version;
	uint8_t prefix_bits[MAX_ENDPOINTS];
	struct port_users ports[PORT_GROUPS];
};

uint32_t tables_next_serial(struct tables *tables)
{
	if (!++tables->control->last_serial)
		tables->control->last_serial = 1;
	return tables->control->last_serial;
}

/* ---- Port bits ---- */

static void store_ports(struct tables *tables, uint32_t group)
{
	const struct port_users *users = &tables->ledger->ports[group];
	uint8_t bits = (users->tcp || tables->control->discovery ? PORT_TCP : 0) |
		       (users->udp ? PORT_UDP : 0) | (users->tcp_prefixes ? PORT_TCP_PREFIX : 0) |
		       (users->udp_prefixes ? PORT_UDP_PREFIX : 0);

	for (size_t i = 0; i < ARRAY_SIZE(tables->control->relay_ports); i++)
		if (tables->control->relay_ports[i] &&
		    port_group(tables->control->relay_ports[i]) == group)
			bits |= PORT_TCP | PORT_RELAY;
	STORE(tables->control->ports[group], bits);
}

void tables_add_relay_port(struct tables *tables, __be16 port)
{
	__be16 *ports = tables->control->relay_ports;
	const size_t last = ARRAY_SIZE(tables->control->relay_ports) - 1;
	__be16 oldest = ports[last];

	memmove(ports + 1, ports, last * sizeof(*ports));
	ports[0] = port;
	store_ports(tables, port_group(port));
	store_ports(tables, port_group(oldest));
}

static void store_all_ports(struct tables *tables)
{
	for (uint32_t group = 0; group < PORT_GROUPS; group++)
		store_ports(tables, group);
}

static void count_port(struct tables *tables, const struct endpoint *endpoint, int change)
{
	struct port_users *users = &tables->ledger->ports[port_group(endpoint->place.port)];
	bool tcp = endpoint->place.transport == IPPROTO_TCP;

	*(tcp ? &users->tcp : &users->udp) += change;
	if (endpoint->flags & ENDPOINT_CATCH_ALL)
		*(tcp ? &users->tcp_prefixes : &users->udp_prefixes) += change;
}

/* Records that a named endpoint or a prefix has come (+1) or is going (-1). */
static void count_target(struct tables *tables, uint32_t id, int change)
{
	count_port(tables, &tables->endpoints[id], change);
	store_ports(tables, port_group(tables->endpoints[id].place.port));
	tables->ledger->targets_version++;
}

static void set_discovery(struct tables *tables, uint32_t id_plus_1)
{
	__atomic_store_n(&tables->control->discovery, id_plus_1, __ATOMIC_RELEASE);
	store_all_ports(tables);
	tables->ledger->targets_version++;
}

/* ---- Circuits ---- */

int tables_add_circuit(struct tables *tables, uint64_t now_ns, struct error *error)
{
	int id = ids_take(&tables->ledger->circuit_ids, now_ns);

	if (id < 0)
		return error_set(
			error, id,
			"no room for more than %d circuits, counting those that this change replaces; remove some first",
			MAX_CIRCUITS);
	memset(&tables->circuits[id], 0, sizeof(struct circuit));
	counts_clear_circuit(&tables->counts, id);
	STORE(tables->circuits[id].rules.serial, tables_next_serial(tables));
	return id;
}

void tables_set_rules(struct tables *tables, uint32_t id, enum circuit_kind kind,
		      const struct settings *settings, uint32_t caller_list)
{
	struct rules *rules = &tables->circuits[id].rules;
	uint32_t old_flags = rules->flags;

	rules_store(rules, tables->control, kind, settings, caller_list);
	if ((old_flags ^ rules->flags) & RULE_SERVICE)
		tables->ledger->targets_version++;
}

void tables_remove_circuit(struct tables *tables, uint32_t id, uint64_t now_ns)
{
	STORE(tables->circuits[id].rules.serial, 0);
	ids_give(&tables->ledger->circuit_ids, id, now_ns);
}

/* ---- Endpoints ---- */

static struct index_key key_of(const struct tables *tables, const struct place *place)
{
	return index_key(tables->control, &place->ip, door_of(place->port, place->transport));
}

struct prefix_key tables_prefix_key(const struct place *place, uint32_t bits)
{
	return (struct prefix_key){.bits = TRIE_KEY_BITS + bits,
				   .port = place->port,
				   .transport = place->transport,
				   .ip = place->ip};
}

int tables_find(const struct tables *tables, const struct place *place)
{
	struct index_key key = key_of(tables, place);

	for (uint32_t i = 0; i < INDEX_PROBES; i++) {
		uint32_t slot = LOAD(tables->control->index[key.home + i]);
		uint32_t id = slot % MAX_ENDPOINTS;

		if (slot == INDEX_EMPTY)
			break;
		if (index_has_tag(slot, key) && !place_compare(&tables->endpoints[id].place, place))
			return id;
	}
	return -ENOENT;
}

enum endpoint_origin tables_origin(const struct tables *tables, uint32_t id)
{
	const struct endpoint *endpoint = &tables->endpoints[id];

	if (!endpoint->serial || !__atomic_load_n(&endpoint->place.transport, __ATOMIC_ACQUIRE))
		return ORIGIN_NONE;
	if (endpoint->flags & ENDPOINT_CATCH_ALL)
		return endpoint->place.port ? ORIGIN_PREFIX : ORIGIN_DISCOVERY;
	return endpoint->flags & ENDPOINT_NAMED ? ORIGIN_NAMED : ORIGIN_CALLED;
}

uint32_t tables_bits(const struct tables *tables, uint32_t id)
{
	bool catch_all = tables->endpoints[id].flags & ENDPOINT_CATCH_ALL;

	return catch_all ? tables->ledger->prefix_bits[id] : IP_BITS;
}

int tables_add_spare(struct tables *tables, uint64_t now_ns)
{
	int id = ids_take(&tables->ledger->endpoint_ids, now_ns);

	if (id < 0)
		return id;
	memset(&tables->endpoints[id], 0, sizeof(struct endpoint));
	counts_clear_endpoint(&tables->counts, id);
	tables->hooks.clear_endpoint(tables->hooks.context, id);
	tables->endpoints[id].serial = tables_next_serial(tables);
	tables->ledger->prefix_bits[id] = 0;
	return id;
}

/* Returns the id of a complete record that no packet can find yet. */
static int make_endpoint(struct tables *tables, uint32_t circuit, const struct place *place,
			 uint16_t flags, uint64_t now_ns, struct error *error)
{
	int id = tables_add_spare(tables, now_ns);

	if (id < 0)
		return error_set(
			error, id,
			"no room for more than %d endpoints, counting those that this change replaces; remove some targets first",
			MAX_ENDPOINTS);
	tables->endpoints[id].circuit = circuit;
	tables->endpoints[id].flags = flags;
	tables->endpoints[id].place = *place;
	return id;
}

static void wipe_endpoint(struct endpoint *endpoint)
{
	STORE(endpoint->serial, 0);
	STORE(endpoint->place.transport, 0);
}

static void free_endpoint(struct tables *tables, uint32_t id, uint64_t now_ns)
{
	wipe_endpoint(&tables->endpoints[id]);
	ids_give(&tables->ledger->endpoint_ids, id, now_ns);
}

int tables_add_endpoint(struct tables *tables, uint32_t circuit, const struct place *place,
			uint64_t now_ns, struct error *error)
{
	struct index_key key = key_of(tables, place);
	char text[ADDRESS_TEXT_SIZE];
	int id, found;

	if (tables_find(tables, place) >= 0)
		return error_set(error, -EEXIST, "%s already has an endpoint",
				 place_format(place, text));
	id = make_endpoint(tables, circuit, place, ENDPOINT_NAMED, now_ns, error);
	if (id < 0)
		return id;
	if (!index_insert(tables->control, key, id)) {
		free_endpoint(tables, id, now_ns);
		return error_set(error, -ENOSPC,
				 "the index has no room near %s; restart shunt to reseed it",
				 place_format(place, text));
	}
	/* A first call may have made an endpoint for the place meanwhile. The named one wins. */
	while ((found = tables_find(tables, place)) >= 0 && found != id)
		index_remove(tables->control, key, found);
	count_target(tables, id, +1);
	return id;
}

int tables_add_prefix(struct tables *tables, uint32_t circuit, const struct place *place,
		      uint32_t bits, uint64_t now_ns, struct error *error)
{
	struct prefix_key key = tables_prefix_key(place, bits);
	int id = make_endpoint(tables, circuit, place, ENDPOINT_CATCH_ALL, now_ns, error);
	char text[ADDRESS_TEXT_SIZE];
	int result;

	if (id < 0)
		return id;
	tables->ledger->prefix_bits[id] = bits;
	result = tables->hooks.put_prefix(tables->hooks.context, &key, id);
	if (result < 0) {
		free_endpoint(tables, id, now_ns);
		return error_set(error, -ENOSPC, "the kernel has no room for %s: %s",
				 place_format_prefix(place, bits, text), strerror(-result));
	}
	count_target(tables, id, +1);
	return id;
}

int tables_add_discovery(struct tables *tables, uint32_t circuit, uint64_t now_ns,
			 struct error *error)
{
	const struct place anywhere = {.transport = IPPROTO_TCP};
	int id = make_endpoint(tables, circuit, &anywhere, ENDPOINT_CATCH_ALL, now_ns, error);

	if (id >= 0)
		set_discovery(tables, id + 1);
	return id;
}

void tables_name_endpoint(struct tables *tables, uint32_t id)
{
	tables->endpoints[id].flags |= ENDPOINT_NAMED;
	count_target(tables, id, +1);
}

void tables_remove_endpoint(struct tables *tables, uint32_t id, uint64_t now_ns)
{
	const struct place *place = &tables->endpoints[id].place;
	struct prefix_key key = tables_prefix_key(place, tables_bits(tables, id));
	enum endpoint_origin origin = tables_origin(tables, id);

	if (origin != ORIGIN_NONE)
		tables->hooks.forget_endpoint(tables->hooks.context, id);
	if (origin == ORIGIN_NAMED || origin == ORIGIN_CALLED)
		index_remove(tables->control, key_of(tables, place), id);
	if (origin == ORIGIN_PREFIX)
		tables->hooks.delete_prefix(tables->hooks.context, &key);
	if (origin == ORIGIN_NAMED || origin == ORIGIN_PREFIX)
		count_target(tables, id, -1);
	if (origin == ORIGIN_DISCOVERY)
		set_discovery(tables, 0);
	free_endpoint(tables, id, now_ns);
}

/* ---- The whole ---- */

static void open_ledger(struct tables *tables)
{
	tables->ledger = must(calloc(1, sizeof(*tables->ledger)));
	tables->ledger->targets_version = 1;
	ids_init(&tables->ledger->circuit_ids, MAX_CIRCUITS);
	ids_init(&tables->ledger->endpoint_ids, MAX_ENDPOINTS);
}

void tables_create(struct tables *tables, uint32_t flow_sets, uint64_t tick_ns,
		   const uint64_t seed[static 2])
{
	struct control *control = tables->control;

	open_ledger(tables);
	control->abi_version = ABI_VERSION;
	control->flow_sets = flow_sets;
	control->seed[0] = seed[0];
	control->seed[1] = seed[1] | 1;
	control->tick_ns = tick_ns;
	control->reply_limit = limit_make(REPLIES_PER_SECOND, REPLY_BURST, tick_ns);
}

/* A crash may have come between making a record and publishing it. */
static bool is_published(const struct tables *tables, uint32_t id, uint8_t key_bits)
{
	switch (tables_origin(tables, id)) {
	case ORIGIN_NONE:
		return false;
	case ORIGIN_PREFIX:
		return key_bits;
	case ORIGIN_DISCOVERY:
		return tables->control->discovery == id + 1;
	default:
		return tables_find(tables, &tables->endpoints[id].place) == (int)id;
	}
}

void tables_adopt(struct tables *tables, const uint8_t key_bits[static MAX_ENDPOINTS])
{
	open_ledger(tables);
	for (uint32_t id = 0; id < MAX_CIRCUITS; id++)
		if (tables->circuits[id].rules.serial)
			ids_claim(&tables->ledger->circuit_ids, id);

	for (uint32_t id = 0; id < MAX_ENDPOINTS; id++) {
		enum endpoint_origin origin = tables_origin(tables, id);

		if (!is_published(tables, id, key_bits[id])) {
			wipe_endpoint(&tables->endpoints[id]);
			continue;
		}
		ids_claim(&tables->ledger->endpoint_ids, id);
		if (origin == ORIGIN_PREFIX)
			tables->ledger->prefix_bits[id] = key_bits[id] - TRIE_KEY_BITS;
		if (origin == ORIGIN_PREFIX || origin == ORIGIN_NAMED)
			count_port(tables, &tables->endpoints[id], +1);
	}
	store_all_ports(tables);
}

void tables_release(struct tables *tables)
{
	if (!tables->ledger)
		return;
	ids_release(&tables->ledger->circuit_ids);
	ids_release(&tables->ledger->endpoint_ids);
	free(tables->ledger);
	tables->ledger = NULL;
}

uint32_t tables_circuit_limit(const struct tables *tables)
{
	return tables->ledger->circuit_ids.limit;
}

uint32_t tables_endpoint_limit(const struct tables *tables)
{
	return tables->ledger->endpoint_ids.limit;
}

uint64_t tables_targets_version(const struct tables *tables)
{
	return tables->ledger->targets_version;
}
