/* `shunt replay`: prints the timeline as it happens, and then the totals. */
#include "replay/replay.h"

#include "base/memory.h"
#include "cli/command.h"
#include "cli/table.h"

#define MAX_LISTED 50
#define HEADINGS "STATE >ADMITTED >SUCCEEDED >FAILED >REFUSED >P50 >P99 SEES"

/* Events are not kept, so that memory does not grow with the capture. */
static void print_json_event(void *count, const char *event)
{
	printf("%s%s", (*(size_t *)count)++ ? "," : "", event);
}

static void print_event(void *count, const char *text)
{
	json_auto_t *event = must(json_loads(text, 0, NULL));

	++*(size_t *)count;
	print_line("%s %s", field_text(event, "time"), field_text(event, "message"));
}

static void add_row(struct table *table, const char *name, const json_t *counted)
{
	const char *state = field_text(counted, "state");
	char time[DURATION_TEXT_SIZE];

	table_text(table, name);
	table_toned(table, state, state_tone(state));
	table_count(table, field_count(counted, "admitted"));
	table_count(table, field_count(counted, "succeeded"));
	table_count(table, field_count(counted, "failed"));
	table_count(table, field_refused(counted));
	table_text(table, field_duration(counted, "p50_ms", time));
	table_text(table, field_duration(counted, "p99_ms", time));
	table_text(table, field_text(counted, "sees"));
}

static int worst_first(const void *left, const void *right)
{
	const json_t *const *a = left, *const *b = right;
	long long more = (field_count(*b, "failed") - field_count(*a, "failed"))
				 ?: field_count(*b, "admitted") - field_count(*a, "admitted");

	return (more > 0) - (more < 0);
}

/* A circuit that names one address has said it all in its own row. */
static void print_endpoints(const json_t *circuits)
{
	AUTO_TABLE struct table table = table_new("ENDPOINT " HEADINGS);
	AUTO_FREE json_t **listed = NULL;
	json_t *circuit, *endpoint;
	size_t count = 0, i, j;

	json_array_foreach(circuits, i, circuit) {
		json_t *targets = json_object_get(circuit, "targets");

		json_array_foreach(json_object_get(circuit, "endpoints"), j, endpoint) {
			if (json_array_size(targets) == 1 &&
			    json_equal(json_array_get(targets, 0),
				       json_object_get(endpoint, "address")))
				continue;
			listed = array_grow(listed, count, sizeof(json_t *));
			listed[count++] = endpoint;
		}
	}
	if (count)
		qsort(listed, count, sizeof(json_t *), worst_first);
	for (i = 0; i < count && i < MAX_LISTED; i++)
		add_row(&table, field_text(listed[i], "address"), listed[i]);
	table_print(&table, "\n");
	if (count > MAX_LISTED)
		printf("(and %zu more endpoints, which --json lists)\n", count - MAX_LISTED);
}

static void print_results(const json_t *results, size_t events)
{
	AUTO_TABLE struct table table = table_new("CIRCUIT " HEADINGS);
	const json_t *capture = json_object_get(results, "capture");
	json_t *circuits = json_object_get(results, "circuits"), *item;
	char length[DURATION_TEXT_SIZE];
	size_t i;

	if (!events)
		puts("Nothing would have tripped or been refused.");
	json_array_foreach(circuits, i, item)
		add_row(&table, field_text(item, "name"), item);
	table_print(&table, "\n");
	print_endpoints(circuits);
	printf("\n%lld packets", field_count(capture, "packets"));
	if (field_count(capture, "packets"))
		printf(" in %s, from %s", field_duration(capture, "duration_ms", length),
		       field_text(capture, "start"));
	putchar('\n');
	json_array_foreach(json_object_get(results, "warnings"), i, item)
		print_line("warning: %s", json_string_value(item));
}

static void end_json(const json_t *results, const struct capture *capture)
{
	json_auto_t *warnings = must(json_array());
	json_t *warning;
	size_t i;

	printf("],");
	json_dumpf(results, stdout, JSON_COMPACT | JSON_EMBED | JSON_REAL_PRECISION(12));
	puts("}");
	/* Whoever picks out the counts must still hear that the recording falls short. */
	capture_warn(capture, warnings);
	json_array_foreach(warnings, i, warning)
		fprintf(stderr, "warning: %s\n", json_string_value(warning));
}

int cli_replay(const struct invocation *invocation, struct error *error)
{
	CLEANUP(replay_free_cleanup) struct replay *replay = NULL;
	CLEANUP(capture_close) struct capture capture = {0};
	bool as_json = invocation->options[OPTION_JSON];
	json_auto_t *results = NULL;
	size_t events = 0;
	int err = replay_open(&invocation->run, &replay, error)
			  ?: capture_open(&capture, invocation->operands[0], error);

	if (err)
		return err;
	if (as_json)
		printf("{\"events\":[");
	else
		setlinebuf(stdout);
	err = replay_play(replay, &capture, as_json ? print_json_event : print_event, &events,
			  error);
	results = replay_results(replay, &capture);
	if (as_json)
		end_json(results, &capture);
	else
		print_results(results, events);
	return err;
}
