/* Reads the command line. getopt_long() will not do: it takes abbreviations, which each new
 * setting could make ambiguous in somebody's script, and it cannot suggest a spelling. */
#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "cli/command.h"
#include "config/setting.h"

#define FLAG_NAME_SIZE 80

/* --name, --name=value, -n or -nvalue */
struct flag {
	char name[FLAG_NAME_SIZE]; /* the long form, with no dashes */
	const char *value;	   /* NULL if the word has none */
};

static bool is_flag(const char *word)
{
	return word[0] == '-' && word[1];
}

static struct flag split_flag(const char *word)
{
	const char *equals = strchrnul(word, '=');
	struct flag flag = {0};
	const char *name = word[1] == 'i' ? "interfaces" : NULL;

	if (word[1] == '-') {
		snprintf(flag.name, sizeof(flag.name), "%.*s", (int)(equals - word - 2), word + 2);
		flag.value = *equals ? equals + 1 : NULL;
		return flag;
	}
	for (int option = 0; option < OPTION_COUNT; option++)
		if (cli_options[option].letter == word[1])
			name = cli_options[option].name;
	snprintf(flag.name, sizeof(flag.name), "%s", name ? name : "");
	flag.value = word[2] ? word + 2 : NULL;
	return flag;
}

static enum option_id find_option(const char *name)
{
	enum option_id option = 0;

	while (option < OPTION_COUNT && strcmp(cli_options[option].name, name) != 0)
		option++;
	return option;
}

static int unknown_flag(const struct cli_command *command, const char *word, const char *name,
			struct error *error)
{
	AUTO_FREE char *remedy = text_printf("see `shunt %s --help`", command->name);
	AUTO_FREE char *spelt = NULL;
	struct suggestion suggestion = {.word = *name ? name : word + 1};

	if ((command->takes & TAKES_SETTINGS) && setting_find(agent_table, name))
		return error_set(
			error, -EINVAL,
			"--%s is for the whole agent, not for %s; put it in the file, or give it to `shunt run`",
			name, command->name);
	if (command->function == cli_set && !strcmp(name, "targets"))
		return error_set(
			error, -EINVAL,
			"set does not change targets; edit the file and reload, or remove the circuit and add it again");
	for (enum option_id option = 0; option < OPTION_COUNT; option++)
		if (command_takes(command, option))
			suggestion_offer(&suggestion, cli_options[option].name);
	if (command->takes & TAKES_SETTINGS)
		setting_suggest(circuit_table, &suggestion);
	if (command->takes & TAKES_AGENT_SETTINGS)
		setting_suggest(agent_table, &suggestion);
	if (suggestion.best) {
		spelt = text_printf("--%s", suggestion.best);
		suggestion.best = spelt;
	}
	error_set(error, -EINVAL, "unknown option \"%.80s\" for %s", word, command->name);
	return suggestion_append(&suggestion, remedy, -EINVAL, error);
}

/* Checks the value here, which also makes it ASCII, and so fit for JSON. A list may come in parts.
 */
static int take_setting(json_t *texts, const struct setting *setting, const char *value,
			struct error *error)
{
	const char *before = json_string_value(json_object_get(texts, setting->key));
	json_auto_t *canonical = must(json_object());
	AUTO_FREE char *text = before ? text_printf("%s,%s", before, value) : must(strdup(value));

	if (before && !setting->type->parse_item)
		return error_set(error, -EINVAL, "--%s is given twice; keep one", setting->key);
	if (setting_record(setting, text, canonical, error))
		return error_prefix(error, -EINVAL, "--");
	if (json_object_size(canonical))
		return json_object_update(texts, canonical);
	return json_object_set_new(texts, setting->key, json_string("default"));
}

/* NAME=TARGET,... Later settings belong to this circuit. */
static int take_circuit(struct invocation *invocation, const struct flag *flag, struct error *error)
{
	const char *equals = strchr(flag->value, '=');
	AUTO_FREE char *name = NULL;
	json_t *circuit;

	if (!equals)
		return error_set(error, -EINVAL,
				 "--%s takes NAME=TARGET, as in api=10.0.0.7:8080, not \"%.80s\"",
				 flag->name, flag->value);
	name = must(strndup(flag->value, equals - flag->value));
	circuit = json_pack("{s:s, s:s, s:[s], s:{}}", "kind", flag->name, "name", name, "targets",
			    equals + 1, "settings");
	if (!circuit)
		return error_set(error, -EINVAL, "--%s \"%.80s\" is not UTF-8; type it again",
				 flag->name, flag->value);
	json_decref(invocation->settings);
	invocation->settings = json_incref(json_object_get(circuit, "settings"));
	return json_array_append_new(invocation->run.circuits, circuit);
}

static int take_option(struct invocation *invocation, enum option_id option,
		       const struct flag *flag, struct error *error)
{
	if (flag->value && (option == OPTION_UPSTREAM || option == OPTION_SERVICE))
		return take_circuit(invocation, flag, error);
	if (flag->value && !cli_options[option].placeholder)
		return error_set(error, -EINVAL, "--%s takes no value; remove \"%.80s\"",
				 flag->name, flag->value);
	if (flag->value && invocation->options[option])
		return error_set(error, -EINVAL, "--%s is given twice; keep one", flag->name);
	invocation->options[option] = flag->value ? flag->value : "";
	return 0;
}

