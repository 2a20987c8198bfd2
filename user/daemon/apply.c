/* Puts a configuration in force: first all that can fail, and then all that cannot. */
#include "daemon/apply.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/breakers.h"
#include "daemon/fleet.h"
#include "daemon/pools.h"
#include "daemon/relaying.h"
#include "daemon/shares.h"
#include "daemon/shedding.h"

static int check_restart(const struct agent_settings *old, const struct agent_settings *new,
			 struct error *error)
{
	const char *key = NULL;

	if (place_compare(&old->metrics, &new->metrics))
		key = "metrics";
	else if (strcmp(old->socket_group ?: "", new->socket_group ?: ""))
		key = "socket-group";
	else if (strcmp(old->report_group ?: "", new->report_group ?: ""))
		key = "report-group";
	if (key)
		return error_set(
			error, -EINVAL,
			"\"%s\" cannot change while shunt runs; restart it, or change that back",
			key);
	return 0;
}

/* Whether `config` is a new version of the circuit, as opposed to another of the same name. */
static bool continues(const struct agent *agent, const struct live_circuit *circuit,
		      const struct circuit_config *config)
{
	const struct live_endpoint *discovery = agent->registry.discovery;
	bool service = kernel_circuit(agent, circuit)->rules.flags & RULE_SERVICE;

	return service == (config->kind == KIND_SERVICE) &&
	       (discovery && discovery->circuit == circuit) == is_discovery(config);
}

static bool rules_change(const struct live_circuit *circuit)
{
	return !circuit->config || (circuit->config != circuit->wanted &&
				    !circuit_config_equal(circuit->config, circuit->wanted));
}

static bool targets_change(const struct live_circuit *circuit)
{
	return circuit->config != circuit->wanted &&
	       (!circuit->config || !circuit->wanted ||
		!circuit_config_same_targets(circuit->config, circuit->wanted));
}

static void set_rules(struct agent *agent, struct live_circuit *circuit)
{
	struct settings settings = shares_settings(circuit);

	datapath_set_rules(agent->datapath, circuit->id, circuit->wanted->kind, &settings);
}

static int prepare_circuit(struct agent *agent, struct circuit_config *config, uint64_t now_ns,
			   struct error *error)
{
	struct live_circuit *circuit = registry_find(&agent->registry, config->name);
	bool is_new = !circuit || !continues(agent, circuit, config);
	int result = 0;

	if (is_new) {
		int id = tables_add_circuit(agent->tables, now_ns, error);

		if (id < 0)
			return id;
		circuit = registry_add_circuit(&agent->registry, id, config->name);
	}
	circuit->wanted = config;
	if (rules_change(circuit))
		result = datapath_prepare_rules(agent->datapath, circuit->id, &config->settings,
						error);
	result = result ?: relaying_prepare(agent, circuit, error);
	/* No packet reaches a new circuit before its endpoints exist, and then its rules must. */
	if (is_new && result == 0) {
		set_rules(agent, circuit);
		circuit->ruled = true;
	}
	return result;
}

static int prepare(struct agent *agent, struct circuit_config *const *configs, size_t count,
		   uint64_t now_ns, struct error *error)
{
	struct live_circuit *circuit;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry)
		circuit->wanted = NULL;
	for (size_t i = 0; i < count; i++) {
		int result = prepare_circuit(agent, configs[i], now_ns, error);

		if (result < 0)
			return result;
	}
	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry)
		if (targets_change(circuit) || !circuit->wanted)
			return pools_update(agent, now_ns, error);
	return 0;
}

static void commit_circuit(struct agent *agent, struct live_circuit *circuit, uint64_t now_ns)
{
	AUTO_CIRCUIT_CONFIG struct circuit_config *old = circuit->config;
	bool changed = rules_change(circuit);

	if (changed && !circuit->ruled)
		set_rules(agent, circuit);
	circuit->ruled = false;
	circuit->config = circuit_config_ref(circuit->wanted);
	if (changed)
		breakers_cut(agent, circuit);
	if (changed)
		shedding_configure(agent, circuit, old ? &old->settings : NULL, now_ns);
}

static void commit(struct agent *agent, uint64_t now_ns)
{
	struct live_circuit *circuit, *next;

	for (circuit = LIST_FIRST(&agent->registry.all_circuits); circuit; circuit = next) {
		next = LIST_NEXT(circuit, in_registry);
		if (circuit->wanted) {
			commit_circuit(agent, circuit, now_ns);
		} else {
			tables_remove_circuit(agent->tables, circuit->id, now_ns);
			registry_remove_circuit(&agent->registry, circuit);
		}
	}
	pools_settle(agent, now_ns);
	relaying_commit(agent);
	/* A timeout may have become shorter. */
	timer_set(agent->sweep, 0);
}

static void roll_back(struct agent *agent, uint64_t now_ns)
{
	struct live_circuit *circuit;
	struct error ignored;

	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		circuit->wanted = circuit->config;
		if (circuit->config)
			registry_name_circuit(&agent->registry, circuit);
	}
	datapath_configure(agent->datapath, &agent->running->agent, &ignored);
	if (pools_update(agent, now_ns, &agent->pool_error) < 0)
		pools_drop_unwanted(agent, now_ns);
	commit(agent, now_ns);
}

int apply_config(struct agent *agent, const struct config *config, bool discover,
		 struct error *error)
{
	AUTO_CIRCUIT_CONFIG struct circuit_config *discovery =
		discover ? circuit_config_discovery(DISCOVERY_NAME) : NULL;
	bool starting = config == agent->running;
	uint64_t now_ns = clock_now_ns();
	int result = fleet_prepare(agent, config, error);

	if (result < 0)
		return result;
	if (!starting) {
		result = check_restart(&agent->running->agent, &config->agent, error)
				 ?: datapath_configure(agent->datapath, &config->agent, error);
		if (result < 0)
			return result;
		pools_read_events(agent, now_ns);
	}
	result = discover ? prepare(agent, &discovery, 1, now_ns, error)
			  : prepare(agent, config->circuits, config->circuit_count, now_ns, error);
	if (result == 0) {
		commit(agent, now_ns);
		fleet_commit(agent, config);
	} else if (!starting) {
		roll_back(agent, now_ns);
	}
	return result;
}
