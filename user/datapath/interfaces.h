/* Keeps the programs on the right devices, as targets, devices and routes come and go. */
#pragma once

#include "datapath/attachment.h"

#define REMEMBERED_DEVICES 64

struct interfaces {
	struct attacher attacher;
	struct netlink notices;
	const struct tables *tables;
	struct text_list patterns;
	enum xdp_mode xdp;

	struct network network;
	struct destinations destinations;
	uint64_t targets_version; /* that of `destinations` */
	uint32_t *routed;	  /* the devices that they can be reached by, sorted */
	size_t routed_count;
	bool network_stale;
	bool routes_stale;
	bool addresses_changed;
	bool started;

	struct attachment *attachments; /* by rising index */
	size_t count;
	/* The last devices to vanish, so that one that is made anew is known again. */
	struct interface_status vanished[REMEMBERED_DEVICES];
	size_t vanished_count;
};

/* Reads the network and checks the settings against it. It attaches nothing. */
int interfaces_open(struct interfaces *interfaces, const struct instance *instance,
		    const struct agent_settings *agent, struct error *error);
int interfaces_configure(struct interfaces *interfaces, const struct agent_settings *agent,
			 struct error *error);
/* The first update, once attacher.programs and `tables` are set. It fails if a device that is
 * named, or every device, refuses; if not, it takes down what a crashed agent had elsewhere. */
int interfaces_start(struct interfaces *interfaces, struct error *error);
void interfaces_update(struct interfaces *interfaces);
/* Reads the notices, updates if they matter, and returns whether local addresses changed. */
bool interfaces_follow(struct interfaces *interfaces);
void interfaces_detach(struct interfaces *interfaces);
void interfaces_close(struct interfaces *interfaces);

void interfaces_warnings(const struct interfaces *interfaces,
			 void (*warn)(void *context, const char *text), void *context);
