/* shunt: runs one of the commands in cli/commands.c, and turns its result into an exit status. */
#include <errno.h>
#include <string.h>

#include "cli/command.h"
#include "core/plan.h"
#include "relay/relay.h"

enum exit_status {
	EXIT_DONE,
	EXIT_FAILED,
	EXIT_USAGE,
};

static int execute(const struct invocation *invocation, struct error *error)
{
	if (invocation->options[OPTION_HELP])
		help_print(invocation->command_implied ? NULL : invocation->command);
	else if (invocation->options[OPTION_VERSION])
		puts("shunt " SHUNT_VERSION);
	else
		return invocation->command->function(invocation, error);
	return 0;
}

int main(int argc, char **argv)
{
	CLEANUP(invocation_clear) struct invocation invocation = {0};
	struct error error = {0};
	int err;

	if (argc && !strcmp(argv[0], RELAY_NAME))
		return relay_run();
	err = invocation_parse(argv + (argc > 0), &invocation, &error);
	if (!err)
		err = execute(&invocation, &error);
	/* `shunt config > file` on a full disk must not look like success. */
	if ((fflush(stdout) || ferror(stdout)) && !err)
		err = error_set(&error, -EIO, "cannot write the output: %s", strerror(errno));
	if (!err)
		return EXIT_DONE;
	if (error.text[0])
		fprintf(stderr, "shunt: %s\n", error.text);
	return err == -EINVAL ? EXIT_USAGE : EXIT_FAILED;
}
