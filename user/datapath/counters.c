/* The maps that are read by system calls rather than mapped, and shunt_status. */
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "datapath/state.h"

#define BATCH_BYTES 65536
#define CLIENT_SETS_AT_ONCE (BATCH_BYTES / sizeof(struct client_set))

/* ---- Latencies ---- */

void counters_clear_latency(void *context, uint32_t id)
{
	const struct datapath *datapath = context;

	map_update(MAP_FD(&datapath->loader, latency), &id, &(struct latency){0});
}

int datapath_read_latency(const struct datapath *datapath, uint32_t id, struct latency *latency)
{
	return map_lookup(MAP_FD(&datapath->loader, latency), &id, latency);
}

/* ---- The most-refused clients ---- */

static struct prefix source_of(const struct client *client)
{
	struct prefix source = {.ip.words = {client->source[0], client->source[1]}, .bits = 64};

	if (client->source[0] == CLIENT_IPV4)
		source = (struct prefix){ip_from_bytes(AF_INET, &client->source[1]), IP_BITS};
	return source;
}

/* Inserts a client in its place among the `count` worst, and returns the new count. */
static uint32_t rank(const struct client *client, struct refused_client *worst, uint32_t count,
		     uint32_t max)
{
	uint32_t at = count;

	for (; at && worst[at - 1].refused < client->refused; at--)
		if (at < max)
			worst[at] = worst[at - 1];
	if (at < max)
		worst[at] = (struct refused_client){source_of(client), client->refused};
	return MIN(count + 1, max);
}

int datapath_read_clients(const struct datapath *datapath, uint32_t circuit,
			  struct refused_client *clients, uint32_t max)
{
	AUTO_FREE struct client_set *sets = must(calloc(CLIENT_SETS_AT_ONCE, sizeof(*sets)));
	uint32_t serial = datapath->tables.circuits[circuit].rules.serial, count = 0;

	for (uint32_t first = 0; first < CLIENT_SETS; first += CLIENT_SETS_AT_ONCE) {
		uint32_t now = MIN(CLIENT_SETS_AT_ONCE, CLIENT_SETS - first);
		int result = map_read(MAP_FD(&datapath->loader, clients), first, now, sets);

		if (result < 0)
			return result;
		for (uint32_t i = 0; i < now * CLIENT_WAYS; i++) {
			const struct client *client =
				&sets[i / CLIENT_WAYS].clients[i % CLIENT_WAYS];

			if (client->circuit_serial == serial && client->refused)
				count = rank(client, clients, count, max);
		}
	}
	return count;
}

/* ---- shunt_status ---- */

struct status_key counters_status_key(const struct place *place, uint32_t bits)
{
	struct status_key key = {};
	char text[ADDRESS_TEXT_SIZE];

	snprintf(key.endpoint, sizeof(key.endpoint), "%s",
		 place->port ? place_format_prefix(place, bits, text) : "*");
	return key;
}

static struct status_key key_of(const struct tables *tables, uint32_t id)
{
	return counters_status_key(&tables->endpoints[id].place, tables_bits(tables, id));
}

void datapath_publish(struct datapath *datapath, uint32_t id, const struct status *status)
{
	struct status_key key = key_of(&datapath->tables, id);

	map_update(MAP_FD(&datapath->loader, status), &key, status);
}

void counters_unpublish(void *context, uint32_t id)
{
	const struct datapath *datapath = context;
	struct status_key key = key_of(&datapath->tables, id);

	map_delete(MAP_FD(&datapath->loader, status), &key);
}
