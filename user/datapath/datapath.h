/* The BPF programs and maps of a running agent.
 *
 * A start is datapath_open(), filling the tables, datapath_attach(). Every later change to the
 * tables ends with datapath_commit(). Nothing here waits: the owner's loop watches the two
 * descriptors and calls the periodic functions. */
#pragma once

#include "base/instance.h"
#include "datapath/tables.h"

struct datapath;
struct native_memory;

/* Loads the programs, on the maps that a crashed agent left if they fit. It attaches nothing and
 * changes no pin. The caller holds the instance's lock. */
int datapath_open(const struct instance *instance, const struct agent_settings *agent,
		  struct datapath **opened, struct error *error);
/* A datapath on the programs' native build, which is never attached, ticked or swept: its owner
 * runs the programs and sets their clock. The same input always gives the same results. */
struct datapath *datapath_open_native(const struct agent_settings *agent);
const struct native_memory *datapath_native_memory(const struct datapath *datapath);
/* Whether the tables are a crashed agent's, and so already in force. */
bool datapath_adopted(const struct datapath *datapath);
struct tables *datapath_tables(struct datapath *datapath);

/* Pins the maps, and attaches to the devices that the tables call for. */
int datapath_attach(struct datapath *datapath, struct error *error);
/* Once datapath_attach() has succeeded, this detaches and unpins everything. Before that, it
 * leaves what a crashed agent left. */
void datapath_close(struct datapath *datapath);

/* ---- Changes ---- */

/* The part of new settings that can fail: it loads their prefix lists beside those in force.
 * It needs no undoing: a list that no rules use is dropped at the next datapath_tick(). */
int datapath_prepare_rules(struct datapath *datapath, uint32_t circuit,
			   const struct settings *settings, struct error *error);
/* Puts in force the settings that were just prepared; see tables_set_rules(). */
void datapath_set_rules(struct datapath *datapath, uint32_t circuit, enum circuit_kind kind,
			const struct settings *settings);

/* Takes new `interfaces` and `xdp` for the next commit. It fails, changing nothing, if a device
 * that is newly named does not exist, or if `max-flows` or `tc` differ, which need a restart. */
int datapath_configure(struct datapath *datapath, const struct agent_settings *agent,
		       struct error *error);
/* Attaches and detaches as the tables now call for; cheap if that has not changed. A device that
 * refuses is logged, and shown in its interface_status. */
void datapath_commit(struct datapath *datapath);

/* Tops up or cuts down the ids that the kernel may turn into endpoints, as far as ids last. */
void datapath_supply_spares(struct datapath *datapath, uint32_t count, uint64_t now_ns);
/* The id of the catch-all whose prefix is the longest to hold `place`, or -ENOENT. */
int datapath_find_prefix(const struct datapath *datapath, const struct place *place);

/* ---- Time and events ---- */

/* Every 100 ms: renews the lease, and keeps the kernel's clock true. */
void datapath_tick(struct datapath *datapath, uint64_t now_ns);
/* Ends a batch of the flows whose time is up, and returns when to call it again. Call it after a
 * commit as well, as a timeout may have become shorter. */
uint64_t datapath_sweep(struct datapath *datapath, uint64_t now_ns);
/* Makes the next sweep visit every connection of the circuit's open endpoints. */
void datapath_cut(struct datapath *datapath, uint32_t circuit);

/* Call datapath_read_events() when this is readable, and on each tick: that finds new endpoints
 * whose notice did not fit. The id is in range, but may have been removed since. */
int datapath_events_fd(const struct datapath *datapath);
void datapath_read_events(struct datapath *datapath, void (*visit)(void *context, uint32_t id),
			  void *context);

/* ---- Counters, besides those in tables.counts ---- */

int datapath_read_latency(const struct datapath *datapath, uint32_t id, struct latency *latency);

struct refused_client {
	struct prefix source;
	uint32_t refused;
};

/* Finds up to `max` of a circuit's most-refused sources, worst first, and returns how many.
 * It reads the whole table, which takes some milliseconds. */
int datapath_read_clients(const struct datapath *datapath, uint32_t circuit,
			  struct refused_client *clients, uint32_t max);

/* Writes an endpoint's record in shunt_status: one system call. It goes with the endpoint. */
void datapath_publish(struct datapath *datapath, uint32_t id, const struct status *status);

/* ---- Devices ---- */

/* Call datapath_follow() when this is readable. It keeps the programs attached as devices and
 * routes change, and returns whether the local addresses have changed. */
int datapath_netlink_fd(const struct datapath *datapath);
bool datapath_follow(struct datapath *datapath);
/* This host's addresses, sorted and distinct; valid until datapath_follow(). */
const union ip *datapath_local_addresses(const struct datapath *datapath, size_t *count);

#define INTERFACE_NAME_SIZE 64 /* a name with every byte escaped */
#define INTERFACE_TEXT_SIZE 256

/* All text is printable ASCII. */
struct interface_status {
	char name[INTERFACE_NAME_SIZE];
	const char *tc;			      /* "tcx", "clsact", or "off" if that failed */
	const char *xdp;		      /* "native", "generic" or "off" */
	char xdp_reason[INTERFACE_TEXT_SIZE]; /* why it is on or off */
	uint32_t reattached;		      /* times its qdisc or the device was replaced */
};

size_t datapath_interface_count(const struct datapath *datapath);
const struct interface_status *datapath_interface(const struct datapath *datapath, size_t index);
/* Tells of each thing that keeps the programs from seeing traffic or from outliving a crash. */
void datapath_warnings(const struct datapath *datapath,
		       void (*warn)(void *context, const char *text), void *context);
