/* The commands, options and settings, for the manual pages. */
#include "parts.h"

/* A plain hyphen may be typeset as one that cannot be pasted into a shell. */
static void print_text(const char *before, const char *text, const char *after)
{
	fputs(before, stdout);
	print_escaped(text, "-", "\\");
	fputs(after, stdout);
}

void roff_commands(void)
{
	FOR_EACH_COMMAND(command) {
		print_text(".TP\n\\fB", command->name, "\\fR");
		print_text(*command->usage ? " " : "", command->usage, "\n");
		print_text("", command->summary, ".\n");
		print_text("", command->details, "\n.IP\n.EX\n");
		for (const char *const *example = command->examples; *example; example++)
			print_text("", *example, "\n");
		puts(".EE");
	}
}

void roff_options(void)
{
	for (const struct cli_option *option = cli_options; option < cli_options + OPTION_COUNT;
	     option++) {
		puts(".TP");
		if (option->letter)
			printf("\\fB\\-%c\\fR, ", option->letter);
		print_text("\\fB\\-\\-", option->name, "\\fR");
		if (option->placeholder)
			print_text(" \\fI", option->placeholder, "\\fR");
		print_text("\n", option->help, ".\n");
	}
}

static void print_table(const struct setting *table)
{
	FOR_EACH_SETTING(setting, table) {
		AUTO_FREE char *placeholder = setting_placeholder(setting);
		AUTO_FREE char *range = range_words(setting);

		if (setting->heading)
			printf(".SS %s\n", setting->heading);
		print_text(".TP\n\\fB", setting->key, "\\fR");
		print_text(": \\fI", placeholder, "\\fR\n");
		print_text("", setting->help, ".\n");
		if (setting->flags & NEEDS_HTTP)
			puts("Needs plain HTTP/1.");
		if (*range)
			print_text("Range: ", range, ".\n");
		print_text("Default: ", setting_preset_words(setting), ".\n");
	}
}

void roff_circuit_settings(void)
{
	print_table(circuit_table);
}

void roff_agent_settings(void)
{
	print_table(agent_table);
}
