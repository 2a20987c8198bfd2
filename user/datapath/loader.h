/* Loads the programs, on new maps or on the pinned ones, and maps the tables into memory. */
#pragma once

#include "base/cleanup.h"
#include "datapath/pins.h"
#include "datapath/tables.h"
#include "native/programs.h"
#include "shunt.skel.h"

struct loader {
	struct shunt *bpf;
	struct call_counts counts;
	uint32_t flow_sets;
	bool adopted;	     /* the maps are the pinned ones */
	struct error misfit; /* why pinned maps were not adopted; empty if there are none */
};

/* With nothing loaded, the native map: see map_access.h. */
#define MAP_FD(loader, name) \
	((loader)->bpf ? bpf_map__fd((loader)->bpf->maps.shunt_##name) : native_map_handle(#name))
#define PROGRAM_FD(loader, name) bpf_program__fd((loader)->bpf->progs.shunt_##name)

/* `pins` may be NULL, for new maps. */
int loader_load(struct loader *loader, const struct pins *pins, uint32_t max_flows,
		struct error *error);
/* Pins new maps in place of any that were there. */
int loader_pin(const struct loader *loader, const struct pins *pins, struct error *error);
void loader_close(struct loader *loader);

/* Maps an array of `count` records. NULL if that fails, or the array has another shape. */
void *loader_map(int fd, size_t count, size_t record_size);
void loader_unmap(void *records, size_t count, size_t record_size);

/* The same for the pinned tables, which must also have this ABI_VERSION. */
bool loader_map_pinned_tables(struct tables *tables, const struct pins *pins);
void loader_unmap_tables(struct tables *tables);
#define AUTO_MAPPED_TABLES CLEANUP(loader_unmap_tables)

/* Makes any program that still uses the pinned maps pass everything. */
void loader_disarm(const struct pins *pins);
