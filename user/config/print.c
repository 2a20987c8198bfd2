/* Writes a configuration as a file. */
#include <string.h>

#include "base/memory.h"
#include "config/config.h"
#include "config/setting.h"

#define MAX_TARGETS_ON_A_LINE 3

/* Canonical text is printable ASCII with no double quote or backslash, so quotes always do. */
static void print_scalar(FILE *out, const char *text)
{
	bool plain = strspn(text, TEXT_ALNUM "/") && text_only(text, TEXT_ALNUM "-_./%") &&
		     strcasecmp(text, "null") != 0;

	fprintf(out, plain ? "%s" : "\"%s\"", text);
}

static void print_list(FILE *out, const char *text)
{
	AUTO_FREE char *copy = must(strdup(text));
	const char *separator = "[";
	char *cursor = copy, *item;

	while ((item = list_next(&cursor))) {
		fputs(separator, out);
		print_scalar(out, item);
		separator = ", ";
	}
	fputc(']', out);
}

static void print_settings(FILE *out, const char *indent, const struct setting *table,
			   const json_t *given)
{
	FOR_EACH_SETTING(setting, table) {
		const char *text = json_string_value(json_object_get(given, setting->key));

		if (!text)
			continue;
		fprintf(out, "%s%s: ", indent, setting->key);
		if (setting->type->print)
			setting->type->print(text, out);
		else if (setting->type->parse_item && strcmp(text, "off") != 0)
			print_list(out, text);
		else
			print_scalar(out, text);
		fputc('\n', out);
	}
}

static void print_circuit(FILE *out, const struct circuit_config *circuit)
{
	bool one_line = circuit->target_count <= MAX_TARGETS_ON_A_LINE;

	fputs("  ", out);
	print_scalar(out, circuit->name);
	fputs(":\n    targets:", out);
	for (size_t i = 0; i < circuit->target_count; i++) {
		if (one_line)
			fputs(i ? ", " : " [", out);
		else
			fputs("\n      - ", out);
		print_scalar(out, circuit->targets[i].text);
	}
	fputs(one_line ? "]\n" : "\n", out);
	print_settings(out, "    ", circuit_table, circuit->given);
}

char *config_to_yaml(const struct config *config)
{
	char *text;
	size_t length;
	FILE *out = must(open_memstream(&text, &length));

	print_settings(out, "", agent_table, config->given);
	for (enum circuit_kind kind = KIND_UPSTREAM; kind <= KIND_SERVICE; kind++) {
		fprintf(out, "%ss:\n", circuit_kind_name(kind));
		for (size_t i = 0; i < config->circuit_count; i++)
			if (config->circuits[i]->kind == kind)
				print_circuit(out, config->circuits[i]);
	}
	fclose(out);
	return text;
}
