/* What a daemon's successor needs to be the same member of the fleet. None of it is secret. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "daemon/fleet.h"
#include "daemon/shares.h"

void fleet_save(const struct agent *agent, FILE *out)
{
	const struct identity *identity = &agent->fleet->identity;
	const struct live_circuit *circuit;
	const char *separator = "";

	if (!agent->fleet->member) {
		fputs("null", out);
		return;
	}
	fprintf(out, "{\"id\":\"%s\",\"hosts\":%u,\"epoch\":\"%s\",\"circuits\":{", identity->id,
		identity->hosts, identity->epoch);
	LIST_FOREACH(circuit, &agent->registry.all_circuits, in_registry) {
		fprintf(out, "%s\n\"%s\":[%.17g,%" PRId64 ",%" PRIu64 "]", separator, circuit->name,
			circuit->share.lease.grant.lowest, (int64_t)circuit->order_id,
			circuit->commanded_ns);
		separator = ",";
	}
	fputs("}}", out);
}

static void restore_circuit(const struct agent *agent, struct live_circuit *circuit, json_t *saved)
{
	json_int_t order_id, commanded_ns;
	double lowest;

	if (json_unpack(saved, "[FII]", &lowest, &order_id, &commanded_ns))
		return;
	shares_adopt(agent, circuit, lowest);
	circuit->order_id = order_id;
	circuit->commanded_ns = MIN((uint64_t)commanded_ns, clock_now_ns());
}

void fleet_restore(struct agent *agent, const json_t *saved)
{
	struct identity *identity = &agent->fleet->identity;
	json_t *circuits, *value;
	const char *id, *epoch, *name;
	json_int_t hosts;

	if (!saved ||
	    json_unpack((json_t *)saved, "{s:s, s:I, s:s, s:o}", "id", &id, "hosts", &hosts,
			"epoch", &epoch, "circuits", &circuits) ||
	    !member_id_is_valid(id) || hosts < 0 || hosts > MAX_MEMBERS)
		return;
	memcpy(identity->id, id, sizeof(identity->id));
	identity->hosts = hosts;
	if (text_only(epoch, TEXT_DIGITS "."))
		snprintf(identity->epoch, sizeof(identity->epoch), "%s", epoch);
	json_object_foreach(circuits, name, value) {
		struct live_circuit *circuit = registry_find(&agent->registry, name);

		if (circuit)
			restore_circuit(agent, circuit, value);
	}
}
