/* The commands that need no daemon. */
#include <errno.h>
#include <string.h>

#include "base/lock.h"
#include "base/memory.h"
#include "cli/command.h"
#include "cli/table.h"
#include "daemon/daemon.h"
#include "datapath/doctor.h"
#include "datapath/leftovers.h"

int cli_run(const struct invocation *invocation, struct error *error)
{
	return daemon_run(&invocation->run, error);
}

int cli_check(const struct invocation *invocation, struct error *error)
{
	struct run_options options = {.file = invocation->operands[0]};
	json_auto_t *warnings = must(json_array());
	AUTO_CONFIG struct config *config = NULL;
	size_t targets = 0, i;
	json_t *warning;

	if (config_load(&options, &config, error)) {
		/* With no prefix, so that editors can jump to file:line:column. */
		fprintf(stderr, "%s\n", error->text);
		*error = (struct error){0};
		return -EINVAL;
	}
	for (i = 0; i < config->circuit_count; i++) {
		targets += config->circuits[i]->target_count;
		circuit_config_warn(config->circuits[i], warnings);
	}
	json_array_foreach(warnings, i, warning)
		fprintf(stderr, "warning: %s\n", json_string_value(warning));
	print_line("%s: ok, %zu circuit%s with %zu target%s", options.file, config->circuit_count,
		   config->circuit_count == 1 ? "" : "s", targets, targets == 1 ? "" : "s");
	return 0;
}

static void add_finding(void *table, enum finding finding, const char *subject, const char *text)
{
	static const struct {
		const char *word;
		enum tone tone;
	} looks[] = {
		[FINDING_OK] = {"ok", TONE_GOOD},
		[FINDING_WARNING] = {"warning", TONE_DOUBTFUL},
		[FINDING_PROBLEM] = {"problem", TONE_BAD},
	};

	table_text(table, subject);
	table_toned(table, looks[finding].word, looks[finding].tone);
	table_text(table, text);
}

int cli_doctor(const struct invocation *invocation, struct error *error)
{
	AUTO_TABLE struct table table = table_new("CHECK RESULT DETAIL");
	enum finding worst = doctor_examine(&invocation->run.instance, add_finding, &table);

	table_print(&table, "");
	if (worst == FINDING_PROBLEM)
		return error_set(error, -ENOTSUP,
				 "the agent cannot start until each problem is fixed");
	return 0;
}

int cli_detach(const struct invocation *invocation, struct error *error)
{
	const struct instance *instance = &invocation->run.instance;
	AUTO_CLOSE int lock = instance_lock(instance, error);
	int removed = lock < 0 ? lock : leftovers_remove(instance, error);

	if (lock == -EBUSY)
		return error_set(
			error, -EBUSY,
			"the daemon of instance \"%s\" is running; stop it with SIGTERM, which detaches",
			instance->name);
	if (removed < 0)
		return removed;
	if (unlink(instance->state_path) && errno != ENOENT)
		return error_set(error, -EIO, "cannot remove %s: %s; remove it by hand",
				 instance->state_path, strerror(errno));
	puts(removed ? "detached" : "nothing was attached");
	return 0;
}
