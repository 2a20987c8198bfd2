/* Whether this host can run the agent, and what else is on its hooks. It changes nothing. */
#pragma once

#include "base/instance.h"

enum finding {
	FINDING_OK,
	FINDING_WARNING, /* the agent runs, but not at its best */
	FINDING_PROBLEM, /* the agent does not start */
};

/* `subject` is "kernel", "privileges", "programs", "bpffs" or a device. Text is printable. */
typedef void doctor_report(void *context, enum finding finding, const char *subject,
			   const char *text);

/* Reports each finding, and returns the worst. */
enum finding doctor_examine(const struct instance *instance, doctor_report *report, void *context);
