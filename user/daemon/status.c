/* The answer to `status`, as JSON. */
#include "daemon/status.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "core/reason.h"
#include "daemon/counters.h"
#include "daemon/fleet.h"
#include "daemon/relaying.h"
#include "daemon/warnings.h"

#define MOST_REFUSED 10
#define MS_TEXT_SIZE 32

struct status_report {
	struct snapshot *snapshot;
	json_t *head;	      /* all but the circuits; NULL once it is written */
	json_t *most_refused; /* NULL unless one circuit was asked for */
};

void add_json(struct evbuffer *out, const json_t *json, size_t flags)
{
	AUTO_FREE char *text = must(
		json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) | flags));

	evbuffer_add(out, text, strlen(text));
}

static json_t *describe_interfaces(const struct datapath *datapath)
{
	json_t *interfaces = json_array();

	for (size_t i = 0; i < datapath_interface_count(datapath); i++) {
		const struct interface_status *status = datapath_interface(datapath, i);

		json_array_append_new(interfaces,
				      json_pack("{s:s, s:s, s:s, s:s, s:I}", "name", status->name,
						"xdp", status->xdp, "xdp_reason",
						status->xdp_reason, "tc", status->tc, "reattached",
						(json_int_t)status->reattached));
	}
	return interfaces;
}

static json_t *describe_agent(struct agent *agent, const struct live_circuit *only)
{
	const struct run_options *options = agent->options;
	char file[PATH_MAX];

	text_escape(options->file ?: "", file, sizeof(file));
	return must(json_pack(
		"{s:s, s:s, s:i, s:I, s:s?, s:b, s:o, s:o, s:o, s:o, s:o}", "version",
		SHUNT_VERSION, "instance", options->instance.name, "pid", getpid(), "uptime_ms",
		(json_int_t)((clock_now_ns() - agent->started_ns) / MS_NS), "config_file",
		options->file ? file : NULL, "discovery", agent->registry.discovery != NULL,
		"interfaces", describe_interfaces(agent->datapath), "warnings",
		warnings_gather(agent, only), "drift", config_drift(agent->loaded, agent->running),
		"fleet", fleet_describe(agent, only), "relay", relaying_describe(agent)));
}

static json_t *describe_most_refused(const struct agent *agent, const struct live_circuit *circuit)
{
	const struct rules *rules = &kernel_circuit(agent, circuit)->rules;
	struct refused_client clients[MOST_REFUSED];
	json_t *sources = json_array();
	char text[ADDRESS_TEXT_SIZE];
	int count = 0;

	if (rules->flags & RULES_PER_CLIENT)
		count = datapath_read_clients(agent->datapath, circuit->id, clients, MOST_REFUSED);
	for (int i = 0; i < count; i++)
		json_array_append_new(sources,
				      json_pack("{s:s, s:I}", "source",
						prefix_format(&clients[i].source, text), "refused",
						(json_int_t)clients[i].refused));
	return sources;
}

struct status_report *status_begin(struct agent *agent, struct live_circuit *only,
				   size_t max_endpoints)
{
	struct status_report *report = must(calloc(1, sizeof(*report)));

	report->snapshot = snapshot_take(agent, only, max_endpoints);
	report->head = describe_agent(agent, only);
	report->most_refused = only ? describe_most_refused(agent, only) : NULL;
	return report;
}

void status_free(struct status_report *report)
{
	snapshot_free(report->snapshot);
	json_decref(report->head);
	json_decref(report->most_refused);
	free(report);
}

/* What follows is printed, which is several times quicker than building it: names, addresses and
 * causes have no character that JSON would escape. */

static const char *ms_text(uint64_t ns, char text[static MS_TEXT_SIZE])
{
	if (!ns)
		return "null";
	snprintf(text, MS_TEXT_SIZE, "%" PRIu64 ".%03" PRIu64, ns / 1000000, ns / 1000 % 1000);
	return text;
}

static void write_calls(struct evbuffer *out, const struct counts *counts,
			struct percentiles latency, enum sight sees)
{
	char p50[MS_TEXT_SIZE], p99[MS_TEXT_SIZE];

	evbuffer_add_printf(out,
			    "\"sees\":\"%s\",\"admitted\":%" PRIu64 ",\"succeeded\":%" PRIu64
			    ",\"failed\":%" PRIu64 ",\"timed_out\":%" PRIu64 ",\"slow\":%" PRIu64
			    ",\"p50_ms\":%s,\"p99_ms\":%s",
			    sight_name(sees), counts->of[COUNT_ADMITTED],
			    counts->of[COUNT_SUCCEEDED], counts->of[COUNT_FAILED],
			    counts->of[COUNT_TIMED_OUT], counts->of[COUNT_SLOW],
			    ms_text(latency.p50_ns, p50), ms_text(latency.p99_ns, p99));
}

