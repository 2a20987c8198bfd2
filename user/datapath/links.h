/* Pinned BPF links: how the programs sit on a device's TCX and XDP hooks. A link is ours alone,
 * so no other tool's program is ever replaced, and no other tool can replace ours. */
#pragma once

#include "datapath/netlink.h"
#include "datapath/pins.h"

enum hook {
	HOOK_INGRESS,
	HOOK_EGRESS,
	HOOK_XDP,
	HOOK_COUNT,
};

/* "ingress", "egress" or "xdp" */
const char *hook_name(enum hook hook);

bool links_have_tcx(void);
/* Fills `ids` with up to `max` of the programs on a TCX hook, and returns how many. */
uint32_t links_list_tcx(uint32_t device, enum hook hook, uint32_t *ids, uint32_t max);

/* Both return the link's descriptor. The first swaps `program` into the link that a crashed agent
 * left, with no gap. `xdp_flags` picks the mode of HOOK_XDP; on TCX the program goes first. */
int link_adopt(const struct pins *pins, uint32_t device, enum hook hook, int program);
int link_create(const struct pins *pins, uint32_t device, enum hook hook, int program,
		uint32_t xdp_flags);
/* Detaches the link in `*fd`, or else the pinned one, if there is any. */
void link_destroy(const struct pins *pins, uint32_t device, enum hook hook, int *fd);
/* Leaves that to the kernel, which takes some 10 ms over each TCX link. */
void link_destroy_soon(const struct pins *pins, uint32_t device, enum hook hook, int *fd);

/* Puts in netlink->refusal the reason why link_create() failed with `code` on HOOK_XDP. */
void link_explain_xdp(struct netlink *netlink, uint32_t device, int program, uint32_t xdp_flags,
		      int code);

/* Whether a pin's name is a link's, and if so whose. */
bool link_parse_name(const char *name, uint32_t *device, enum hook *hook);
/* The id of the program that a link keeps on a device; 0 if either is gone. */
uint32_t link_program_id(int fd, uint32_t device);
uint32_t link_pinned_program_id(const struct pins *pins, uint32_t device, enum hook hook);
