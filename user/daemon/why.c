/* What a call to one address would meet now, stage by stage. */
#include "daemon/why.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "bucket.h"
#include "config/relay.h"
#include "core/reason.h"
#include "daemon/claims.h"
#include "daemon/pools.h"
#include "daemon/relaying.h"
#include "datapath/pace.h"

struct inquiry {
	const struct live_endpoint *endpoint;
	const struct settings *settings;
	const struct circuit *circuit;
	struct rate calls; /* in force: `rate`, or the share of `fleet-rate` */
	uint64_t now_ns;
	json_t *stages;
	const json_t *refusal; /* the first stage that refuses */
};

__attribute__((format(printf, 4, 5))) static void
add_stage(struct inquiry *inquiry, const char *name, bool refuses, const char *format, ...)
{
	va_list args;
	json_t *stage;

	va_start(args, format);
	stage = must(json_pack("{s:s, s:b, s:o}", "stage", name, "refuses", refuses, "detail",
			       json_vsprintf(format, args)));
	va_end(args);
	json_array_append_new(inquiry->stages, stage);
	if (refuses && !inquiry->refusal)
		inquiry->refusal = stage;
}

static void explain_scope(struct inquiry *inquiry)
{
	const struct settings *settings = inquiry->settings;

	if (settings->callers.count)
		add_stage(inquiry, "callers", false, "other callers skip all that follows");
	if (settings->exempt.count)
		add_stage(inquiry, "exempt", false, "these callers are never refused");
	if (settings->exempt_paths.count)
		add_stage(inquiry, "exempt-paths", false, "requests for these are never refused");
}

static void explain_bucket(struct inquiry *inquiry, enum meter meter)
{
	const struct limit *limit = &inquiry->circuit->rules.limits[meter];
	const struct rate *rate =
		meter == METER_CALLS ? &inquiry->calls : &inquiry->settings->rates[meter];
	uint64_t bucket = LOAD(inquiry->circuit->usage.buckets[meter]);
	uint64_t wait_ns = bucket_wait_ns(bucket, limit, inquiry->now_ns);
	double tokens =
		(double)(inquiry->now_ns + BUCKET_EPOCH_NS - bucket) / SECOND_NS * rate->per_second;
	const char *name = reason_name(REASON_RATE + meter);
	char time[DURATION_TEXT_SIZE], share[64] = "";

	if (meter == METER_CALLS && inquiry->settings->fleet_rate.per_second)
		snprintf(share, sizeof(share), "; this host has %g/s of fleet-rate",
			 rate->per_second);
	if (wait_ns)
		add_stage(inquiry, name, true, "the bucket is empty; next token in %s%s",
			  text_duration(wait_ns, time), share);
	else
		add_stage(inquiry, name, false, "%" PRIu64 " of %.0f tokens left%s",
			  (uint64_t)(tokens < rate->burst ? tokens : rate->burst), rate->burst,
			  share);
}

static void explain_slots(struct inquiry *inquiry, enum reason reason, int64_t used, uint32_t limit)
{
	if (limit)
		add_stage(inquiry, reason_name(reason), used >= limit, "%" PRId64 " of %u in use",
			  used, limit);
}

static void explain_limits(struct inquiry *inquiry)
{
	static const char *const per_source = "depends on the caller's own use";
	const struct shed *shed = &inquiry->endpoint->circuit->shed;
	const struct settings *settings = inquiry->settings;
	const struct usage *usage = &inquiry->circuit->usage;

	for (enum meter meter = 0; meter < METER_COUNT; meter++)
		if (settings->client_rates[meter].per_second)
			add_stage(inquiry, reason_name(REASON_CLIENT_RATE + meter), false, "%s",
				  per_source);
	for (enum meter meter = 0; meter < METER_COUNT; meter++)
		if (inquiry->circuit->rules.flags & RULE_METER(meter))
			explain_bucket(inquiry, meter);
	if (settings->client_max_connections)
		add_stage(inquiry, reason_name(REASON_CLIENT_MAX_CONNECTIONS), false, "%s",
			  per_source);
	explain_slots(inquiry, REASON_MAX_CONNECTIONS, LOAD(usage->connections),
		      settings->max_connections);
	explain_slots(inquiry, REASON_MAX_INFLIGHT, LOAD(usage->inflight), settings->max_inflight);
	if (settings->target_latency_ns && shed->limiting)
		explain_slots(inquiry, REASON_SHED, LOAD(usage->inflight), shed_above(shed));
	else if (settings->target_latency_ns)
		add_stage(inquiry, reason_name(REASON_SHED), false, "the server is keeping up");
}

