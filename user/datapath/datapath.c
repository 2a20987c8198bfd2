/* The BPF programs and maps of a running agent: its start, its changes and its stop. */
#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "datapath/host.h"
#include "datapath/rules.h"
#include "datapath/state.h"
#include "datapath/strays.h"

#define LEASE_NS SECOND_NS
#define CLOCK_PERIOD_NS SECOND_NS
#define SWEEP_MIN_NS MS_NS
#define SWEEP_MAX_NS (100 * MS_NS)
/* The kernel takes a moment to dismantle a namespace that was just deleted. */
#define NAMESPACE_WAIT_STEPS 40
#define NAMESPACE_WAIT_STEP_US 50000

/* ---- Prefixes ---- */

static int put_prefix(void *context, const struct prefix_key *key, uint32_t id)
{
	const struct datapath *datapath = context;

	return map_update(MAP_FD(&datapath->loader, prefixes), key, &id);
}

static void delete_prefix(void *context, const struct prefix_key *key)
{
	const struct datapath *datapath = context;

	map_delete(MAP_FD(&datapath->loader, prefixes), key);
}

int datapath_find_prefix(const struct datapath *datapath, const struct place *place)
{
	struct prefix_key key = tables_prefix_key(place, IP_BITS);
	int id;

	return map_lookup(MAP_FD(&datapath->loader, prefixes), &key, &id) ? -ENOENT : id;
}

static void read_prefix_lengths(const struct loader *loader, uint8_t key_bits[static MAX_ENDPOINTS])
{
	int fd = MAP_FD(loader, prefixes);
	struct prefix_key key;
	uint32_t id;

	for (const void *last = NULL; !bpf_map_get_next_key(fd, last, &key); last = &key)
		if (!map_lookup(fd, &key, &id) && id < MAX_ENDPOINTS)
			key_bits[id] = key.bits;
}

/* ---- Start and stop ---- */

static int create_tables(struct datapath *datapath, struct error *error)
{
	struct timespec tick;
	uint64_t seed[2];

	if (getrandom(seed, sizeof(seed), 0) != sizeof(seed) ||
	    clock_getres(CLOCK_MONOTONIC_COARSE, &tick))
		return error_set(error, -EIO, "cannot get a random seed and the clock's tick: %m");
	tables_create(&datapath->tables, datapath->loader.flow_sets, tick.tv_nsec, seed);
	return 0;
}

static void open_hooks(struct datapath *datapath)
{
	datapath->tables.hooks = (struct table_hooks){.context = datapath,
						      .put_prefix = put_prefix,
						      .delete_prefix = delete_prefix,
						      .forget_endpoint = counters_unpublish,
						      .clear_endpoint = counters_clear_latency};
}

static int open_tables(struct datapath *datapath, struct error *error)
{
	const struct loader *loader = &datapath->loader;
	uint8_t key_bits[MAX_ENDPOINTS] = {};

	datapath->tables.counts = loader->counts;
	open_hooks(datapath);
	if (loader->adopted)
		events_drop_spares(loader);
	tables_point_at(&datapath->tables, &loader->bpf->bss->shunt_tables);
	if (!loader->adopted)
		return create_tables(datapath, error);
	read_prefix_lengths(loader, key_bits);
	tables_adopt(&datapath->tables, key_bits);
	return 0;
}

static int check_foreign_pins(const struct attacher *attacher, struct error *error)
{
	for (int i = 0; i < NAMESPACE_WAIT_STEPS; i++) {
		if (!strays_linked(&attacher->pins))
			return 0;
		usleep(NAMESPACE_WAIT_STEP_US);
	}
	return error_set(
		error, -EBUSY,
		"instance \"%s\" still has programs attached in another network namespace; choose another --instance, or run `shunt detach` first",
		attacher->instance.name);
}

static int load(struct datapath *datapath, struct error *error)
{
	const struct attacher *attacher = &datapath->interfaces.attacher;

	datapath->foreign_pins = pins_owner(&attacher->pins) == PINS_ELSEWHERE;
	if (datapath->foreign_pins && check_foreign_pins(attacher, error) < 0)
		return -EBUSY;
	return loader_load(&datapath->loader, datapath->foreign_pins ? NULL : &attacher->pins,
			   datapath->max_flows, error);
}

