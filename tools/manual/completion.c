/* The commands, their flags and the flags' choices, as shell variables for completion. */
#include <string.h>

#include "base/unused.h"
#include "parts.h"

/* `help` is for the shells that show it. */
typedef void word_printer(const char *dashes, const char *word, const char *help);

static void print_flags(const struct cli_command *command, word_printer *print)
{
	for (enum option_id option = 0; option < OPTION_COUNT; option++)
		if (command_takes(command, option))
			print("--", cli_options[option].name, cli_options[option].help);
	if (command->takes & TAKES_AGENT_SETTINGS)
		FOR_EACH_SETTING(setting, agent_table)
			print("--", setting->key, setting->help);
	if (command->takes & TAKES_SETTINGS)
		FOR_EACH_SETTING(setting, circuit_table)
			print("--", setting->key, setting->help);
}

static void print_choices(const struct setting *table)
{
	FOR_EACH_SETTING(setting, table) {
		printf("\t\t[--%s]='", setting->key);
		for (size_t i = 0; setting->choices && setting->choices[i]; i++)
			printf("%s%s", i ? " " : "", setting->choices[i]);
		puts("'");
	}
}

/* Both shells read this syntax. `values` has every flag that takes a value. */
static void print_tables(word_printer *print)
{
	fputs("\tlocal subcommands='", stdout);
	FOR_EACH_COMMAND(command)
		print("", command->name, command->summary);
	puts("'\n\tlocal -A flags=(");
	FOR_EACH_COMMAND(command) {
		printf("\t\t[%s]='", command->name);
		print_flags(command, print);
		puts("'");
	}
	puts("\t)\n\tlocal -A values=(");
	for (enum option_id option = 0; option < OPTION_COUNT; option++)
		if (cli_options[option].placeholder)
			printf("\t\t[--%s]=''\n", cli_options[option].name);
	print_choices(agent_table);
	print_choices(circuit_table);
	puts("\t)");
}

static void print_bare(const char *dashes, const char *word, UNUSED const char *help)
{
	printf("%s%s ", dashes, word);
}

static void print_described(const char *dashes, const char *word, const char *help)
{
	AUTO_FREE char *first_sentence = text_printf("%.*s", (int)strcspn(help, ".;"), help);

	printf("%s%s:", dashes, word);
	/* 'it'\''s' */
	print_escaped(first_sentence, "'", "'\\'");
	putchar('\n');
}

void bash_tables(void)
{
	print_tables(print_bare);
}

void zsh_tables(void)
{
	print_tables(print_described);
}
