/* The metrics, in Prometheus's text format. Circuits' names and addresses have no character that
 * a label would have to escape. */
#include "daemon/exposition.h"

#include <inttypes.h>
#include <stddef.h>

#include "base/memory.h"
#include "core/reason.h"
#include "daemon/counters.h"
#include "daemon/fleet.h"
#include "daemon/warnings.h"

/* One bucket for each doubling, from 131 us on. */
#define FIRST_BUCKET_BIN 12
#define BINS_PER_BUCKET 4

struct family {
	const char *name, *type, *help;
	/* One of these two. */
	void (*circuit)(struct evbuffer *, const struct family *, const struct circuit_view *);
	void (*endpoint)(struct evbuffer *, const struct family *, const char *circuit,
			 const struct endpoint_view *);
	size_t offset; /* in the view, of the 64 bits that a plain family shows */
};

static int64_t field(const struct family *family, const void *view)
{
	return *(const int64_t *)((const char *)view + family->offset);
}

static void circuit_plain(struct evbuffer *out, const struct family *family,
			  const struct circuit_view *view)
{
	if (field(family, view) != NOT_COUNTED)
		evbuffer_add_printf(out, "%s{circuit=\"%s\"} %" PRId64 "\n", family->name,
				    view->config->name, field(family, view));
}

static void circuit_info(struct evbuffer *out, const struct family *family,
			 const struct circuit_view *view)
{
	evbuffer_add_printf(out, "%s{circuit=\"%s\",kind=\"%s\",mode=\"%s\"} 1\n", family->name,
			    view->config->name, circuit_kind_name(view->config->kind),
			    view->config->settings.mode == MODE_OBSERVE ? "observe" : "enforce");
}

static void circuit_refused(struct evbuffer *out, const struct family *family,
			    const struct circuit_view *view)
{
	for (int reason = 0; reason < REASON_COUNT; reason++)
		evbuffer_add_printf(out, "%s{circuit=\"%s\",reason=\"%s\"} %llu\n", family->name,
				    view->config->name, reason_name(reason),
				    view->refusals.by_reason[reason]);
}

static void circuit_relay(struct evbuffer *out, const struct family *family,
			  const struct circuit_view *view)
{
	for (int count = 0; view->relay.is_shown && count <= RELAY_COUNT_KINDS; count++)
		evbuffer_add_printf(out, "%s{circuit=\"%s\",event=\"%s\"} %" PRId64 "\n",
				    family->name, view->config->name,
				    count < RELAY_COUNT_KINDS ? relay_count_name(count) : "direct",
				    count < RELAY_COUNT_KINDS ? view->relay.of[count]
							      : view->relay.direct);
}

static void circuit_census(struct evbuffer *out, const struct family *family,
			   const struct circuit_view *view)
{
	for (int state = 0; state < STATE_COUNT; state++)
		evbuffer_add_printf(out, "%s{circuit=\"%s\",state=\"%s\"} %u\n", family->name,
				    view->config->name, state_name(state), view->census.of[state]);
}

static void circuit_latency(struct evbuffer *out, const struct family *family,
			    const struct circuit_view *view)
{
	const char *name = family->name, *circuit = view->config->name;
	uint64_t count = 0;

	for (int bin = 0; bin < LATENCY_BINS; bin++) {
		if (bin >= FIRST_BUCKET_BIN && bin % BINS_PER_BUCKET == 0)
			evbuffer_add_printf(
				out, "%s_bucket{circuit=\"%s\",le=\"%.4g\"} %" PRIu64 "\n", name,
				circuit, (double)latency_bin_start_ns(bin) / SECOND_NS, count);
		count += view->latency_totals.bins[bin];
	}
	evbuffer_add_printf(out, "%s_bucket{circuit=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name,
			    circuit, count);
	evbuffer_add_printf(out, "%s_sum{circuit=\"%s\"} %.9f\n", name, circuit,
			    (double)view->latency_totals.sum_ns / SECOND_NS);
	evbuffer_add_printf(out, "%s_count{circuit=\"%s\"} %" PRIu64 "\n", name, circuit, count);
}

static void endpoint_plain(struct evbuffer *out, const struct family *family, const char *circuit,
			   const struct endpoint_view *view)
{
	evbuffer_add_printf(out, "%s{circuit=\"%s\",endpoint=\"%s\"} %" PRId64 "\n", family->name,
			    circuit, view->address, field(family, view));
}

static void endpoint_refused(struct evbuffer *out, const struct family *family, const char *circuit,
			     const struct endpoint_view *view)
{
	evbuffer_add_printf(out, "%s{circuit=\"%s\",endpoint=\"%s\"} %" PRIu64 "\n", family->name,
			    circuit, view->address, counts_refused(&view->counts));
}

static void endpoint_in_state(struct evbuffer *out, const struct family *family,
			      const char *circuit, const struct endpoint_view *view)
{
	evbuffer_add_printf(out, "%s{circuit=\"%s\",endpoint=\"%s\",state=\"%s\"} 1\n",
			    family->name, circuit, view->address, state_name(view->state));
}

#define OF_CIRCUIT(member) .circuit = circuit_plain, .offset = offsetof(struct circuit_view, member)
#define OF_ENDPOINT(member) \
	.endpoint = endpoint_plain, .offset = offsetof(struct endpoint_view, member)

