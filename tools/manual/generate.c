/* Copies stdin to stdout, and fills in what lies between a comment that says "generated: PART"
 * and one that says "end of generated". Its output can be its input again. */
#include <string.h>

#include "base/memory.h"
#include "parts.h"

#define START "generated: "
#define END "end of generated"

static const struct {
	const char *name;
	void (*print)(void);
} parts[] = {
	{"markdown-commands", markdown_commands},
	{"markdown-settings", markdown_settings},
	{"roff-commands", roff_commands},
	{"roff-options", roff_options},
	{"roff-circuit-settings", roff_circuit_settings},
	{"roff-agent-settings", roff_agent_settings},
	{"bash-tables", bash_tables},
	{"zsh-tables", zsh_tables},
};

char *range_words(const struct setting *setting)
{
	if (!setting->min)
		return must(strdup(""));
	return text_printf("%s to %s%s", setting->min, setting->max,
			   setting->flags & CAN_BE_OFF ? ", or off" : "");
}

void print_escaped(const char *text, const char *special, const char *escape)
{
	for (; *text; text++)
		printf("%s%c", strchr(special, *text) ? escape : "", *text);
}

static bool print_part(char *name)
{
	name[strcspn(name, " \n")] = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (!strcmp(parts[i].name, name)) {
			parts[i].print();
			return true;
		}
	}
	fprintf(stderr, "generate: no part is named \"%s\"\n", name);
	return false;
}

int main(void)
{
	AUTO_FREE char *line = NULL;
	bool inside = false;
	size_t size;

	while (getline(&line, &size, stdin) > 0) {
		char *start = strstr(line, START);

		inside = inside && !strstr(line, END);
		if (inside)
			continue;
		fputs(line, stdout);
		inside = start;
		if (start && !print_part(start + strlen(START)))
			return 1;
	}
	if (inside)
		fputs("generate: a part has no \"" END "\"\n", stderr);
	return inside || fflush(stdout);
}
