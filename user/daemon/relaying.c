/* The daemon's side of the relay: tells it and the kernel what each circuit wants of it. */
#include "daemon/relaying.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/unused.h"
#include "config/relay.h"
#include "core/plan.h"
#include "daemon/fallback_file.h"
#include "daemon/supervisor.h"

#define REVIEW_PERIOD_NS SECOND_NS
#define DIRECT_MEMORY_NS (10 * SECOND_NS)

struct planned {
	struct circuit_config *config; /* NULL if the id does not want the relay */
	struct fallback_file file;     /* read for the next plan */
	long long direct;   /* connections that had skipped the relay at the last review */
	uint64_t direct_ns; /* when that last grew */
};

struct relaying {
	struct relay_maps maps;
	struct plans *plans; /* NULL until a circuit wants the relay */
	struct planned planned[MAX_CIRCUITS];
	struct supervisor supervisor;
	struct event *review;
};

/* ---- Where the relay takes other hosts' connections ---- */

/* Connecting a UDP socket sends nothing, and shows the source address of the route. */
static union ip source_for(const struct place *place)
{
	struct sockaddr_storage address;
	socklen_t length = place_to_sockaddr(place, &address);
	AUTO_CLOSE int fd = socket(address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, length) ||
	    getsockname(fd, (struct sockaddr *)&address, &length))
		return (union ip){0};
	return place_from_sockaddr(&address).ip;
}

static void find_homes(const struct agent *agent, const struct live_circuit *circuit)
{
	union ip *homes = agent->relaying->maps.steering->circuits[circuit->id].homes;
	const struct live_endpoint *endpoint;
	bool found[2] = {false};

	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
		const struct place *place = &kernel_endpoint(agent, endpoint)->place;
		bool ipv6 = !ip_is_v4(&place->ip);

		if (!found[ipv6] && !ip_is_loopback(&place->ip)) {
			found[ipv6] = true;
			homes[ipv6] = source_for(place);
		}
	}
}

/* Follows the routes, and the connections that go direct. */
static void review(evutil_socket_t fd UNUSED, short what UNUSED, void *context)
{
	struct agent *agent = context;
	const struct live_circuit *circuit;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		struct planned *planned = &agent->relaying->planned[circuit->id];
		long long direct;

		if (!planned->config)
			continue;
		find_homes(agent, circuit);
		direct = relaying_view(agent, circuit).direct;
		if (direct != planned->direct)
			planned->direct_ns = clock_now_ns();
		planned->direct = direct;
	}
	if (agent->relaying->supervisor.wanted)
		timer_set(agent->relaying->review, REVIEW_PERIOD_NS);
}

/* ---- Opening and closing ---- */

int relaying_open(struct agent *agent, struct error *error)
{
	struct relaying *relaying = agent->relaying = must(calloc(1, sizeof(*relaying)));

	relaying->review = timer_new(agent->base, PRIORITY_NORMAL, review, agent);
	supervisor_init(&relaying->supervisor, agent, &relaying->maps);
	return relay_maps_open(&relaying->maps, agent->datapath, error);
}

static int open_plans(struct relaying *relaying, struct error *error)
{
	AUTO_CLOSE int fd = memfd_create("shunt-plans", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	const size_t size = sizeof(struct plans);
	void *plans = MAP_FAILED;

	if (fd >= 0 && !ftruncate(fd, size))
		plans = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (plans == MAP_FAILED)
		return error_set(
			error, -EIO,
			"cannot make the memory that the relay reads: %m; lift the limits on address space and file size");
	/* From here on, only this mapping can write. */
	fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW);
	/* A core dump would fill in every page. */
	madvise(plans, size, MADV_DONTDUMP);
	relaying->plans = plans;
	relaying->supervisor.plans_fd = take_fd(&fd);
	return 0;
}

void relaying_close(struct agent *agent)
{
	struct relaying *relaying = TAKE(agent->relaying);

	if (!relaying)
		return;
	supervisor_release(&relaying->supervisor);
	for (uint32_t id = 0; id < MAX_CIRCUITS; id++) {
		circuit_config_unref(relaying->planned[id].config);
		free(relaying->planned[id].file.content);
	}
	if (relaying->plans)
		munmap(relaying->plans, sizeof(struct plans));
	cleanup_close(&relaying->supervisor.plans_fd);
	relay_maps_close(&relaying->maps);
	event_free(relaying->review);
	free(relaying);
}

/* ---- Plans ---- */

int relaying_prepare(struct agent *agent, const struct live_circuit *circuit, struct error *error)
{
	if (!agent->relaying || !circuit_config_is_relayed(circuit->wanted))
		return 0;
	if (!agent->relaying->plans && open_plans(agent->relaying, error))
		return -EIO;
	if (circuit->wanted == circuit->config)
		return 0;
	return fallback_file_read(agent, circuit->wanted,
				  &agent->relaying->planned[circuit->id].file, error);
}

