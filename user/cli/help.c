/* --help, and `shunt help`. */
#include <errno.h>
#include <string.h>

#include "cli/command.h"
#include "config/setting.h"

#define WIDTH 80
#define COMMAND_COLUMN 11
#define OPTION_COLUMN 32

/* Continues a line that has reached `column`, with text that keeps to the right of `indent`. */
static void print_wrapped(int column, int indent, const char *text)
{
	if (column && column >= indent) {
		putchar('\n');
		column = 0;
	}
	while (*text) {
		int length = (int)strcspn(text, " ");

		if (column > indent && column + 1 + length >= WIDTH) {
			putchar('\n');
			column = 0;
		}
		column +=
			printf("%*s%.*s", column > indent ? 1 : indent - column, "", length, text);
		text += length + strspn(text + length, " ");
	}
	putchar('\n');
}

static void print_options(const struct cli_command *command)
{
	puts("\nOptions:");
	for (enum option_id id = 0; id < OPTION_COUNT; id++) {
		const struct cli_option *option = &cli_options[id];
		int column;

		if (!command_takes(command, id))
			continue;
		column = printf("  ");
		if (option->letter)
			column += printf("-%c, ", option->letter);
		column += printf("--%s", option->name);
		if (option->placeholder)
			column += printf(" %s", option->placeholder);
		print_wrapped(column, OPTION_COLUMN, option->help);
	}
}

static void print_setting(const struct setting *setting)
{
	AUTO_FREE char *placeholder = setting_placeholder(setting);
	AUTO_FREE char *help = text_printf("%s [%s]", setting->help, setting_preset_words(setting));

	print_wrapped(printf("  --%s %s", setting->key, placeholder), OPTION_COLUMN, help);
}

static void print_settings(const struct setting *table)
{
	FOR_EACH_SETTING(setting, table) {
		if (setting->heading)
			printf("\n%s:\n", setting->heading);
		print_setting(setting);
	}
}

static void print_syntax(void)
{
	putchar('\n');
	print_wrapped(0, 0, HELP_TARGETS);
	putchar('\n');
	print_wrapped(0, 0, HELP_SETTINGS);
}

static void print_command(const struct cli_command *command)
{
	AUTO_FREE char *about = text_printf("%s. %s", command->summary, command->details);
	int column = printf("Usage: shunt %s", command->name);

	print_wrapped(column, column + 1, command->usage);
	putchar('\n');
	print_wrapped(0, 0, about);
	puts("\nExamples:");
	for (const char *const *example = command->examples; *example; example++)
		printf("  %s\n", *example);
	print_options(command);
	if (command->takes & TAKES_AGENT_SETTINGS)
		print_settings(agent_table);
	if (command->takes & TAKES_SETTINGS) {
		print_syntax();
		print_settings(circuit_table);
	}
}

static void print_overview(void)
{
	puts("Usage: shunt [COMMAND] [ARGUMENT]...\n");
	print_wrapped(0, 0, HELP_ABOUT);
	puts("\nCommands:");
	FOR_EACH_COMMAND(command)
		print_wrapped(printf("  %s", command->name), COMMAND_COLUMN, command->summary);
	puts("\nExamples:");
	for (const char *const *example = command_find("run")->examples; *example; example++)
		printf("  %s\n", *example);
	printf("  %s\n  %s\n", command_find("set")->examples[0], command_find("trip")->examples[0]);
	print_options(command_find("help"));
	print_syntax();
	puts("\n`shunt help settings` lists the settings; `shunt COMMAND --help` tells more.\n" HELP_EXIT);
}

void help_print(const struct cli_command *command)
{
	if (command)
		print_command(command);
	else
		print_overview();
}

static int explain_setting(const char *key, struct error *error)
{
	const struct setting *setting =
		setting_find(circuit_table, key) ?: setting_find(agent_table, key);
	struct suggestion suggestion = {.word = key};

	if (setting) {
		print_setting(setting);
		return 0;
	}
	FOR_EACH_COMMAND(command)
		suggestion_offer(&suggestion, command->name);
	suggestion_offer(&suggestion, "settings");
	setting_suggest(circuit_table, &suggestion);
	setting_suggest(agent_table, &suggestion);
	error_set(error, -EINVAL, "no command or setting is named \"%.80s\"", key);
	return suggestion_append(&suggestion, "`shunt help` and `shunt help settings` list them",
				 -EINVAL, error);
}

int cli_help(const struct invocation *invocation, struct error *error)
{
	const char *topic = invocation->operands[0];

	if (topic && !strcmp(topic, "settings")) {
		print_wrapped(0, 0, HELP_SETTINGS " Defaults are in brackets.");
		print_settings(circuit_table);
		print_settings(agent_table);
		return 0;
	}
	if (topic && !command_find(topic))
		return explain_setting(topic, error);
	help_print(topic ? command_find(topic) : NULL);
	return 0;
}
