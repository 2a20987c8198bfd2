/* The programs on one device. */
#include "datapath/attachment.h"

#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "datapath/clsact.h"

int attacher_open(struct attacher *attacher, const struct instance *instance, struct error *error)
{
	*attacher = (struct attacher){.instance = *instance, .pins = pins_of(instance)};
	return netlink_open(&attacher->netlink, NETLINK_ROUTE, error);
}

void attacher_close(struct attacher *attacher)
{
	netlink_close(&attacher->netlink);
}

const char *xdp_mode_name(enum xdp_mode mode)
{
	return mode == XDP_MODE_NATIVE ? "native" : mode == XDP_MODE_GENERIC ? "generic" : "off";
}

/* Whatever enters loopback has just left by it, so egress sees it all. */
static bool needs_tc_hook(const struct device *device, enum hook hook)
{
	return hook == HOOK_EGRESS || (hook == HOOK_INGRESS && device->framing != FRAMING_LOOPBACK);
}

bool attachment_has_link(const struct attachment *attachment, enum hook hook)
{
	return attachment->links[hook] >= 0;
}

bool attachment_has_filter(const struct attachment *attachment, enum hook hook)
{
	return attachment->tc && needs_tc_hook(&attachment->device, hook) &&
	       !attachment_has_link(attachment, hook);
}

void attachment_init(struct attachment *attachment, const struct device *device)
{
	*attachment = (struct attachment){.device = *device,
					  .status = {.tc = "off", .xdp = "off"},
					  .xdp = XDP_MODE_OFF,
					  .xdp_refused = XDP_MODE_OFF,
					  .links = {-1, -1, -1}};
}

/* ---- TC ---- */

static int attach_link(struct attachment *attachment, struct attacher *attacher, enum hook hook,
		       struct error *problem)
{
	uint32_t index = attachment->device.index;
	int fd = link_adopt(&attacher->pins, index, hook, attacher->programs[hook]);

	if (fd < 0)
		fd = link_create(&attacher->pins, index, hook, attacher->programs[hook], 0);
	if (fd < 0)
		return error_set(problem, fd, "%s", strerror(-fd));
	attachment->links[hook] = fd;
	return 0;
}

static int attach_filter(const struct device *device, struct attacher *attacher, enum hook hook,
			 struct error *problem)
{
	int priority = clsact_attach(&attacher->netlink, &attacher->instance, device->index, hook,
				     attacher->programs[hook]);

	if (priority < 0)
		return error_set(problem, priority, "%s", attacher->netlink.refusal.text);
	if (priority > 1)
		error_set(
			problem, 0,
			"on %s, another tool's %s filter has priority 1 and runs first, so shunt sees only what it passes on",
			device->label, hook_name(hook));
	return 0;
}

static void detach_tc(struct attachment *attachment, struct attacher *attacher)
{
	uint32_t index = attachment->device.index;

	/* Egress goes first, as it must not admit calls whose answers nothing would see. */
	for (int hook = HOOK_EGRESS; hook >= HOOK_INGRESS; hook--) {
		if (attacher->tcx)
			link_destroy(&attacher->pins, index, hook, &attachment->links[hook]);
		else
			clsact_detach(&attacher->netlink, &attacher->instance, index, hook);
	}
	attachment->tc = false;
}

static int attach_tc(struct attachment *attachment, struct attacher *attacher,
		     struct error *problem)
{
	const struct device *device = &attachment->device;
	int result = 0;

	if (device->framing == FRAMING_UNKNOWN)
		return error_set(problem, -ENOTSUP, "it carries neither Ethernet nor bare IP");
	for (enum hook hook = HOOK_INGRESS; hook <= HOOK_EGRESS && !result; hook++) {
		if (!needs_tc_hook(device, hook))
			continue;
		result = attacher->tcx ? attach_link(attachment, attacher, hook, problem)
				       : attach_filter(device, attacher, hook, problem);
	}
	if (result < 0)
		detach_tc(attachment, attacher);
	return result;
}

static void update_tc(struct attachment *attachment, struct attacher *attacher)
{
	const char *label = attachment->device.label;
	struct error problem = {};

	if (attachment->tc)
		return;

	attachment->tc = !attach_tc(attachment, attacher, &problem);
	attachment->status.tc = !attachment->tc ? "off" : attacher->tcx ? "tcx" : "clsact";
	if (attachment->tc)
		log_info("%s: attached with %s", label, attachment->status.tc);
	else
		error_prefix(&problem, 0, "cannot attach to %s: ", label);
	attachment->problem = problem;
}

/* ---- XDP ---- */

static void detach_xdp(struct attachment *attachment, struct attacher *attacher)
{
	link_destroy(&attacher->pins, attachment->device.index, HOOK_XDP,
		     &attachment->links[HOOK_XDP]);
	attachment->xdp = XDP_MODE_OFF;
	attachment->status.xdp = xdp_mode_name(XDP_MODE_OFF);
}