static void write_plan(struct agent *agent, uint32_t id)
{
	struct relaying *relaying = agent->relaying;
	const struct planned *planned = &relaying->planned[id];
	struct steering_circuit *steering = &relaying->maps.steering->circuits[id];
	struct plan *shared = &relaying->plans->of[id], plan = {.version = shared->version + 1};

	__atomic_store_n(&shared->version, plan.version, __ATOMIC_SEQ_CST);
	if (planned->config) {
		plan.serial = agent->tables->circuits[id].rules.serial;
		plan.settings = planned->config->settings.relay;
		plan.settings.has_file = planned->config->settings.fallback_file;
	}
	if (plan.settings.has_file) {
		plan.file_size = planned->file.size;
		snprintf(plan.file_type, sizeof(plan.file_type), "%s",
			 fallback_file_type(planned->config->settings.fallback_file));
		memcpy(relaying->plans->files[id], planned->file.content, planned->file.size);
	}
	*shared = plan;
	__atomic_store_n(&shared->version, plan.version + 1, __ATOMIC_RELEASE);

	if (plan.serial && steering->direct_serial != plan.serial)
		*steering = (struct steering_circuit){.direct_serial = plan.serial};
	STORE(steering->serial, plan.serial);
}

void relaying_commit(struct agent *agent)
{
	struct relaying *relaying = agent->relaying;
	bool wanted = false;

	if (!relaying)
		return;
	for (uint32_t id = 0; id < tables_circuit_limit(agent->tables); id++) {
		const struct live_circuit *circuit = agent->registry.circuits[id];
		struct circuit_config *config =
			circuit && circuit_config_is_relayed(circuit->config) ? circuit->config
									      : NULL;
		struct planned *planned = &relaying->planned[id];

		wanted |= config != NULL;
		if (config != planned->config) {
			circuit_config_unref(planned->config);
			planned->config = config ? circuit_config_ref(config) : NULL;
			write_plan(agent, id);
		}
		free(TAKE(planned->file.content));
	}
	supervisor_want(&relaying->supervisor, wanted);
	review(-1, 0, agent);
}

/* ---- Telling ---- */

struct relay_view relaying_view(const struct agent *agent, const struct live_circuit *circuit)
{
	uint32_t serial = kernel_circuit(agent, circuit)->rules.serial;
	const struct relay_maps *maps = agent->relaying ? &agent->relaying->maps : NULL;
	struct relay_view view = {0};
	const struct relay_counts *counts;

	if (!maps || maps->steering->circuits[circuit->id].direct_serial != serial)
		return view;
	view.is_shown = true;
	view.direct = (int64_t)LOAD(maps->steering->circuits[circuit->id].direct);
	counts = &maps->relay->counts[circuit->id];
	for (int i = 0; i < RELAY_COUNT_KINDS && LOAD(counts->serial) == serial; i++)
		view.of[i] = (int64_t)LOAD(counts->of[i]);
	return view;
}

const char *relay_count_name(enum relay_count count)
{
#define AS_RELAY_COUNT_NAME(constant, name) name,
	static const char *const names[] = {RELAY_COUNTS(AS_RELAY_COUNT_NAME)};

	return names[count];
}

json_t *relaying_describe(const struct agent *agent)
{
	const struct supervisor *supervisor = agent->relaying ? &agent->relaying->supervisor : NULL;

	if (!supervisor || !supervisor->wanted)
		return json_null();
	return must(json_pack("{s:o, s:I}", "pid",
			      supervisor->ready ? json_integer(supervisor->pid) : json_null(),
			      "restarts", (json_int_t)supervisor->restarts));
}

const char *relaying_outage(const struct agent *agent)
{
	const struct relaying *relaying = agent->relaying;
	uint64_t unanswered_ns, now_ns = clock_now_ns();

	if (!relaying || !relaying->supervisor.wanted)
		return NULL;
	if (!relaying->supervisor.ready)
		return relaying->supervisor.trouble.text[0] ? relaying->supervisor.trouble.text
							    : "it is starting";
	if (now_ns >= LOAD(relaying->maps.relay->lease_until_ns))
		return "it is stalled, or has all the connections that its descriptor limit allows";
	unanswered_ns = LOAD(relaying->maps.steering->unanswered_ns);
	if (unanswered_ns && now_ns < unanswered_ns + STEERING_PAUSE_NS)
		return "steered connections did not reach it; let the firewall accept TCP from the targets' addresses";
	return NULL;
}

/* An outage that is over needs nothing of the operator. */
static bool is_recent(const struct planned *planned, long long direct)
{
	return direct != planned->direct || clock_now_ns() < planned->direct_ns + DIRECT_MEMORY_NS;
}

void relaying_warn(const struct agent *agent, const struct live_circuit *circuit, json_t *warnings)
{
	const char *outage = relaying_outage(agent);
	long long direct = relaying_view(agent, circuit).direct;

	if (!circuit_config_is_relayed(circuit->config))
		return;
	if (outage)
		json_array_append_new(warnings,
				      json_sprintf("%s: new connections skip the relay, as %s",
						   circuit->name, outage));
	else if (direct && is_recent(&agent->relaying->planned[circuit->id], direct))
		json_array_append_new(
			warnings,
			json_sprintf(
				"%s: %lld connections skipped the relay: it was down, or could not take their callers (see docs/relay.md)",
				circuit->name, direct));
}
