/* The commands and settings, for docs/. */
#include "parts.h"

void markdown_commands(void)
{
	FOR_EACH_COMMAND(command) {
		printf("\n### %s\n\n`shunt %s%s%s`\n\n%s. %s\n\n```sh\n", command->name,
		       command->name, *command->usage ? " " : "", command->usage, command->summary,
		       command->details);
		for (const char *const *example = command->examples; *example; example++)
			puts(*example);
		puts("```");
	}
	putchar('\n');
}

static void print_table(const struct setting *table)
{
	FOR_EACH_SETTING(setting, table) {
		AUTO_FREE char *placeholder = setting_placeholder(setting);
		AUTO_FREE char *range = range_words(setting);

		if (setting->heading)
			printf("\n## %s\n\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n",
			       setting->heading);
		printf("| `%s` | ", setting->key);
		print_escaped(*range ? range : placeholder, "|", "\\");
		printf(" | %s | %s%s |\n", setting_preset_words(setting), setting->help,
		       setting->flags & NEEDS_HTTP ? " (HTTP)" : "");
	}
}

void markdown_settings(void)
{
	print_table(circuit_table);
	print_table(agent_table);
	putchar('\n');
}
