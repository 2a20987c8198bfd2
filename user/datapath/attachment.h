/* The programs on one device. */
#pragma once

#include "datapath/choice.h"
#include "datapath/links.h"

/* What all of an agent's attachments share. */
struct attacher {
	struct instance instance;
	struct pins pins;
	struct netlink netlink;
	struct control *control;
	int programs[HOOK_COUNT];
	bool tcx;
};

struct attachment {
	struct device device; /* as last seen */
	struct interface_status status;
	struct error
		problem; /* why TC is missing or may not see everything; empty if all is well */
	bool tc;
	bool suspect; /* a deletion may have taken the programs with it */
	enum xdp_mode xdp;
	enum xdp_mode xdp_refused; /* not asked for again until the device changes */
	int links[HOOK_COUNT];
};

int attacher_open(struct attacher *attacher, const struct instance *instance, struct error *error);
void attacher_close(struct attacher *attacher);
#define AUTO_ATTACHER CLEANUP(attacher_close)

void attachment_init(struct attachment *attachment, const struct device *device);
/* Brings the device in line with `choice`, and logs what changed. */
void attachment_update(struct attachment *attachment, struct attacher *attacher,
		       const struct device *device, const struct choice *choice);
void attachment_detach(struct attachment *attachment, struct attacher *attacher);
/* The same without waiting, which over hundreds of devices would stall the daemon for seconds. */
void attachment_detach_soon(struct attachment *attachment, struct attacher *attacher);
/* Lets go without detaching what is pinned. */
void attachment_abandon(struct attachment *attachment);

/* Whether it has a link on this hook, or a clsact filter. */
bool attachment_has_link(const struct attachment *attachment, enum hook hook);
bool attachment_has_filter(const struct attachment *attachment, enum hook hook);

/* "native", "generic" or "off" */
const char *xdp_mode_name(enum xdp_mode mode);
