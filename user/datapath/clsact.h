/* Filters on a clsact qdisc: how the TC programs attach where there is no TCX.
 *
 * A filter outlives the agent with no pin, and is known again by its name, "shunt:INSTANCE". The
 * qdisc is shared with other tools, so it is made if missing and never deleted. */
#pragma once

#include "base/instance.h"
#include "datapath/links.h"

struct filter {
	uint16_t priority;
	uint32_t handle;
	const char *kind; /* "bpf", "u32", ... */
	const char *name; /* of a "bpf" one */
	bool ours;
};

/* Visits the filters on HOOK_INGRESS or HOOK_EGRESS, in the order in which they run. */
void clsact_each(struct netlink *netlink, const struct instance *instance, uint32_t device,
		 enum hook hook, void (*visit)(void *context, const struct filter *filter),
		 void *context);
bool clsact_attached(struct netlink *netlink, const struct instance *instance, uint32_t device,
		     enum hook hook);

/* Swaps `program` into the instance's filter, or adds one as early as it can. Returns its
 * priority, 1 being the first; netlink->refusal tells of a failure. */
int clsact_attach(struct netlink *netlink, const struct instance *instance, uint32_t device,
		  enum hook hook, int program);
/* Returns whether there was a filter to remove. */
bool clsact_detach(struct netlink *netlink, const struct instance *instance, uint32_t device,
		   enum hook hook);
