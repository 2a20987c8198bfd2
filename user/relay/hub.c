/* What the relay's sessions share. */
#include "relay/hub.h"

#include "base/clock.h"
#include "base/memory.h"
#include "gate.h"

/* For messages on their way, beside the stores. */
#define MESSAGE_MEMORY (64 << 20)
#define ENDPOINTS_KEPT_NS SECOND_NS

static struct answer *read_file(const struct plan *plan, const char *content)
{
	struct answer *answer;

	if (!plan->file_type[0] || plan->file_size > FALLBACK_FILE_MAX)
		return NULL;
	answer = answer_make(200, NULL);
	bytes_printf(&answer->head,
		     "\r\nContent-Type: %.*s\r\nCache-Control: no-store\r\nShunt-Fallback: file",
		     CONTENT_TYPE_SIZE, plan->file_type);
	bytes_add(&answer->body, content, plan->file_size);
	return answer;
}

/* While the daemon is writing the next plan, the last one holds. */
static void follow_plan(struct relayed *circuit)
{
	const struct plans *plans = circuit->hub->plans;
	const struct plan *shared = &plans->of[circuit->id];
	uint32_t version = __atomic_load_n(&shared->version, __ATOMIC_ACQUIRE);
	AUTO_ANSWER struct answer *file = NULL;
	struct plan plan;

	if (version == circuit->plan.version || version & 1)
		return;
	plan = *shared;
	file = read_file(&plan, plans->files[circuit->id]);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (LOAD(shared->version) != version)
		return;
	answer_unref(circuit->file);
	circuit->file = TAKE(file);
	circuit->plan = plan;
	circuit->endpoints_ns = 0;
}

struct relayed *hub_circuit(struct hub *hub, uint32_t id)
{
	struct relayed *circuit = hub->circuits[id];

	if (!circuit) {
		circuit = hub->circuits[id] = must(calloc(1, sizeof(*circuit)));
		circuit->hub = hub;
		circuit->id = id;
		TAILQ_INIT(&circuit->queue);
	}
	follow_plan(circuit);
	return circuit;
}

void hub_count(const struct relayed *circuit, enum relay_count what)
{
	struct relay_counts *counts = &circuit->hub->shared->counts[circuit->id];

	if (!circuit->plan.serial)
		return;
	if (counts->serial != circuit->plan.serial) {
		memset(counts->of, 0, sizeof(counts->of));
		__atomic_store_n(&counts->serial, circuit->plan.serial, __ATOMIC_RELEASE);
	}
	/* A relay that is finishing its last calls may be counting too. */
	ADD(counts->of[what], 1);
}

enum breaker_state hub_breaker(const struct relayed *circuit, uint32_t endpoint_id)
{
	const struct shared_tables *tables = circuit->hub->tables;
	const struct endpoint *endpoint = &tables->endpoints[endpoint_id];
	uint64_t now_ns = clock_now_ns();
	uint64_t gate =
		gate_now(&tables->control, &hub_kernel_circuit(circuit)->rules, endpoint, now_ns);

	return gate_held(endpoint, gate_generation(gate), now_ns) ? STATE_OPEN : gate_state(gate);
}

/* The addresses within a prefix are not copies of one server, so they are left out. */
static bool is_named(const struct relayed *circuit, uint32_t id)
{
	const struct endpoint *endpoint = &circuit->hub->tables->endpoints[id];

	return endpoint->circuit == circuit->id && endpoint->place.transport == IPPROTO_TCP &&
	       (endpoint->flags & (ENDPOINT_NAMED | ENDPOINT_CATCH_ALL)) == ENDPOINT_NAMED;
}

static void list_endpoints(struct relayed *circuit)
{
	uint64_t now_ns = clock_now_ns();

	if (circuit->endpoints_ns && now_ns < circuit->endpoints_ns + ENDPOINTS_KEPT_NS)
		return;
	circuit->endpoints_ns = now_ns;
	bytes_clear(&circuit->endpoints);
	for (uint32_t id = 0; id < MAX_ENDPOINTS; id++)
		if (is_named(circuit, id))
			bytes_add(&circuit->endpoints, &id, sizeof(id));
}

int hub_other_endpoint(struct relayed *circuit, uint32_t besides)
{
	const uint32_t *ids;
	size_t count;

	if (!is_named(circuit, besides))
		return -1;
	list_endpoints(circuit);
	ids = (const void *)circuit->endpoints.data;
	count = circuit->endpoints.size / sizeof(*ids);
	for (size_t i = 0; i < count; i++) {
		uint32_t id = ids[circuit->next_endpoint++ % count];

		if (id != besides && is_named(circuit, id) &&
		    hub_breaker(circuit, id) == STATE_CLOSED)
			return (int)id;
	}
	return -1;
}

bool hub_has_memory(const struct hub *hub)
{
	return bytes_in_use() < MESSAGE_MEMORY + hub->answers.used + hub->keyed.used;
}
