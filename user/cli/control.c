/* The commands that make one request of the daemon. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "cli/client.h"
#include "cli/command.h"
#include "cli/table.h"
#include "config/setting.h"
#include "core/breaker.h"

static int order(const struct invocation *invocation, json_t *request, struct error *error)
{
	json_auto_t *result = NULL;

	return client_ask(&invocation->run.instance, request, &result, error);
}

int cli_add(const struct invocation *invocation, struct error *error)
{
	const char *const *operands = invocation->operands;
	json_auto_t *request =
		json_pack("{s:s, s:s, s:s, s:[], s:O}", "command", "add", "kind", operands[0],
			  "name", operands[1], "targets", "settings", invocation->settings);
	AUTO_CIRCUIT_CONFIG struct circuit_config *circuit = NULL;

	for (operands += 2; *operands; operands++)
		if (json_array_append_new(json_object_get(request, "targets"),
					  json_string(*operands)))
			return error_set(error, -EINVAL, "an argument is not UTF-8; type it again");
	/* A mistake is the same mistake with no daemon. */
	if (circuit_config_from_json(request, &circuit, error))
		return -EINVAL;
	return order(invocation, json_incref(request), error);
}

int cli_set(const struct invocation *invocation, struct error *error)
{
	if (!json_object_size(invocation->settings))
		return error_set(
			error, -EINVAL,
			"nothing to set; give a setting, as in `shunt set %.80s --failures 3`",
			invocation->operands[0]);
	return order(invocation,
		     json_pack("{s:s, s:s, s:O}", "command", "set", "name", invocation->operands[0],
			       "settings", invocation->settings),
		     error);
}

/* remove, trip, bypass, reset and reload: the daemon knows each by the same name. */
int cli_operate(const struct invocation *invocation, struct error *error)
{
	static const struct setting duration = {"--for", &type_time, .preset = "", .min = "1ms",
						.max = "365d"};
	const char *time = invocation->options[OPTION_FOR];
	json_t *for_ms = NULL;

	if (time) {
		struct quantity quantity;

		if (setting_parse_amount(&duration, time, &quantity, error))
			return error_prefix(error, -EINVAL, "--for: ");
		for_ms = json_integer(llround(quantity.amount / MS_NS));
	}
	return order(invocation,
		     json_pack("{s:s, s:s*, s:o*, s:o*, s:o*}", "command",
			       invocation->command->name, "name", invocation->operands[0], "for_ms",
			       for_ms, "all", invocation->options[OPTION_ALL] ? json_true() : NULL,
			       "fleet", invocation->options[OPTION_FLEET] ? json_true() : NULL),
		     error);
}

int cli_report(const struct invocation *invocation, struct error *error)
{
	const char *outcome = invocation->operands[1], *count = invocation->options[OPTION_REPEAT];
	const char *address = invocation->options[OPTION_ENDPOINT];
	struct instance instance = invocation->run.instance;
	json_auto_t *result = NULL;
	struct place place;
	uint32_t calls = 1;

	if (strcmp(outcome, "ok") != 0 && strcmp(outcome, "failed") != 0)
		return error_set(error, -EINVAL, "\"%.40s\" is not an outcome; write ok or failed",
				 outcome);
	if (count && (!text_to_number(count, MAX_REPORT_COUNT, &calls) || !calls))
		return error_set(error, -EINVAL, "--count must be a whole number from 1 to %d",
				 MAX_REPORT_COUNT);
	if (address && place_parse(address, &place, error))
		return error_prefix(error, -EINVAL, "--endpoint: ");
	if (access(instance.socket_path, W_OK))
		memcpy(instance.socket_path, instance.report_path, sizeof(instance.socket_path));
	return client_ask(&instance,
			  json_pack("{s:s, s:s, s:s, s:s*, s:i}", "command", "report", "name",
				    invocation->operands[0], "outcome", outcome, "address", address,
				    "count", calls),
			  &result, error);
}

int cli_config(const struct invocation *invocation, struct error *error)
{
	json_auto_t *yaml = NULL;
	int err = client_ask(&invocation->run.instance, json_pack("{s:s}", "command", "config"),
			     &yaml, error);

	if (!err)
		fwrite(json_string_value(yaml), 1, json_string_length(yaml), stdout);
	return err;
}

static void print_why(const json_t *why)
{
	AUTO_TABLE struct table table = table_new("STAGE VERDICT DETAIL");
	json_t *stage;
	size_t i;

	print_line("%s: %s", field_text(why, "address"), field_text(why, "summary"));
	if (*field_text(why, "circuit"))
		print_line("It belongs to %s \"%s\" by target %s, and is %s.",
			   field_text(why, "kind"), field_text(why, "circuit"),
			   field_text(why, "target"), field_text(why, "state"));
	json_array_foreach(json_object_get(why, "stages"), i, stage) {
		bool refuses = json_is_true(json_object_get(stage, "refuses"));

		table_text(&table, field_text(stage, "stage"));
		table_toned(&table, refuses ? "refuse" : "pass", refuses ? TONE_BAD : TONE_GOOD);
		table_text(&table, field_text(stage, "detail"));
	}
	table_print(&table, "\n");
}

int cli_why(const struct invocation *invocation, struct error *error)
{
	const char *address = invocation->operands[0];
	CLEANUP(target_clear) struct target target = {0};
	json_t *request;
	int err = target_parse(address, &target, error);

	if (err)
		return err;
	request = json_pack("{s:s, s:s}", "command", "why", "address", address);
	return client_show(&invocation->run.instance, request, invocation->options[OPTION_JSON],
			   print_why, error);
}

static int print_event(const char *text, bool as_json, struct error *error)
{
	json_auto_t *event = NULL;

	if (as_json)
		puts(text);
	else if (client_parse(text, &event, error))
		return -EPROTO;
	else
		print_line("%s %s", field_text(event, "time"), field_text(event, "message"));
	return 0;
}

int cli_events(const struct invocation *invocation, struct error *error)
{
	CLEANUP(client_close) struct conversation conversation = {0};
	bool follow = invocation->options[OPTION_FOLLOW];
	const char *text;
	int err =
		client_send(&conversation, &invocation->run.instance,
			    json_pack("{s:s, s:b}", "command", "events", "follow", follow), error);

	setlinebuf(stdout);
	while (!err && !(err = client_receive(&conversation, &text, error))) {
		/* There is always a first event, the start, so a frozen daemon has timed out by
		 * now. */
		if (follow)
			client_wait_forever(&conversation);
		err = print_event(text, invocation->options[OPTION_JSON], error);
	}
	return err == -EPIPE && !follow ? 0 : err;
}
