/* The commands and their options. Parsing, help, completion and shunt(8) come from these tables. */
#pragma once

#include "config/config.h"

#define HELP_ABOUT \
	"shunt gives the programs on a Linux host circuit breakers, rate limits and load " \
	"shedding, in the kernel, with no change to them."
#define HELP_TARGETS \
	"A TARGET is 10.0.0.7:8080, [fd00::7]:8080, db.internal:5432, 10.0.0.0/24:8080 or, " \
	"for a service, :80. It is TCP unless it ends in /udp."
#define HELP_SETTINGS \
	"A SETTING is --key value on the command line, and key: value in the file. Values " \
	"carry units: 250ms, 500/s, 30/min, 50%, 1MiB, 100MB/s, 1Gbit/s."
#define HELP_EXIT "Exit status: 0 done, 1 failed, 2 wrong usage or bad configuration."

enum option_id {
	OPTION_CONFIG,
	OPTION_UPSTREAM,
	OPTION_SERVICE,
	OPTION_JSON,
	OPTION_FOLLOW,
	OPTION_FOR,
	OPTION_ALL,
	OPTION_FLEET,
	OPTION_ENDPOINT,
	OPTION_REPEAT,
	OPTION_INSTANCE, /* from here on, every command takes them */
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_COUNT,
};

struct cli_option {
	const char *name;
	char letter;		 /* 0 if it has no short form */
	const char *placeholder; /* NULL if it takes no value */
	const char *help;
};

/* What a command takes: an option_id's bit, or a whole table of settings. */
#define TAKES(option) (1U << (option))
#define TAKES_SETTINGS TAKES(OPTION_COUNT)
#define TAKES_AGENT_SETTINGS TAKES(OPTION_COUNT + 1)

#define MAX_EXAMPLES 4

/* What the command line said. */
struct invocation {
	const struct cli_command *command;
	bool command_implied;  /* `shunt` or `shunt NAME` */
	const char **operands; /* then NULL */
	size_t operand_count;
	const char *options[OPTION_COUNT]; /* NULL if absent; "" for one with no value */
	json_t *settings;		   /* {key: text} for `add` and `set` */
	struct run_options run;
};

/* Returns 0, or a negative errno. With an empty error text, the output has said it all. */
typedef int command_function(const struct invocation *invocation, struct error *error);

struct cli_command {
	const char *name;
	command_function *function;
	const char *usage; /* what follows the name */
	size_t min_operands, max_operands;
	unsigned takes;
	const char *summary;
	const char *details;
	const char *examples[MAX_EXAMPLES + 1];
};

extern const struct cli_option cli_options[OPTION_COUNT];
/* Ends with a NULL name. */
extern const struct cli_command commands[];

#define FOR_EACH_COMMAND(command) \
	for (const struct cli_command *(command) = commands; (command)->name; (command)++)

/* NULL if there is none. */
const struct cli_command *command_find(const char *name);
/* Says that `name` is none of them, and which was meant. Returns -EINVAL. */
int command_unknown(const char *name, struct error *error);
bool command_takes(const struct cli_command *command, enum option_id option);

/* `invocation` starts as zero, and is cleared even after a failure. */
int invocation_parse(char **arguments, struct invocation *invocation, struct error *error);
void invocation_clear(struct invocation *invocation);

/* local.c: these need no daemon. */
command_function cli_run, cli_check, cli_doctor, cli_detach;
/* control.c */
command_function cli_add, cli_set, cli_operate, cli_report, cli_why, cli_events, cli_config;
/* Each in the file of its name. */
command_function cli_status, cli_top, cli_replay, cli_help;
/* fleet.c. The second prints the "fleet" of a status, which may be null. */
command_function cli_status_fleet;
void cli_print_fleet(const json_t *fleet);

/* For one command, or for the program if `command` is NULL. */
void help_print(const struct cli_command *command);
