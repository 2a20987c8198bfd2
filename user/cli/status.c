/* `shunt status`: every circuit in a table, or one in detail. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/table.h"
#include "config/setting.h"
#include "datapath/leftovers.h"

/* What a person can read. --json has everything. */
#define MAX_LISTED 50
#define MAX_LISTED_OF_EACH 3

static void print_more(long long left_out, const char *what)
{
	if (left_out > 0)
		printf("(and %lld more %s, which --json lists)\n", left_out, what);
}

static void add_counts(struct table *table, const json_t *counted)
{
	const char *state = field_text(counted, "state");
	char time[DURATION_TEXT_SIZE];

	table_toned(table, state, state_tone(state));
	table_count(table, field_count(counted, "admitted"));
	table_count(table, field_count(counted, "failed"));
	table_count(table, field_refused(counted));
	table_text(table, field_duration(counted, "p50_ms", time));
	table_text(table, field_duration(counted, "p99_ms", time));
}

static void print_circuits(const json_t *circuits)
{
	AUTO_TABLE struct table table =
		table_new("CIRCUIT KIND STATE >ADMITTED >FAILED >REFUSED >P50 >P99 SEES");
	json_t *circuit;
	size_t i;

	json_array_foreach(circuits, i, circuit) {
		bool observes = !strcmp(field_text(circuit, "mode"), "observe");
		AUTO_FREE char *sees = text_printf("%s%s", field_text(circuit, "sees"),
						   observes ? " (observe)" : "");

		table_text(&table, field_text(circuit, "name"));
		table_text(&table, field_text(circuit, "kind"));
		add_counts(&table, circuit);
		table_text(&table, sees);
	}
	table_print(&table, "");
}

static void print_endpoints(const json_t *circuit)
{
	AUTO_TABLE struct table table =
		table_new("ENDPOINT STATE >ADMITTED >FAILED >REFUSED >P50 >P99 SEES");
	json_t *endpoints = json_object_get(circuit, "endpoints"), *endpoint;
	size_t i;

	json_array_foreach(endpoints, i, endpoint) {
		table_text(&table, field_text(endpoint, "address"));
		add_counts(&table, endpoint);
		table_text(&table, field_text(endpoint, "sees"));
	}
	table_print(&table, "\n");
	print_more(field_count(circuit, "endpoint_count") - (long long)i, "endpoints");
}

/* Why each endpoint that is not closed is as it is, and until when. */
static void print_causes(const json_t *circuits)
{
	AUTO_TABLE struct table table = table_new("CIRCUIT ENDPOINT STATE >LEFT CAUSE");
	long long not_closed = 0, listed = 0;
	char time[DURATION_TEXT_SIZE];
	json_t *circuit, *endpoint;
	size_t i, j;

	json_array_foreach(circuits, i, circuit) {
		not_closed += field_count(circuit, "endpoint_count") -
			      field_count(json_object_get(circuit, "endpoint_states"), "closed");
		json_array_foreach(json_object_get(circuit, "endpoints"), j, endpoint) {
			const char *state = field_text(endpoint, "state");

			if (state_tone(state) == TONE_GOOD || listed == MAX_LISTED)
				continue;
			listed++;
			table_text(&table, field_text(circuit, "name"));
			table_text(&table, field_text(endpoint, "address"));
			table_toned(&table, state, state_tone(state));
			table_text(&table, field_count(endpoint, "retry_in_ms")
						   ? field_duration(endpoint, "retry_in_ms", time)
						   : "-");
			table_text(&table, field_text(endpoint, "cause"));
		}
	}
	table_print(&table, "\n");
	print_more(not_closed - listed, "that are not closed");
}

static void print_interfaces(const json_t *interfaces)
{
	AUTO_TABLE struct table table = table_new("INTERFACE TC XDP");
	json_t *interface;
	size_t i;

	json_array_foreach(interfaces, i, interface) {
		const char *reason = field_text(interface, "xdp_reason");
		AUTO_FREE char *xdp = text_printf("%s%s%s", field_text(interface, "xdp"),
						  *reason ? ": " : "", reason);

		table_text(&table, field_text(interface, "name"));
		table_text(&table, field_text(interface, "tc"));
		table_text(&table, xdp);
	}
	table_print(&table, "\n");
}

static void print_notes(const json_t *notes, const char *label)
{
	size_t count = json_array_size(notes);

	if (count)
		putchar('\n');
	for (size_t i = 0; i < count && i < MAX_LISTED; i++)
		print_line("%s: %s", label, json_string_value(json_array_get(notes, i)));
	print_more((long long)count - MAX_LISTED, "like these");
}

static void print_targets(const json_t *targets)
{
	size_t count = json_array_size(targets);

	for (size_t i = 0; i < count && i < MAX_LISTED_OF_EACH; i++)
		printf("%s%s",
		       i ? ", " : "targets:      ", json_string_value(json_array_get(targets, i)));
	if (count > MAX_LISTED_OF_EACH)
		printf(" and %zu more", count - MAX_LISTED_OF_EACH);
	if (count)
		putchar('\n');
}

static void print_bulkhead(const json_t *circuit, const char *field, const char *limit_key)
{
	const char *limit = field_text(json_object_get(circuit, "settings"), limit_key);

	if (json_is_integer(json_object_get(circuit, field)))
		printf("%s:%*s%lld%s%s\n", field, (int)(strlen("connections  ") - strlen(field)),
		       "", field_count(circuit, field), *limit ? " of " : "", limit);
}

