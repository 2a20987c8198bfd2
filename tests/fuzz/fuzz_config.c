/* The configuration file. One that loads prints as a file that loads as the same. */
#include <string.h>

#include "base/cleanup.h"
#include "config/config.h"
#include "fuzz.h"

static int load(struct input input, struct config **config, struct error *error)
{
	return config_load(&(struct run_options){.file = input_file(input)}, config, error);
}

/* A password is left out, and a comment says so. */
static void drop_password_comment(char *printed)
{
	char *comment = strstr(printed, " # the password is left out"), *rest;

	require(comment);
	rest = strchrnul(comment, '\n');
	memmove(comment, rest, strlen(rest) + 1);
}

void fuzz(struct input input)
{
	AUTO_CONFIG struct config *first = NULL, *second = NULL;
	AUTO_FREE char *printed = NULL, *printed_again = NULL;
	struct error error = {0};

	if (load(input, &first, &error)) {
		require(*error.text && !strchr(error.text, '\n'));
		return;
	}
	printed = config_to_yaml(first);
	require(!load((struct input){(uint8_t *)printed, strlen(printed)}, &second, &error));
	require(first->circuit_count == second->circuit_count);
	for (size_t i = 0; i < first->circuit_count; i++)
		require(circuit_config_equal(first->circuits[i],
					     config_find(second, first->circuits[i]->name)));
	printed_again = config_to_yaml(second);
	if (first->agent.fleet.server.password)
		drop_password_comment(printed);
	require(!strcmp(printed, printed_again));
}
