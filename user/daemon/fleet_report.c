/* What `status` says of the fleet. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "daemon/fleet.h"
#include "daemon/shares.h"

static json_t *describe_shares(const struct agent *agent, const struct live_circuit *only)
{
	json_t *shares = must(json_object());

	for (size_t i = 0; i < agent->running->circuit_count; i++) {
		const struct live_circuit *circuit =
			registry_find(&agent->registry, agent->running->circuits[i]->name);
		const struct lease *lease = &circuit->share.lease;

		if (!shares_rate(circuit) || (only && circuit != only))
			continue;
		json_object_set_new(
			shares, circuit->name,
			json_pack(
				"{s:o, s:o, s:b}", "rate",
				json_real(lease_rate(lease, &circuit->config->settings).per_second),
				"demand", json_real(lease->demand), "leased",
				lease_is_granted(lease)));
	}
	return shares;
}

json_t *fleet_describe(const struct agent *agent, const struct live_circuit *only)
{
	const struct fleet *fleet = agent->fleet;

	if (!fleet->member)
		return json_null();
	return must(json_pack(
		"{s:s, s:s, s:s, s:b, s:I, s:o}", "server", fleet->config->agent.fleet.server.text,
		"name", fleet->config->agent.fleet.name, "id", fleet->identity.id, "connected",
		member_is_joined(fleet->member), "hosts", (json_int_t)fleet->identity.hosts,
		"shares", describe_shares(agent, only)));
}

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static int by_name(const void *left, const void *right)
{
	const json_t *const *a = left, *const *b = right;

	return strverscmp(text_of(*a, "host"), text_of(*b, "host"))
		       ?: strverscmp(text_of(*a, "instance"), text_of(*b, "instance"))
				  ?: strcmp(text_of(*a, "id"), text_of(*b, "id"));
}

static void keep_only(json_t *circuits, const char *name)
{
	for (size_t i = json_array_size(circuits); i-- > 0;)
		if (strcmp(text_of(json_array_get(circuits, i), "name"), name) != 0)
			json_array_remove(circuits, i);
}

int fleet_describe_members(const struct agent *agent, json_t *members, const char *only,
			   json_t **fleet, struct error *error)
{
	AUTO_FREE json_t **sorted = must(calloc(json_object_size(members) + 1, sizeof(json_t *)));
	json_auto_t *list = must(json_array());
	struct circuit_config *config;
	size_t count = 0, found = 0;
	json_t *member;
	const char *id;

	json_object_foreach(members, id, member)
		sorted[count++] = member;
	qsort(sorted, count, sizeof(json_t *), by_name);
	for (size_t i = 0; i < count; i++) {
		if (only)
			keep_only(json_object_get(sorted[i], "circuits"), only);
		found += json_array_size(json_object_get(sorted[i], "circuits"));
		json_array_append(list, sorted[i]);
	}
	if (only && !found && config_get(agent->running, only, &config, error) < 0)
		return -ENOENT;
	*fleet = must(json_pack("{s:s, s:O}", "id", agent->fleet->identity.id, "members", list));
	return 0;
}

static void warn_of_share(const struct live_circuit *circuit, bool troubled, json_t *warnings)
{
	const struct lease *lease = &circuit->share.lease;

	if (troubled && !lease_is_granted(lease))
		json_array_append_new(
			warnings,
			json_sprintf(
				"%s: has never had a share of fleet-rate, and admits %g/s until "
				"it does; fleet-start-rate sets that",
				circuit->name,
				lease_rate(lease, &circuit->config->settings).per_second));
	if (lease->grant.lowest < lease->grant.highest)
		json_array_append_new(
			warnings,
			json_sprintf(
				"%s: the hosts' fleet-rate differs, from %g/s to %g/s, and the "
				"lowest holds; `shunt status --fleet` shows whose",
				circuit->name, lease->grant.lowest, lease->grant.highest));
}

void fleet_warn(const struct agent *agent, const struct live_circuit *only, json_t *warnings)
{
	const struct fleet *fleet = agent->fleet;
	const struct live_circuit *circuit;
	const char *problem;

	if (!fleet->member)
		return;
	problem = member_problem(fleet->member);
	if (problem)
		json_array_append_new(
			warnings,
			json_sprintf(
				"cannot use the fleet's server %s: %s; meanwhile this host keeps "
				"its last shares and its own breakers",
				fleet->config->agent.fleet.server.text, problem));
	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry)
		if (shares_rate(circuit) && (!only || circuit == only))
			warn_of_share(circuit, problem, warnings);
}
