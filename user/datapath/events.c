/* Endpoint ids to and from the kernel: spares go down, and those that need a look come up. */
#include <errno.h>
#include <string.h>

#include "datapath/state.h"

/* A flood can fill the ring as fast as it is read, and the owner's loop must have its turn. */
#define MAX_EVENTS_AT_ONCE 4096

static int take_event(void *context, void *data, size_t size)
{
	struct datapath *datapath = context;
	uint32_t id = size == sizeof(id) ? *(const uint32_t *)data : MAX_ENDPOINTS;

	if (id < MAX_ENDPOINTS)
		datapath->visit(datapath->visit_context, id);
	return ++datapath->events_read < MAX_EVENTS_AT_ONCE ? 0 : -EAGAIN;
}

int events_open(struct datapath *datapath, struct error *error)
{
	datapath->events =
		ring_buffer__new(MAP_FD(&datapath->loader, events), take_event, datapath, NULL);
	return datapath->events ? 0 : error_set(error, -EIO, "cannot read shunt_events: %m");
}

int datapath_events_fd(const struct datapath *datapath)
{
	return MAP_FD(&datapath->loader, events);
}

static void visit_taken_spares(struct datapath *datapath)
{
	for (uint32_t i = datapath->spare_count; i-- > 0;) {
		struct spare spare = datapath->spares[i];
		bool same = datapath->tables.endpoints[spare.id].serial == spare.serial;

		if (same && tables_origin(&datapath->tables, spare.id) == ORIGIN_NONE)
			continue;
		datapath->spares[i] = datapath->spares[--datapath->spare_count];
		if (same)
			datapath->visit(datapath->visit_context, spare.id);
	}
}

void datapath_read_events(struct datapath *datapath, void (*visit)(void *context, uint32_t id),
			  void *context)
{
	uint32_t id;

	datapath->visit = visit;
	datapath->visit_context = context;
	datapath->events_read = 0;
	if (datapath->events)
		ring_buffer__consume(datapath->events);
	while (datapath->native.events && !native_map_pop(datapath->native.events, &id))
		visit(context, id);
	visit_taken_spares(datapath);
}

static bool pop_spare(const struct loader *loader, uint32_t *id)
{
	return !map_pop(MAP_FD(loader, spares), id);
}

void events_drop_spares(const struct loader *loader)
{
	uint32_t id;

	while (pop_spare(loader, &id))
		continue;
}

static void withdraw_spares(struct datapath *datapath, uint32_t count, uint64_t now_ns)
{
	uint32_t id, kept = 0;

	for (uint32_t left = datapath->spare_count; left > count; left--)
		if (pop_spare(&datapath->loader, &id))
			tables_remove_endpoint(&datapath->tables, id, now_ns);
	for (uint32_t i = 0; i < datapath->spare_count; i++) {
		struct spare spare = datapath->spares[i];

		if (datapath->tables.endpoints[spare.id].serial == spare.serial)
			datapath->spares[kept++] = spare;
	}
	datapath->spare_count = kept;
}

void datapath_supply_spares(struct datapath *datapath, uint32_t count, uint64_t now_ns)
{
	if (datapath->spare_count > count)
		withdraw_spares(datapath, count, now_ns);
	while (datapath->spare_count < count && datapath->spare_count < MAX_ENDPOINTS) {
		int id = tables_add_spare(&datapath->tables, now_ns);

		if (id < 0)
			return;
		if (map_update(MAP_FD(&datapath->loader, spares), NULL, &id)) {
			tables_remove_endpoint(&datapath->tables, id, now_ns);
			return;
		}
		datapath->spares[datapath->spare_count++] =
			(struct spare){id, datapath->tables.endpoints[id].serial};
	}
}