/* Each device takes two or three descriptors, and a node may have thousands. */
static void allow_many_descriptors(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

DEFINE_CLEANUP(datapath_close, struct datapath)

int datapath_open(const struct instance *instance, const struct agent_settings *agent,
		  struct datapath **opened, struct error *error)
{
	CLEANUP(datapath_close_cleanup)
	struct datapath *datapath = must(calloc(1, sizeof(*datapath)));
	int result;

	datapath->tc = agent->tc;
	datapath->max_flows = agent->max_flows;
	allow_many_descriptors();
	if ((result = host_check_kernel(error)) || (result = host_check_privileges(error)) ||
	    (result = interfaces_open(&datapath->interfaces, instance, agent, error)) ||
	    (result = load(datapath, error)) || (result = open_tables(datapath, error)) ||
	    (result = events_open(datapath, error)) ||
	    (result =
		     sweeper_open(&datapath->sweeper, &datapath->loader, &datapath->tables, error)))
		return result;
	callers_open(&datapath->callers, MAP_FD(&datapath->loader, callers), &datapath->tables);
	*opened = TAKE(datapath);
	return 0;
}

struct datapath *datapath_open_native(const struct agent_settings *agent)
{
	static const uint64_t seed[2] = {0x243f6a8885a308d3, 0x13198a2e03707344};
	struct datapath *datapath = must(calloc(1, sizeof(*datapath)));
	uint32_t flow_sets = howmany(agent->max_flows, FLOW_WAYS);

	datapath->native = native_open(flow_sets);
	datapath->tables.counts = (struct call_counts){datapath->native.counts, 1};
	open_hooks(datapath);
	tables_point_at(&datapath->tables, datapath->native.tables);
	tables_create(&datapath->tables, flow_sets, 0, seed);
	callers_open(&datapath->callers, MAP_FD(&datapath->loader, callers), &datapath->tables);
	return datapath;
}

const struct native_memory *datapath_native_memory(const struct datapath *datapath)
{
	return &datapath->native;
}

static void pin(struct datapath *datapath)
{
	const struct pins *pins = &datapath->interfaces.attacher.pins;
	const struct loader *loader = &datapath->loader;

	if (loader->adopted)
		return;
	if (datapath->foreign_pins) {
		log_warning("replacing the pins in %s: they are from another network namespace",
			    pins->directory);
		loader_disarm(pins);
		pins_destroy(pins);
	} else if (*loader->misfit.text) {
		log_warning("replacing the pins in %s: %s; counters and breakers start afresh",
			    pins->directory, loader->misfit.text);
	}
	if (pins_create(pins, &datapath->unpinned) < 0 ||
	    loader_pin(loader, pins, &datapath->unpinned) < 0) {
		error_prefix(&datapath->unpinned, 0, "limits and state will not outlive a crash: ");
		log_warning("%s", datapath->unpinned.text);
	}
}

static void detach(struct datapath *datapath)
{
	interfaces_detach(&datapath->interfaces);
	pins_destroy(&datapath->interfaces.attacher.pins);
}

static void note_shortest_wait(struct datapath *datapath)
{
	const struct tables *tables = &datapath->tables;
	uint64_t shortest_ns = SWEEP_MAX_NS;

	for (uint32_t id = 0; id < tables_circuit_limit(tables); id++) {
		uint64_t wait_ns = rules_shortest_wait_ns(&tables->circuits[id].rules);

		if (tables->circuits[id].rules.serial)
			shortest_ns = MIN(shortest_ns, wait_ns);
	}
	datapath->shortest_wait_ns = shortest_ns;
}

int datapath_attach(struct datapath *datapath, struct error *error)
{
	struct attacher *attacher = &datapath->interfaces.attacher;
	int result;

	attacher->programs[HOOK_INGRESS] = PROGRAM_FD(&datapath->loader, ingress);
	attacher->programs[HOOK_EGRESS] = PROGRAM_FD(&datapath->loader, egress);
	attacher->programs[HOOK_XDP] = PROGRAM_FD(&datapath->loader, xdp);
	attacher->control = datapath->tables.control;
	datapath->interfaces.tables = &datapath->tables;

	note_shortest_wait(datapath);
	datapath_tick(datapath, clock_now_ns());
	pin(datapath);
	result = interfaces_start(&datapath->interfaces, error);
	if (result < 0 && !datapath->loader.adopted)
		detach(datapath);
	return result;
}

void datapath_close(struct datapath *datapath)
{
	if (datapath->interfaces.started)
		detach(datapath);
	interfaces_close(&datapath->interfaces);
	sweeper_close(&datapath->sweeper);
	callers_close(&datapath->callers);
	ring_buffer__free(datapath->events);
	tables_release(&datapath->tables);
	loader_close(&datapath->loader);
	if (datapath->native.tables)
		native_close();
	free(datapath);
}

bool datapath_adopted(const struct datapath *datapath)
{
	return datapath->loader.adopted;
}

struct tables *datapath_tables(struct datapath *datapath)
{
	return &datapath->tables;
}

/* ---- Changes ---- */

int datapath_prepare_rules(struct datapath *datapath, uint32_t circuit,
			   const struct settings *settings, struct error *error)
{
	return callers_prepare(&datapath->callers, circuit, settings, error);
}

void datapath_set_rules(struct datapath *datapath, uint32_t circuit, enum circuit_kind kind,
			const struct settings *settings)
{
	tables_set_rules(&datapath->tables, circuit, kind, settings,
			 datapath->callers.prepared[circuit]);
}

int datapath_configure(struct datapath *datapath, const struct agent_settings *agent,
		       struct error *error)
{
	if (agent->max_flows != datapath->max_flows || agent->tc != datapath->tc)
		return error_set(error, -EINVAL, "%s cannot change while shunt runs; restart it",
				 agent->tc != datapath->tc ? "tc" : "max-flows");
	return interfaces_configure(&datapath->interfaces, agent, error);
}

void datapath_commit(struct datapath *datapath)
{
	note_shortest_wait(datapath);
	if (datapath->interfaces.started)
		interfaces_update(&datapath->interfaces);
}

/* ---- Time ---- */

static void set_clock(const struct datapath *datapath)
{
	static const uint8_t blank[SWEEP_FRAME];
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = blank, .data_size_in = sizeof(blank));

	bpf_prog_test_run_opts(PROGRAM_FD(&datapath->loader, clock), &run);
}