static void explain_override(struct inquiry *inquiry, const char *stage, bool refuses)
{
	const struct breaker *breaker = &inquiry->endpoint->breaker;
	uint64_t wait_ns = breaker_wait_ns(breaker, inquiry->now_ns);
	char time[DURATION_TEXT_SIZE];

	add_stage(inquiry, stage, refuses, "%s; ends %s%s", breaker->cause,
		  wait_ns ? "in " : "with shunt reset",
		  wait_ns ? text_duration(wait_ns, time) : "");
}

static void explain_breaker(struct inquiry *inquiry, const struct endpoint *record)
{
	const struct breaker *breaker = &inquiry->endpoint->breaker;
	const struct window_counts *window = &breaker->window.sum;
	enum breaker_state state = gate_state(breaker->gate);
	uint32_t taken = tally_read(LOAD(record->probes_taken), gate_generation(breaker->gate));
	uint32_t probes = inquiry->settings->probes;
	const char *stage = reason_name(REASON_OPEN);
	char time[DURATION_TEXT_SIZE];

	if (state == STATE_FORCED_OPEN)
		explain_override(inquiry, stage, true);
	else if (state == STATE_OPEN && record->flags & ENDPOINT_CHECKED)
		add_stage(inquiry, stage, true, "%s; waits for a health check to pass",
			  breaker->cause);
	else if (state == STATE_OPEN)
		add_stage(inquiry, stage, true, "%s; probes in %s", breaker->cause,
			  text_duration(breaker_wait_ns(breaker, inquiry->now_ns), time));
	else if (state == STATE_HALF_OPEN)
		add_stage(inquiry, stage, taken >= probes, "half-open; %u of %u probes taken",
			  taken < probes ? taken : probes, probes);
	else if (is_catch_all(inquiry->endpoint))
		add_stage(inquiry, stage, false, "no endpoint yet; the first call makes one");
	else if (inquiry->settings->breaker)
		add_stage(inquiry, stage, false,
			  "closed; %" PRIu64 " of %" PRIu64 " calls failed within %s",
			  window->failed, window->ended,
			  text_duration(inquiry->settings->window_ns, time));

	if (state == STATE_CLOSED && gate_until_ns(breaker->gate) > inquiry->now_ns)
		add_stage(inquiry, reason_name(REASON_RAMP), false,
			  "a shrinking share of calls is refused for another %s",
			  text_duration(gate_until_ns(breaker->gate) - inquiry->now_ns, time));
}

/* The relay refuses nothing. It softens what the other stages do. */
static void explain_relay(struct inquiry *inquiry, const struct agent *agent)
{
	const struct circuit_config *config = inquiry->endpoint->circuit->config;
	const char *outage = relaying_outage(agent);

	if (!circuit_config_is_relayed(config))
		return;
	if (outage) {
		add_stage(inquiry, "relay", false, "new connections skip it, as %s", outage);
		return;
	}
	for (const char *const *key = relay_keys; *key; key++)
		if (json_object_get(config->given, *key))
			add_stage(inquiry, *key, false, "%s, through the relay",
				  json_string_value(json_object_get(config->given, *key)));
}

static json_t *summarize(const struct inquiry *inquiry, bool observing)
{
	const char *stage = json_string_value(json_object_get(inquiry->refusal, "stage"));
	const char *detail = json_string_value(json_object_get(inquiry->refusal, "detail"));

	if (!inquiry->refusal)
		return json_string(endpoint_state(inquiry->endpoint) == STATE_FORCED_CLOSED
					   ? "passes: the circuit is bypassed"
					   : "passes");
	return json_sprintf("%s (%s): %s",
			    observing ? "passes in observe mode, but would be refused" : "refused",
			    stage, detail);
}