/* `**cursor` is a flag. Leaves the cursor on the last word that it used. */
static int take_flag(struct invocation *invocation, char ***cursor, struct error *error)
{
	const struct cli_command *command = invocation->command;
	const char *word = **cursor, *next = (*cursor)[1];
	struct flag flag = split_flag(word);
	enum option_id option = find_option(flag.name);
	const struct setting *of_circuit = setting_find(circuit_table, flag.name);
	const struct setting *of_agent = setting_find(agent_table, flag.name);
	const struct setting *setting = of_circuit ? of_circuit : of_agent;
	bool is_option = option < OPTION_COUNT && command_takes(command, option);

	if (!is_option && !(of_circuit && (command->takes & TAKES_SETTINGS)) &&
	    !(of_agent && (command->takes & TAKES_AGENT_SETTINGS)))
		return unknown_flag(command, word, flag.name, error);
	if (!flag.value && (!is_option || cli_options[option].placeholder)) {
		AUTO_FREE char *placeholder =
			is_option ? must(strdup(cli_options[option].placeholder))
				  : setting_placeholder(setting);

		if (!next || !strncmp(next, "--", 2))
			return error_set(error, -EINVAL, "%s needs a value; write %s %s", word,
					 word, placeholder);
		flag.value = *++*cursor;
	}
	if (is_option)
		return take_option(invocation, option, &flag, error);
	if (of_circuit && command_takes(command, OPTION_UPSTREAM) &&
	    !json_array_size(invocation->run.circuits))
		return error_set(error, -EINVAL,
				 "--%s belongs to a circuit; put it after --upstream or --service",
				 flag.name);
	return take_setting(of_circuit ? invocation->settings : invocation->run.agent, setting,
			    flag.value, error);
}

/* The command is the first word that is neither a flag nor an option's value. */
static char **find_command_word(char **arguments)
{
	for (; *arguments && is_flag(*arguments); arguments++) {
		struct flag flag = split_flag(*arguments);
		enum option_id option = find_option(flag.name);

		if (option < OPTION_COUNT && cli_options[option].placeholder && !flag.value &&
		    arguments[1])
			arguments++;
	}
	return arguments;
}

static int check_operands(const struct invocation *invocation, struct error *error)
{
	const struct cli_command *command = invocation->command;
	size_t count = invocation->operand_count;
	size_t most = invocation->options[OPTION_ALL] ? 0 : command->max_operands;

	if (count > most && invocation->command_implied)
		return command_unknown(invocation->operands[0], error);
	if (count > most)
		error_set(error, -EINVAL, "unexpected \"%.80s\"", invocation->operands[most]);
	else if (count < command->min_operands && !invocation->options[OPTION_ALL])
		error_set(error, -EINVAL, "too few arguments");
	else
		return 0;
	error_append(error, -EINVAL, "; usage: shunt %s%s%s", command->name,
		     *command->usage ? " " : "", command->usage);
	if (count > most && (command->takes & TAKES_SETTINGS))
		error_append(error, -EINVAL, ", where a SETTING is --key value");
	return -EINVAL;
}

static int take_words(struct invocation *invocation, char **words, char **command_word,
		      struct error *error)
{
	bool flags_ended = false;

	for (; *words; words++) {
		if (words == command_word)
			continue;
		if (flags_ended || !is_flag(*words))
			invocation->operands[invocation->operand_count++] = *words;
		else if (!strcmp(*words, "--"))
			flags_ended = true;
		else if (take_flag(invocation, &words, error))
			return -EINVAL;
	}
	return 0;
}

int invocation_parse(char **arguments, struct invocation *invocation, struct error *error)
{
	char **word = find_command_word(arguments);
	const struct cli_command *command = *word ? command_find(*word) : NULL;
	size_t count = 0;

	while (arguments[count])
		count++;
	invocation->operands = must(calloc(count + 1, sizeof(*invocation->operands)));
	invocation->settings = must(json_object());
	invocation->run.agent = must(json_object());
	invocation->run.circuits = must(json_array());
	invocation->command = command ? command : command_find("status");
	invocation->command_implied = !command;

	if (take_words(invocation, arguments, command ? word : NULL, error))
		return !command && invocation->operand_count ? command_unknown(*word, error)
							     : -EINVAL;
	if (invocation->options[OPTION_HELP] || invocation->options[OPTION_VERSION])
		return 0;
	if (check_operands(invocation, error))
		return -EINVAL;
	invocation->run.file = invocation->options[OPTION_CONFIG];
	return instance_init(&invocation->run.instance, invocation->options[OPTION_INSTANCE],
			     error);
}

void invocation_clear(struct invocation *invocation)
{
	free(invocation->operands);
	json_decref(invocation->settings);
	json_decref(invocation->run.agent);
	json_decref(invocation->run.circuits);
}