void datapath_tick(struct datapath *datapath, uint64_t now_ns)
{
	if (!datapath->clock_set_ns || now_ns >= datapath->clock_set_ns + CLOCK_PERIOD_NS) {
		set_clock(datapath);
		datapath->clock_set_ns = now_ns;
	}
	STORE(datapath->tables.control->lease_until_ns, now_ns + LEASE_NS);
	callers_prune(&datapath->callers);
}

void datapath_cut(struct datapath *datapath, uint32_t circuit)
{
	datapath->sweeper.cutting[circuit] = datapath->sweeper.has_cuts = true;
}

uint64_t datapath_sweep(struct datapath *datapath, uint64_t now_ns)
{
	uint64_t due_ns = sweeper_run(&datapath->sweeper, now_ns);

	/* A call that starts just after this scan is due no sooner than the shortest wait. */
	due_ns = MIN(due_ns, now_ns + datapath->shortest_wait_ns);
	return MAX(due_ns, now_ns + SWEEP_MIN_NS);
}

/* ---- Devices ---- */

int datapath_netlink_fd(const struct datapath *datapath)
{
	return mnl_socket_get_fd(datapath->interfaces.notices.socket);
}

bool datapath_follow(struct datapath *datapath)
{
	return interfaces_follow(&datapath->interfaces);
}

const union ip *datapath_local_addresses(const struct datapath *datapath, size_t *count)
{
	*count = datapath->interfaces.network.address_count;
	return datapath->interfaces.network.addresses;
}

size_t datapath_interface_count(const struct datapath *datapath)
{
	return datapath->interfaces.count;
}

const struct interface_status *datapath_interface(const struct datapath *datapath, size_t index)
{
	return &datapath->interfaces.attachments[index].status;
}

void datapath_warnings(const struct datapath *datapath,
		       void (*warn)(void *context, const char *text), void *context)
{
	if (*datapath->unpinned.text)
		warn(context, datapath->unpinned.text);
	interfaces_warnings(&datapath->interfaces, warn, context);
}