static void write_endpoint(struct evbuffer *out, const struct endpoint_view *view, bool first)
{
	evbuffer_add_printf(out,
			    "%s{\"address\":\"%s\",\"state\":\"%s\",\"cause\":\"%s\""
			    ",\"retry_in_ms\":%llu,\"refused\":%" PRIu64 ",",
			    first ? "" : ",", view->address, state_name(view->state), view->cause,
			    (view->wait_ns + MS_NS - 1) / MS_NS, counts_refused(&view->counts));
	write_calls(out, &view->counts, view->latency, view->sees);
	evbuffer_add(out, "}", 1);
}

static void write_gauge(struct evbuffer *out, const char *key, int64_t value)
{
	if (value == NOT_COUNTED)
		evbuffer_add_printf(out, ",\"%s\":null", key);
	else
		evbuffer_add_printf(out, ",\"%s\":%" PRId64, key, value);
}

static void write_config(struct evbuffer *out, const struct circuit_config *config)
{
	json_auto_t *settings = circuit_config_in_force(config);

	evbuffer_add_printf(out, "\"name\":\"%s\",\"kind\":\"%s\",\"mode\":\"%s\",\"targets\":[",
			    config->name, circuit_kind_name(config->kind),
			    config->settings.mode == MODE_OBSERVE ? "observe" : "enforce");
	for (size_t i = 0; i < config->target_count; i++)
		evbuffer_add_printf(out, "%s\"%s\"", i ? "," : "", config->targets[i].text);
	evbuffer_add_printf(out, "],\"settings\":");
	add_json(out, settings, 0);
}

static void write_relay(struct evbuffer *out, const struct relay_view *relay)
{
	evbuffer_add_printf(out, ",\"relay\":%s", relay->is_shown ? "{" : "null");
	if (!relay->is_shown)
		return;
	for (int count = 0; count < RELAY_COUNT_KINDS; count++)
		evbuffer_add_printf(out, "\"%s\":%" PRId64 ",", relay_count_name(count),
				    relay->of[count]);
	evbuffer_add_printf(out, "\"direct\":%" PRId64 "}", relay->direct);
}

/* Up to the bracket that opens its endpoints. */
static void write_circuit(struct evbuffer *out, const struct circuit_view *view,
			  const json_t *most_refused, bool first)
{
	evbuffer_add_printf(out, first ? "{" : ",{");
	write_config(out, view->config);
	evbuffer_add_printf(out, ",\"state\":\"%s\",\"untracked\":%" PRIu64 ",", view->state,
			    view->untracked);
	write_calls(out, &view->counts, view->latency, view->sees);
	for (int reason = 0; reason < REASON_COUNT; reason++)
		evbuffer_add_printf(out, "%s\"%s\":%llu", reason ? "," : ",\"refused\":{",
				    reason_name(reason), view->refusals.by_reason[reason]);
	evbuffer_add(out, "}", 1);
	write_relay(out, &view->relay);
	write_gauge(out, "connections", view->connections);
	write_gauge(out, "inflight", view->inflight);
	write_gauge(out, "shed_limit", view->shed_limit);
	write_gauge(out, "endpoint_count", view->endpoint_count);
	for (int state = 0; state < STATE_COUNT; state++)
		evbuffer_add_printf(out, "%s\"%s\":%u", state ? "," : ",\"endpoint_states\":{",
				    state_name(state), view->census.of[state]);
	evbuffer_add(out, "}", 1);
	if (most_refused) {
		evbuffer_add_printf(out, ",\"most_refused\":");
		add_json(out, most_refused, 0);
	}
	evbuffer_add_printf(out, ",\"endpoints\":[");
}

bool status_write(struct status_report *report, struct evbuffer *out)
{
	struct snapshot *snapshot = report->snapshot;

	if (report->head) {
		evbuffer_add(out, "{", 1);
		add_json(out, report->head, JSON_EMBED);
		evbuffer_add_printf(out, ",\"circuits\":[");
		json_decref(TAKE(report->head));
	}
	while (snapshot->at.circuit < snapshot->circuit_count) {
		const struct circuit_view *view = &snapshot->circuits[snapshot->at.circuit];
		size_t line = snapshot->at.line;

		if (evbuffer_get_length(out) >= SNAPSHOT_PIECE_SIZE)
			return false;
		if (line == 0)
			write_circuit(out, view, report->most_refused, snapshot->at.circuit == 0);
		else
			write_endpoint(out, &view->listed[line - 1], line == 1);
		if (snapshot_advance(snapshot, view->listed_count + 1))
			evbuffer_add(out, "]}", 2);
	}
	evbuffer_add(out, "]}", 2);
	return true;
}