static int attach_xdp(struct attachment *attachment, struct attacher *attacher, enum xdp_mode mode)
{
	uint32_t flags = mode == XDP_MODE_NATIVE ? XDP_FLAGS_DRV_MODE : XDP_FLAGS_SKB_MODE;
	uint32_t index = attachment->device.index;
	int program = attacher->programs[HOOK_XDP];
	int fd = -ENOENT;

	if (attachment->device.xdp == mode)
		fd = link_adopt(&attacher->pins, index, HOOK_XDP, program);
	if (fd < 0)
		fd = link_create(&attacher->pins, index, HOOK_XDP, program, flags);
	if (fd < 0) {
		link_explain_xdp(&attacher->netlink, index, program, flags, fd);
		return fd;
	}
	attachment->links[HOOK_XDP] = fd;
	attachment->xdp = mode;
	return 0;
}

static void update_xdp(struct attachment *attachment, struct attacher *attacher, enum xdp_mode mode,
		       const char *reason)
{
	struct interface_status *status = &attachment->status;
	enum xdp_mode before = attachment->xdp;

	if (mode != XDP_MODE_OFF && mode == attachment->xdp_refused)
		return;
	attachment->xdp_refused = XDP_MODE_OFF;
	snprintf(status->xdp_reason, sizeof(status->xdp_reason), "%s", reason);
	if (mode == before)
		return;

	if (before != XDP_MODE_OFF)
		detach_xdp(attachment, attacher);
	if (mode != XDP_MODE_OFF && attach_xdp(attachment, attacher, mode) < 0) {
		attachment->xdp_refused = mode;
		snprintf(status->xdp_reason, sizeof(status->xdp_reason),
			 "TC does the work, as the kernel refused %s XDP: %.180s",
			 xdp_mode_name(mode), attacher->netlink.refusal.text);
	}
	status->xdp = xdp_mode_name(attachment->xdp);
	log_info("%s: XDP is %s: %s", attachment->device.label, status->xdp, status->xdp_reason);
}

/* ---- Both ---- */

static bool may_now_take_xdp(const struct device *before, const struct device *now)
{
	return before->mtu != now->mtu || before->master != now->master || before->up != now->up ||
	       before->xdp_program_id != now->xdp_program_id;
}

static bool has_lost(const struct attachment *attachment, struct attacher *attacher, enum hook hook)
{
	uint32_t index = attachment->device.index;

	if (attachment_has_link(attachment, hook))
		return !link_program_id(attachment->links[hook], index);
	return attachment_has_filter(attachment, hook) &&
	       !clsact_attached(&attacher->netlink, &attacher->instance, index, hook);
}

/* Forgets what is no longer there, so that it is attached again. */
static void verify(struct attachment *attachment, struct attacher *attacher)
{
	if (has_lost(attachment, attacher, HOOK_XDP))
		detach_xdp(attachment, attacher);
	if (!has_lost(attachment, attacher, HOOK_INGRESS) &&
	    !has_lost(attachment, attacher, HOOK_EGRESS))
		return;
	log_warning("%s: %s; reattaching", attachment->device.label,
		    attacher->tcx ? "the device was recreated"
				  : "its qdisc or shunt's filter was deleted");
	attachment->status.reattached++;
	attachment->tc = false;
	if (attacher->tcx)
		detach_tc(attachment, attacher);
}

void attachment_update(struct attachment *attachment, struct attacher *attacher,
		       const struct device *device, const struct choice *choice)
{
	struct control *control = attacher->control;

	if (may_now_take_xdp(&attachment->device, device))
		attachment->xdp_refused = XDP_MODE_OFF;
	attachment->device = *device;
	memcpy(attachment->status.name, device->label, sizeof(device->label));
	STORE(control->headerless[device->index % sizeof(control->headerless)],
	      device->framing == FRAMING_NONE);

	if (attachment->suspect)
		verify(attachment, attacher);
	attachment->suspect = false;
	update_tc(attachment, attacher);
	if (attachment->tc)
		update_xdp(attachment, attacher, choice->xdp, choice->xdp_reason);
	else
		update_xdp(attachment, attacher, XDP_MODE_OFF,
			   "it needs TC, which is not attached");
}

void attachment_detach(struct attachment *attachment, struct attacher *attacher)
{
	detach_xdp(attachment, attacher);
	detach_tc(attachment, attacher);
}

void attachment_detach_soon(struct attachment *attachment, struct attacher *attacher)
{
	detach_xdp(attachment, attacher);
	if (!attacher->tcx) {
		detach_tc(attachment, attacher);
		return;
	}
	for (int hook = HOOK_EGRESS; hook >= HOOK_INGRESS; hook--)
		link_destroy_soon(&attacher->pins, attachment->device.index, hook,
				  &attachment->links[hook]);
}

void attachment_abandon(struct attachment *attachment)
{
	for (enum hook hook = 0; hook < HOOK_COUNT; hook++)
		cleanup_close(&attachment->links[hook]);
}