static const struct family families[] = {
	{"shunt_circuit_info", "gauge", "A circuit's kind and mode.", .circuit = circuit_info},
	{"shunt_admitted_total", "counter", "Calls let through.",
	 OF_CIRCUIT(counts.of[COUNT_ADMITTED])},
	{"shunt_succeeded_total", "counter", "Calls that succeeded.",
	 OF_CIRCUIT(counts.of[COUNT_SUCCEEDED])},
	{"shunt_failed_total", "counter", "Calls that failed, timeouts included.",
	 OF_CIRCUIT(counts.of[COUNT_FAILED])},
	{"shunt_timed_out_total", "counter", "Calls ended by timeout or connect-timeout.",
	 OF_CIRCUIT(counts.of[COUNT_TIMED_OUT])},
	{"shunt_slow_total", "counter", "Calls that outlasted slow-after.",
	 OF_CIRCUIT(counts.of[COUNT_SLOW])},
	{"shunt_refused_total", "counter", "Refusals, or in observe mode would-be refusals.",
	 .circuit = circuit_refused},
	{"shunt_relay_total", "counter", "Requests that the relay took, and what it did for them.",
	 .circuit = circuit_relay},
	{"shunt_untracked_total", "counter", "Connections not watched as the flow table was full.",
	 OF_CIRCUIT(untracked)},
	{"shunt_breaker_openings_total", "counter", "Times that one of the breakers opened.",
	 OF_CIRCUIT(openings)},
	{"shunt_endpoints", "gauge", "Endpoints in each state.", .circuit = circuit_census},
	{"shunt_connections", "gauge", "Connections that count against a bulkhead.",
	 OF_CIRCUIT(connections)},
	{"shunt_inflight", "gauge", "Calls in flight, with max-inflight or target-latency.",
	 OF_CIRCUIT(inflight)},
	{"shunt_shed_limit", "gauge", "Calls in flight that target-latency allows while it sheds.",
	 OF_CIRCUIT(shed_limit)},
	{"shunt_latency_seconds", "histogram", "From a request's last byte to its answer's first.",
	 .circuit = circuit_latency},
	{"shunt_endpoint_state", "gauge", "The present state of an endpoint's breaker.",
	 .endpoint = endpoint_in_state},
	{"shunt_endpoint_admitted_total", "counter", "Calls let through to an endpoint.",
	 OF_ENDPOINT(counts.of[COUNT_ADMITTED])},
	{"shunt_endpoint_failed_total", "counter", "Calls to an endpoint that failed.",
	 OF_ENDPOINT(counts.of[COUNT_FAILED])},
	{"shunt_endpoint_refused_total", "counter", "Refusals by an endpoint's breaker and ramp.",
	 .endpoint = endpoint_refused},
};

static void write_header(struct evbuffer *out, const char *name, const char *type, const char *help)
{
	evbuffer_add_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Takes over `array`. */
static void write_length(struct evbuffer *out, const char *name, const char *help, json_t *array)
{
	write_header(out, name, "gauge", help);
	evbuffer_add_printf(out, "%s %zu\n", name, json_array_size(array));
	json_decref(array);
}

static void write_shares(struct evbuffer *out, const char *name, const char *help, json_t *shares,
			 const char *key)
{
	const char *circuit;
	const json_t *share;

	write_header(out, name, "gauge", help);
	json_object_foreach(shares, circuit, share)
		evbuffer_add_printf(out, "%s{circuit=\"%s\"} %g\n", name, circuit,
				    json_number_value(json_object_get(share, key)));
}

static void write_fleet(struct evbuffer *out, const struct agent *agent)
{
	json_auto_t *fleet = fleet_describe(agent, NULL);
	json_t *shares = json_object_get(fleet, "shares");

	write_header(out, "shunt_fleet_connected", "gauge", "Whether the fleet's server answers.");
	if (shares)
		evbuffer_add_printf(out, "shunt_fleet_connected %d\n",
				    member_is_joined(agent->fleet->member));
	write_header(out, "shunt_fleet_hosts", "gauge", "The fleet's size, as last heard.");
	if (shares)
		evbuffer_add_printf(out, "shunt_fleet_hosts %u\n", agent->fleet->identity.hosts);
	write_shares(out, "shunt_fleet_share",
		     "Calls a second of fleet-rate that this host may make.", shares, "rate");
	write_shares(out, "shunt_fleet_demand", "Calls a second that this host asks for.", shares,
		     "demand");
}

struct snapshot *exposition_begin(struct agent *agent, struct evbuffer *out)
{
	struct snapshot *snapshot = snapshot_take(agent, NULL, SIZE_MAX);

	write_header(out, "shunt_build_info", "gauge", "The version that is running.");
	evbuffer_add_printf(out, "shunt_build_info{version=\"%s\"} 1\n", SHUNT_VERSION);
	write_length(out, "shunt_warnings", "Warnings that shunt status shows.",
		     warnings_gather(agent, NULL));
	write_length(out, "shunt_drift", "Differences between what runs and what was loaded.",
		     config_drift(agent->loaded, agent->running));
	write_fleet(out, agent);
	return snapshot;
}

bool exposition_write(struct snapshot *snapshot, struct evbuffer *out)
{
	while (snapshot->circuit_count && snapshot->at.part < ARRAY_SIZE(families)) {
		const struct family *family = &families[snapshot->at.part];
		const struct circuit_view *view = &snapshot->circuits[snapshot->at.circuit];

		if (evbuffer_get_length(out) >= SNAPSHOT_PIECE_SIZE)
			return false;
		if (!snapshot->at.circuit && !snapshot->at.line)
			write_header(out, family->name, family->type, family->help);
		if (family->circuit)
			family->circuit(out, family, view);
		else if (view->listed_count)
			family->endpoint(out, family, view->config->name,
					 &view->listed[snapshot->at.line]);

		snapshot_advance(snapshot, family->circuit ? 1 : view->listed_count);
		if (snapshot->at.circuit == snapshot->circuit_count) {
			snapshot->at.circuit = 0;
			snapshot->at.part++;
		}
	}
	return true;
}
