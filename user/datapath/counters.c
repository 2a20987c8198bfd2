/* The maps that are read in batches rather than mapped, and shunt_status. */
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "datapath/state.h"

#define BATCH_BYTES 65536
#define CLIENT_SETS_AT_ONCE (BATCH_BYTES / sizeof(struct client_set))

/* ---- Counters ---- */

void counters_open(struct datapath *datapath)
{
	size_t per_cpu = MAX(sizeof(struct calls), sizeof(struct refusals));

	datapath->zeros = must(calloc(1, datapath->cpu_count * per_cpu + sizeof(struct latency)));
}

void counters_clear_circuit(void *context, uint32_t id)
{
	const struct datapath *datapath = context;

	map_update(MAP_FD(&datapath->loader, refusals), &id, datapath->zeros);
}

void counters_clear_endpoint(void *context, uint32_t id)
{
	const struct datapath *datapath = context;

	map_update(MAP_FD(&datapath->loader, calls), &id, datapath->zeros);
	map_update(MAP_FD(&datapath->loader, latency), &id, datapath->zeros);
}

/* For records that are nothing but 64-bit counters, `width` of them. */
static int sum_records(int fd, size_t cpus, uint32_t first, uint32_t count, void *records,
		       size_t width)
{
	uint32_t batch = MIN(count, BATCH_BYTES / (cpus * width * sizeof(uint64_t))) + 1;
	AUTO_FREE uint64_t *parts = must(calloc(batch * cpus * width, sizeof(*parts)));
	__u64 *sums = memset(records, 0, count * width * sizeof(*sums));

	for (uint32_t done = 0; done < count; done += batch) {
		uint32_t now = MIN(batch, count - done);
		int result = map_read(fd, first + done, now, parts);
		const uint64_t *part = parts;

		if (result < 0)
			return result;
		for (uint32_t i = 0; i < now; i++, sums += width)
			for (size_t cpu = 0; cpu < cpus; cpu++)
				for (size_t field = 0; field < width; field++)
					sums[field] += *part++;
	}
	return 0;
}

int datapath_read_calls(const struct datapath *datapath, uint32_t first, uint32_t count,
			struct calls *calls)
{
	return sum_records(MAP_FD(&datapath->loader, calls), datapath->cpu_count, first, count,
			   calls, sizeof(*calls) / sizeof(uint64_t));
}

int datapath_read_refusals(const struct datapath *datapath, uint32_t first, uint32_t count,
			   struct refusals *refusals)
{
	return sum_records(MAP_FD(&datapath->loader, refusals), datapath->cpu_count, first, count,
			   refusals, sizeof(*refusals) / sizeof(uint64_t));
}

int datapath_read_latency(const struct datapath *datapath, uint32_t first, uint32_t count,
			  struct latency *latencies)
{
	return map_read(MAP_FD(&datapath->loader, latency), first, count, latencies);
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