static json_t *explain_endpoint(const struct agent *agent, const struct live_endpoint *endpoint,
				const char *target, uint64_t now_ns)
{
	const struct circuit_config *config = endpoint->circuit->config;
	bool observing = config->settings.mode == MODE_OBSERVE;
	const char *verdict = observing ? "would-refuse" : "refuse";
	struct inquiry inquiry = {
		.endpoint = endpoint,
		.settings = &config->settings,
		.calls = pace_get(agent->tables, endpoint->circuit->id),
		.circuit = kernel_circuit(agent, endpoint->circuit),
		.now_ns = now_ns,
		.stages = json_array(),
	};

	if (endpoint_state(endpoint) == STATE_FORCED_CLOSED) {
		explain_override(&inquiry, "bypass", false);
	} else {
		explain_scope(&inquiry);
		explain_limits(&inquiry);
		explain_breaker(&inquiry, kernel_endpoint(agent, endpoint));
		explain_relay(&inquiry, agent);
	}
	return json_pack("{s:s, s:s, s:s, s:s?, s:s, s:s, s:O?, s:o, s:o}", "circuit", config->name,
			 "kind", circuit_kind_name(config->kind), "mode",
			 observing ? "observe" : "enforce", "target", target, "state",
			 state_name(endpoint_state(endpoint)), "verdict",
			 inquiry.refusal ? verdict : "pass", "reason",
			 json_object_get(inquiry.refusal, "stage"), "summary",
			 summarize(&inquiry, observing), "stages", inquiry.stages);
}

static json_t *explain_place(struct agent *agent, const struct claims *claims,
			     const struct place *place, uint64_t now_ns)
{
	const struct live_endpoint *catch_all = pools_catch_all(agent, place),
				   *endpoint = catch_all;
	const struct claim *claim = claims_find(claims, place, IP_BITS);
	int id = tables_find(agent->tables, place);
	const char *target = NULL;

	if (id >= 0 && agent->registry.endpoints[id])
		endpoint = agent->registry.endpoints[id];
	if (!endpoint)
		return json_pack("{s:n, s:n, s:n, s:n, s:n, s:s, s:n, s:s, s:[]}", "circuit",
				 "kind", "mode", "target", "state", "verdict", "unmatched",
				 "reason", "summary",
				 "passes untouched: no circuit has this address", "stages");
	if (claim)
		target = claim->target->text;
	else if (catch_all && catch_all->origin == ORIGIN_PREFIX)
		target = catch_all->address;
	return explain_endpoint(agent, endpoint, target, now_ns);
}

/* A name, or :PORT, stands for the first of the addresses that it has as a target. */
static int find_place(const struct claims *claims, const char *address, struct place *place,
		      struct error *error)
{
	CLEANUP(target_clear) struct target target = {0};
	int result = target_parse(address, &target, error);

	if (result < 0)
		return result;
	*place = target.place;
	if (target.form == TARGET_ADDRESS)
		return 0;
	for (size_t i = 0; i < claims->count && target.form != TARGET_PREFIX; i++) {
		if (!strcmp(claims->items[i].target->text, target.text)) {
			*place = claims->items[i].place;
			return 0;
		}
	}
	return error_set(
		error, -EINVAL,
		"\"%s\" is not one address, nor a target that has one; give one such as 10.0.0.7:8080",
		target.text);
}

int why_explain(struct agent *agent, const char *address, json_t **result, struct error *error)
{
	CLEANUP(claims_release) struct claims claims = claims_gather(agent);
	uint64_t now_ns = clock_now_ns();
	char text[ADDRESS_TEXT_SIZE];
	struct place place;
	int found = find_place(&claims, address, &place, error);

	if (found < 0)
		return found;
	pools_catch_up(agent, now_ns);
	*result = must(json_pack("{s:s}", "address", place_format(&place, text)));
	json_object_update_new(*result, explain_place(agent, &claims, &place, now_ns));
	return 0;
}
