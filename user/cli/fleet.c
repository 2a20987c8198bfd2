/* `shunt status --fleet`: every host's states and shares. */
#include <string.h>

#include "base/memory.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/table.h"

/* Beats come four times a second. */
#define SILENT_MS 1000

static void add_rate(struct table *table, const json_t *rate)
{
	double value = json_number_value(rate);
	AUTO_FREE char *text = text_printf(value < 100 ? "%.3g/s" : "%.0f/s", value);

	table_text(table, json_is_number(rate) ? text : "-");
}

static void add_row(struct table *table, const json_t *member, const json_t *circuit, bool is_self)
{
	const json_t *share = json_object_get(circuit, "share");
	AUTO_FREE char *percent = text_printf("%.1f%%", 100 * json_number_value(share));
	char time[DURATION_TEXT_SIZE];
	AUTO_FREE char *silence =
		text_printf("silent for %s", field_duration(member, "silent_ms", time));
	const char *state = field_text(circuit, "state");

	table_text(table, field_text(member, "host"));
	table_text(table, field_text(member, "instance"));
	table_text(table, circuit ? field_text(circuit, "name") : "-");
	table_toned(table, circuit ? state : "-", state_tone(state));
	add_rate(table, json_object_get(circuit, "demand"));
	table_text(table, json_is_number(share) ? percent : "-");
	add_rate(table, json_object_get(circuit, "fleet_rate"));
	if (field_count(member, "silent_ms") >= SILENT_MS)
		table_toned(table, silence, TONE_BAD);
	else
		table_text(table, is_self ? "this agent" : "");
}

static void print_members(const json_t *fleet)
{
	AUTO_TABLE struct table table =
		table_new("HOST INSTANCE CIRCUIT STATE >DEMAND >SHARE >OF NOTE");
	const json_t *member, *circuit;
	size_t i, j;

	json_array_foreach(json_object_get(fleet, "members"), i, member) {
		bool is_self = !strcmp(field_text(member, "id"), field_text(fleet, "id"));

		json_array_foreach(json_object_get(member, "circuits"), j, circuit)
			add_row(&table, member, circuit, is_self);
		if (!j)
			add_row(&table, member, NULL, is_self);
	}
	table_print(&table, "");
}

int cli_status_fleet(const struct invocation *invocation, struct error *error)
{
	json_t *request = json_pack("{s:s, s:s*, s:b}", "command", "status", "name",
				    invocation->operands[0], "fleet", true);

	return client_show(&invocation->run.instance, request, invocation->options[OPTION_JSON],
			   print_members, error);
}

void cli_print_fleet(const json_t *fleet)
{
	AUTO_TABLE struct table table = table_new("CIRCUIT >DEMAND >SHARE");
	long long hosts = field_count(fleet, "hosts");
	const json_t *share;
	const char *name;

	if (!json_is_object(fleet))
		return;
	putchar('\n');
	if (json_is_true(json_object_get(fleet, "connected")))
		print_line("fleet: %lld host%s at %s", hosts, hosts == 1 ? "" : "s",
			   field_text(fleet, "server"));
	else
		print_line("fleet: not connected to %s", field_text(fleet, "server"));
	json_object_foreach(json_object_get(fleet, "shares"), name, share) {
		table_text(&table, name);
		add_rate(&table, json_object_get(share, "demand"));
		add_rate(&table, json_object_get(share, "rate"));
	}
	table_print(&table, "");
}
