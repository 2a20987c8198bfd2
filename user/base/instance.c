/* Where an instance's files are. */
#include "base/instance.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static void set_path(char path[static INSTANCE_PATH_SIZE], const char *name, const char *file)
{
	snprintf(path, INSTANCE_PATH_SIZE, INSTANCE_ROOT "/%s%s", name, file);
}

int instance_init(struct instance *instance, const char *name, struct error *error)
{
	const char *from_environment = getenv("SHUNT_INSTANCE");

	if (!name)
		name = from_environment && *from_environment ? from_environment : INSTANCE_DEFAULT;
	/* No dots: bpffs refuses them in names. */
	if (!text_only(name, TEXT_ALNUM "-_") || strlen(name) >= INSTANCE_NAME_SIZE)
		return error_set(
			error, -EINVAL,
			"bad instance name \"%.80s\"; use up to %d letters, digits, - and _", name,
			INSTANCE_NAME_SIZE - 1);
	snprintf(instance->name, sizeof(instance->name), "%s", name);
	set_path(instance->directory, name, "");
	set_path(instance->socket_path, name, "/control.sock");
	set_path(instance->report_path, name, "/report.sock");
	set_path(instance->lock_path, name, "/lock");
	set_path(instance->state_path, name, "/state.json");
	return 0;
}