/* Those of an object's counts that are not 0, in brackets; and the line's end. */
static void print_breakdown(json_t *counts, const char *besides)
{
	const char *name, *separator = " (";
	json_t *count;

	json_object_foreach(counts, name, count) {
		if (json_integer_value(count) && strcmp(name, besides)) {
			printf("%s%s %lld", separator, name, json_integer_value(count));
			separator = ", ";
		}
	}
	puts(*separator == ',' ? ")" : "");
}

static void print_totals(const json_t *circuit)
{
	json_t *relay = json_object_get(circuit, "relay");

	printf("calls:        %lld succeeded, %lld failed (%lld timed out), %lld slow\n",
	       field_count(circuit, "succeeded"), field_count(circuit, "failed"),
	       field_count(circuit, "timed_out"), field_count(circuit, "slow"));
	printf("refused:      %lld", field_refused(circuit));
	print_breakdown(json_object_get(circuit, "refused"), "");
	if (json_is_object(relay)) {
		printf("relay:        %lld requests", field_count(relay, "requests"));
		print_breakdown(relay, "requests");
	}
	print_bulkhead(circuit, "connections", "max-connections");
	print_bulkhead(circuit, "inflight", "max-inflight");
	if (field_count(circuit, "shed_limit"))
		printf("shedding:     above %lld in flight\n", field_count(circuit, "shed_limit"));
}

static void print_sources(const json_t *sources)
{
	AUTO_TABLE struct table table = table_new("SOURCE >REFUSED");
	json_t *source;
	size_t i;

	json_array_foreach(sources, i, source) {
		table_text(&table, field_text(source, "source"));
		table_count(&table, field_count(source, "refused"));
	}
	table_print(&table, "\n");
}

static void print_settings(const json_t *settings)
{
	AUTO_TABLE struct table table = table_new("SETTING VALUE");

	FOR_EACH_SETTING(setting, circuit_table) {
		if (json_object_get(settings, setting->key)) {
			table_text(&table, setting->key);
			table_text(&table, field_text(settings, setting->key));
		}
	}
	table_print(&table, "\n");
}

static void print_status(const json_t *status, bool in_detail)
{
	const json_t *circuits = json_object_get(status, "circuits");
	const json_t *first = json_array_get(circuits, 0);
	bool discovers = json_is_true(json_object_get(status, "discovery"));

	print_circuits(circuits);
	if (in_detail) {
		putchar('\n');
		print_targets(json_object_get(first, "targets"));
		print_totals(first);
	}
	if (in_detail || discovers)
		print_endpoints(first);
	print_causes(circuits);
	if (in_detail) {
		print_sources(json_object_get(first, "most_refused"));
		print_settings(json_object_get(first, "settings"));
	} else {
		print_interfaces(json_object_get(status, "interfaces"));
	}
	cli_print_fleet(json_object_get(status, "fleet"));
	if (discovers)
		puts("\nNo circuit is configured, so nothing is refused. `shunt add` makes one.");
	print_notes(json_object_get(status, "drift"), "drift");
	print_notes(json_object_get(status, "warnings"), "warning");
}

static json_t *status_request(const char *name, int max_endpoints)
{
	return json_pack("{s:s, s:s*, s:o*}", "command", "status", "name", name, "max_endpoints",
			 max_endpoints ? json_integer(max_endpoints) : NULL);
}

static int show(const struct instance *instance, const char *name, struct error *error)
{
	json_auto_t *status = NULL;
	int err = client_ask(instance, status_request(name, name ? MAX_LISTED : MAX_LISTED_OF_EACH),
			     &status, error);

	/* The endpoints are all that discovery has to show. */
	if (!err && !name && json_is_true(json_object_get(status, "discovery"))) {
		json_decref(TAKE(status));
		err = client_ask(instance, status_request(NULL, MAX_LISTED), &status, error);
	}
	if (!err)
		print_status(status, name);
	return err;
}

/* With --json, stdout holds JSON or nothing. */
static int report_leftovers(const struct invocation *invocation, struct error *error)
{
	FILE *out = invocation->options[OPTION_JSON] ? stderr : stdout;
	struct error cause;
	int lines = leftovers_print(&invocation->run.instance, out, &cause);

	if (lines < 0)
		return error_append(error, -ENOTCONN, " (%s)", cause.text);
	if (lines > 0)
		return error_append(
			error, -ENOTCONN,
			" to adopt what is still enforced, or remove that with `shunt detach`");
	return -ENOTCONN;
}

int cli_status(const struct invocation *invocation, struct error *error)
{
	const struct instance *instance = &invocation->run.instance;
	const char *name = invocation->operands[0];
	int err;

	if (invocation->options[OPTION_FLEET])
		err = cli_status_fleet(invocation, error);
	else if (invocation->options[OPTION_JSON])
		err = client_print(instance, status_request(name, 0), error);
	else
		err = show(instance, name, error);
	/* `shunt stauts` asks for a circuit of that name. */
	if (name && invocation->command_implied && (err == -ENOTCONN || err == -EREMOTEIO))
		return command_unknown(name, error);
	return err == -ENOTCONN ? report_leftovers(invocation, error) : err;
}
