/* The daemon's own records of the circuits and endpoints in the kernel's tables. */
#include "daemon/registry.h"

#include "base/memory.h"
#include "hash.h"

void registry_init(struct registry *registry)
{
	registry->ids = must(json_object());
	LIST_INIT(&registry->all_circuits);
	TAILQ_INIT(&registry->restless);
}

void registry_release(struct registry *registry)
{
	for (uint32_t id = 0; id < MAX_ENDPOINTS; id++)
		if (registry->endpoints[id])
			registry_remove_endpoint(registry, registry->endpoints[id]);
	for (uint32_t id = 0; id < MAX_CIRCUITS; id++)
		if (registry->circuits[id])
			registry_remove_circuit(registry, registry->circuits[id]);
	json_decref(registry->ids);
}

struct live_circuit *registry_add_circuit(struct registry *registry, uint32_t id, const char *name)
{
	struct live_circuit *circuit = must(calloc(1, sizeof(*circuit)));

	circuit->id = id;
	snprintf(circuit->name, sizeof(circuit->name), "%s", name);
	TAILQ_INIT(&circuit->endpoints);
	LIST_INSERT_HEAD(&registry->all_circuits, circuit, in_registry);
	registry->circuits[id] = circuit;
	registry_name_circuit(registry, circuit);
	return circuit;
}

void registry_name_circuit(struct registry *registry, const struct live_circuit *circuit)
{
	json_object_set_new(registry->ids, circuit->name, json_integer(circuit->id));
}

void registry_remove_circuit(struct registry *registry, struct live_circuit *circuit)
{
	const json_t *named = json_object_get(registry->ids, circuit->name);

	if (named && json_integer_value(named) == circuit->id)
		json_object_del(registry->ids, circuit->name);
	registry->circuits[circuit->id] = NULL;
	LIST_REMOVE(circuit, in_registry);
	if (circuit->config)
		circuit_config_unref(circuit->config);
	free(circuit);
}

struct live_circuit *registry_find(const struct registry *registry, const char *name)
{
	const json_t *id = json_object_get(registry->ids, name);

	return id ? registry->circuits[json_integer_value(id)] : NULL;
}

static void count_endpoint(struct registry *registry, struct live_endpoint *endpoint, int change)
{
	struct live_circuit *circuit = endpoint->circuit;

	registry->endpoint_total += change;
	if (endpoint->origin == ORIGIN_PREFIX)
		registry->prefix_total += change;
	else if (endpoint->origin == ORIGIN_DISCOVERY)
		registry->discovery = change > 0 ? endpoint : NULL;
	else
		circuit->endpoint_count += change;
	if (state_is_tripped(endpoint_state(endpoint)))
		circuit->tripped_count += change;
}

struct live_endpoint *registry_add_endpoint(struct registry *registry, const struct tables *tables,
					    uint32_t id, uint64_t now_ns)
{
	struct live_endpoint *endpoint = must(calloc(1, sizeof(*endpoint)));
	const struct endpoint *record = &tables->endpoints[id];

	endpoint->id = id;
	endpoint->origin = tables_origin(tables, id);
	endpoint->circuit = registry->circuits[record->circuit];
	endpoint->added_ns = now_ns;
	if (endpoint->origin == ORIGIN_DISCOVERY)
		snprintf(endpoint->address, sizeof(endpoint->address), "others");
	else
		place_format_prefix(&record->place, tables_bits(tables, id), endpoint->address);
	breaker_start(&endpoint->breaker, record, hash_mix(now_ns, record->serial), now_ns);

	registry->endpoints[id] = endpoint;
	TAILQ_INSERT_TAIL(&endpoint->circuit->endpoints, endpoint, in_circuit);
	count_endpoint(registry, endpoint, +1);
	registry_set_restless(registry, endpoint, breaker_is_restless(&endpoint->breaker));
	return endpoint;
}

void registry_remove_endpoint(struct registry *registry, struct live_endpoint *endpoint)
{
	registry_set_restless(registry, endpoint, false);
	count_endpoint(registry, endpoint, -1);
	TAILQ_REMOVE(&endpoint->circuit->endpoints, endpoint, in_circuit);
	registry->endpoints[endpoint->id] = NULL;
	free(endpoint->latency);
	free(endpoint);
}

void registry_set_restless(struct registry *registry, struct live_endpoint *endpoint, bool restless)
{
	if (restless && !endpoint->restless)
		TAILQ_INSERT_TAIL(&registry->restless, endpoint, in_restless);
	else if (!restless && endpoint->restless)
		TAILQ_REMOVE(&registry->restless, endpoint, in_restless);
	endpoint->restless = restless;
}
