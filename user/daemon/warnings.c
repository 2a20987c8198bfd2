/* What an operator should know: where shunt cannot see or do what its settings ask. */
#include "daemon/warnings.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/sight.h"
#include "daemon/fleet.h"
#include "daemon/pools.h"
#include "daemon/relaying.h"
#include "daemon/resolver.h"

/* The kernel stamps a stalled request again and again for as long as it waits. */
#define STALL_MEMORY_NS (10 * SECOND_NS)

/* Some of a circuit's endpoints that share a trouble. */
struct suspects {
	const struct live_endpoint *first;
	uint32_t count;
};

struct survey {
	bool called;
	struct suspects speaking[PROTOCOL_OPAQUE + 1], datagrams; /* the latter are not DNS */
	struct suspects stalled, capped;
};

__attribute__((format(printf, 2, 3))) static void warn(json_t *warnings, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	json_array_append_new(warnings, json_vsprintf(format, args));
	va_end(args);
}

static void suspect(struct suspects *suspects, const struct live_endpoint *endpoint, bool condition)
{
	if (condition && !suspects->count++)
		suspects->first = endpoint;
}

#define SUSPECTS_TEXT_SIZE (ADDRESS_TEXT_SIZE + 32)

static const char *name_suspects(struct suspects suspects, char text[static SUSPECTS_TEXT_SIZE])
{
	if (suspects.count == 1)
		return suspects.first->address;
	snprintf(text, SUSPECTS_TEXT_SIZE, "%s and %u more", suspects.first->address,
		 suspects.count - 1);
	return text;
}

static bool is_capped(const struct live_endpoint *endpoint, const struct endpoint *record)
{
	const struct live_circuit *circuit = endpoint->circuit;
	const struct settings *settings = &circuit->config->settings;

	return settings->breaker && settings->failures &&
	       endpoint_state(endpoint) == STATE_CLOSED &&
	       tally_read(LOAD(record->streak), gate_generation(endpoint->breaker.gate)) >=
		       settings->failures &&
	       !breaker_may_open(settings, circuit->tripped_count, circuit->endpoint_count);
}

static struct survey survey_endpoints(const struct agent *agent, const struct live_circuit *circuit)
{
	struct survey survey = {.called = circuit->was_called};
	const struct live_endpoint *endpoint;
	uint64_t now_ns = clock_now_ns();

	TAILQ_FOREACH(endpoint, &circuit->endpoints, in_circuit) {
		const struct endpoint *record = kernel_endpoint(agent, endpoint);
		enum protocol protocol = protocol_of(&circuit->config->settings, record);

		survey.called |= record->called_s != 0;
		if (record->place.transport == IPPROTO_UDP && protocol != PROTOCOL_DNS)
			suspect(&survey.datagrams, endpoint, record->called_s);
		else
			suspect(&survey.speaking[protocol], endpoint, true);
		suspect(&survey.stalled, endpoint,
			record->stalled_s &&
				stamp_to_ns(record->stalled_s) + STALL_MEMORY_NS > now_ns);
		suspect(&survey.capped, endpoint, is_capped(endpoint, record));
	}
	return survey;
}

static void warn_of_endpoints(const struct agent *agent, const struct live_circuit *circuit,
			      json_t *warnings)
{
	const struct settings *settings = &circuit->config->settings;
	struct survey survey = survey_endpoints(agent, circuit);
	char text[SUSPECTS_TEXT_SIZE];

	if (!survey.called)
		warn(warnings,
		     "%s: has never matched a packet; if calls are being made, name the address that the interface sees (mind NAT)",
		     circuit->name);
	for (enum protocol protocol = PROTOCOL_HTTP; protocol <= PROTOCOL_OPAQUE; protocol++)
		if (survey.speaking[protocol].count)
			circuit_config_warn_unmet(circuit->config, protocol, false,
						  name_suspects(survey.speaking[protocol], text),
						  warnings);
	if (survey.datagrams.count)
		circuit_config_warn_unmet(circuit->config, PROTOCOL_OPAQUE, true,
					  name_suspects(survey.datagrams, text), warnings);
	if (survey.stalled.count && !settings->timeout_ns && !settings->slow_after_ns)
		warn(warnings,
		     "%s: requests to %s sit unanswered, which counts as nothing; set timeout or slow-after",
		     circuit->name, name_suspects(survey.stalled, text));
	if (survey.capped.count)
		warn(warnings, "%s: max-open keeps %s closed despite failures", circuit->name,
		     name_suspects(survey.capped, text));
}

static void warn_of_circuit(const struct agent *agent, const struct live_circuit *circuit,
			    json_t *warnings)
{
	uint64_t untracked = LOAD(kernel_circuit(agent, circuit)->usage.untracked);
	uint64_t target_ns = circuit->config->settings.target_latency_ns;
	char text[DURATION_TEXT_SIZE];

	if (untracked)
		warn(warnings,
		     "%s: %" PRIu64
		     " connections passed unwatched, as the flow table was full; raise max-flows",
		     circuit->name, untracked);
	if (is_discovery(circuit->config))
		return;
	circuit_config_warn(circuit->config, warnings);
	warn_of_endpoints(agent, circuit, warnings);
	relaying_warn(agent, circuit, warnings);
	if (target_ns && shed_is_futile(&circuit->shed, target_ns))
		warn(warnings,
		     "%s: calls take over %s even with nearly all shed; raise target-latency",
		     circuit->name, text_duration(target_ns, text));
}

static void warn_of_name(void *warnings, const char *host, const struct resolution *resolution)
{
	if (!resolution->count)
		warn(warnings, "%s has no address (%s), so its calls are not covered", host,
		     resolution->problem ?: "no answer yet");
	else if (resolution->problem)
		warn(warnings, "%s no longer resolves (%s); its last addresses are kept", host,
		     resolution->problem);
}

static void warn_of_datapath(void *warnings, const char *text)
{
	warn(warnings, "%s", text);
}

static void warn_of_agent(const struct agent *agent, json_t *warnings)
{
	datapath_warnings(agent->datapath, warn_of_datapath, warnings);
	if (agent->save_error.text[0])
		warn(warnings, "%s", agent->save_error.text);
	if (agent->pool_error.text[0])
		warn(warnings, "endpoints are out of date: %s", agent->pool_error.text);
	if (agent->registry.discovery && !pools_room(agent))
		warn(warnings,
		     "discovery has its limit of %d upstreams, and does not watch further ones",
		     DISCOVERY_MAX_ENDPOINTS);
	else if (agent->registry.prefix_total && !pools_room(agent))
		warn(warnings,
		     "all %d endpoints are in use, so a prefix's further addresses get its limits but no breaker",
		     POOL_MAX_ENDPOINTS);
	resolver_each(agent->resolver, warn_of_name, warnings);
}

json_t *warnings_gather(struct agent *agent, const struct live_circuit *only)
{
	json_t *warnings = must(json_array());

	warn_of_agent(agent, warnings);
	fleet_warn(agent, only, warnings);
	if (!only && agent->registry.discovery)
		only = agent->registry.discovery->circuit;
	if (only)
		warn_of_circuit(agent, only, warnings);
	for (size_t i = 0; !only && i < agent->running->circuit_count; i++)
		warn_of_circuit(agent,
				registry_find(&agent->registry, agent->running->circuits[i]->name),
				warnings);
	return warnings;
}
