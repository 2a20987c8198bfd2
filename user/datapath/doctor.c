/* Whether this host can run the agent, and what else is on its hooks. It changes nothing. */
#include "datapath/doctor.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/genetlink.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "datapath/attachment.h"
#include "datapath/clsact.h"
#include "datapath/host.h"
#include "datapath/loader.h"

/* The "netdev" family of Linux 6.3, which is newer than the headers that the agent builds with. */
#define NETDEV_GET_DEVICE 1
#define NETDEV_ATTRIBUTE_INDEX 1
#define NETDEV_ATTRIBUTE_XDP_FEATURES 3
#define NETDEV_XDP_BASIC 1

#define MAX_TCX_PROGRAMS 64 /* the kernel's limit */

struct examination {
	doctor_report *report;
	void *context;
	enum finding worst;
	struct attacher attacher;
	struct netlink generic;
	uint16_t netdev_family; /* 0 if the kernel has none */
	bool pins_are_here;
	const struct device *device;
	enum hook hook;
};

__attribute__((format(printf, 4, 5))) static void
tell(struct examination *exam, enum finding finding, const char *subject, const char *format, ...)
{
	struct error raw, printable;
	va_list args;

	va_start(args, format);
	vsnprintf(raw.text, sizeof(raw.text), format, args);
	va_end(args);
	text_escape(raw.text, printable.text, sizeof(printable.text));
	exam->report(exam->context, finding, subject, printable.text);
	if (finding > exam->worst)
		exam->worst = finding;
}

/* ---- The host ---- */

static void examine_programs(struct examination *exam)
{
	CLEANUP(loader_close) struct loader loader = {};
	struct error error;

	if (loader_load(&loader, NULL, DEFAULT_FLOWS, &error) < 0)
		tell(exam, FINDING_PROBLEM, "programs", "%s", error.text);
	else
		tell(exam, FINDING_OK, "programs",
		     "the verifier accepts them; TC would attach with %s",
		     links_have_tcx() ? "tcx" : "clsact");
}

static void examine_host(struct examination *exam)
{
	struct utsname host = {};
	struct error error;

	uname(&host);
	if (host_check_kernel(&error) < 0)
		tell(exam, FINDING_PROBLEM, "kernel", "%s", error.text);
	else
		tell(exam, FINDING_OK, "kernel", "Linux %s", host.release);
	if (host_check_privileges(&error) < 0)
		tell(exam, FINDING_PROBLEM, "privileges", "%s", error.text);
	else if (!host_can_run_relay())
		tell(exam, FINDING_WARNING, "privileges",
		     "enough to load and attach; the relay also needs CAP_SETUID, CAP_SETGID and CAP_KILL");
	else
		tell(exam, FINDING_OK, "privileges", "enough to load and attach");
	if (exam->worst != FINDING_PROBLEM)
		examine_programs(exam);
}

static void examine_bpffs(struct examination *exam)
{
	const struct pins *pins = &exam->attacher.pins;
	enum pins_owner owner = pins_owner(pins);

	exam->pins_are_here = owner == PINS_HERE;
	if (!pins_bpffs_mounted())
		tell(exam, FINDING_WARNING, "bpffs",
		     "not mounted on " BPFFS "; `shunt run` mounts it, given CAP_SYS_ADMIN");
	else if (access(BPFFS, W_OK))
		tell(exam, FINDING_WARNING, "bpffs",
		     BPFFS " is not writable (%m), so nothing would outlive a crash");
	else if (owner == PINS_ELSEWHERE)
		tell(exam, FINDING_WARNING, "bpffs",
		     "%s is from another network namespace; choose another --instance here",
		     pins->directory);
	else
		tell(exam, FINDING_OK, "bpffs", "mounted on " BPFFS "%s",
		     owner == PINS_HERE ? ", with this instance's pins" : "");
}

/* ---- Drivers ---- */

static void read_family(void *family, const struct nlmsghdr *message)
{
	const struct nlattr *id = netlink_find(message, GENL_HDRLEN, CTRL_ATTR_FAMILY_ID);

	*(uint16_t *)family = id ? mnl_attr_get_u16(id) : 0;
}

static void find_netdev_family(struct examination *exam)
{
	const struct genlmsghdr header = {.cmd = CTRL_CMD_GETFAMILY, .version = 1};
	struct netlink_request request;
	struct nlmsghdr *message =
		netlink_begin(&request, GENL_ID_CTRL, 0, &header, sizeof(header));

	mnl_attr_put_strz(message, CTRL_ATTR_FAMILY_NAME, "netdev");
	netlink_ask(&exam->generic, message, read_family, &exam->netdev_family);
}

static void read_features(void *features, const struct nlmsghdr *message)
{
	const struct nlattr *found =
		netlink_find(message, GENL_HDRLEN, NETDEV_ATTRIBUTE_XDP_FEATURES);

	*(uint64_t *)features = found ? mnl_attr_get_u64(found) : 0;
}

static const char *xdp_support(struct examination *exam)
{
	const struct genlmsghdr header = {.cmd = NETDEV_GET_DEVICE, .version = 1};
	struct netlink_request request;
	struct nlmsghdr *message =
		netlink_begin(&request, exam->netdev_family, 0, &header, sizeof(header));
	uint64_t features = 0;

	if (exam->device->framing == FRAMING_UNKNOWN)
		return "carries neither Ethernet nor bare IP, so shunt leaves it alone";
	if (exam->device->framing != FRAMING_ETHERNET)
		return "TC alone, as XDP needs an Ethernet device";
	mnl_attr_put_u32(message, NETDEV_ATTRIBUTE_INDEX, exam->device->index);
	if (!exam->netdev_family || netlink_ask(&exam->generic, message, read_features, &features))
		return "kernels before 6.3 do not tell whether a driver has native XDP";
	return features & NETDEV_XDP_BASIC ? "its driver has native XDP"
					   : "its driver has no native XDP, so TC does the work";
}

/* ---- Hooks ---- */

static void tell_program(struct examination *exam, uint32_t id, const char *kind)
{
	AUTO_CLOSE int fd = bpf_prog_get_fd_by_id(id);
	const struct device *device = exam->device;
	struct bpf_prog_info info = {};
	uint32_t size = sizeof(info);

	if (exam->pins_are_here &&
	    id == link_pinned_program_id(&exam->attacher.pins, device->index, exam->hook)) {
		tell(exam, FINDING_OK, device->label, "%s has this instance's %s program",
		     hook_name(exam->hook), kind);
		return;
	}
	if (fd >= 0)
		bpf_obj_get_info_by_fd(fd, &info, &size);
	tell(exam, exam->hook == HOOK_XDP ? FINDING_WARNING : FINDING_OK, device->label,
	     "%s has another %s program, \"%s\" (id %u); %s", hook_name(exam->hook), kind,
	     info.name, id,
	     exam->hook == HOOK_XDP ? "it stays, and TC does the work"
				    : "it stays, and shunt attaches before it");
}

static void tell_filter(void *context, const struct filter *filter)
{
	struct examination *exam = context;

	if (filter->ours)
		tell(exam, FINDING_OK, exam->device->label, "%s has this instance's clsact filter",
		     hook_name(exam->hook));
	else
		tell(exam, FINDING_OK, exam->device->label,
		     "%s has another tc filter at priority %u, %s%s%s; it stays",
		     hook_name(exam->hook), filter->priority, filter->kind,
		     *filter->name ? " " : "", filter->name);
}

static void examine_device(struct examination *exam, const struct device *device)
{
	struct attacher *attacher = &exam->attacher;

	exam->device = device;
	tell(exam, FINDING_OK, device->label, "%s", xdp_support(exam));
	exam->hook = HOOK_XDP;
	if (device->xdp_program_id)
		tell_program(exam, device->xdp_program_id, xdp_mode_name(device->xdp));
	for (exam->hook = HOOK_INGRESS; exam->hook <= HOOK_EGRESS; exam->hook++) {
		uint32_t ids[MAX_TCX_PROGRAMS];
		uint32_t count = links_list_tcx(device->index, exam->hook, ids, MAX_TCX_PROGRAMS);

		for (uint32_t i = 0; i < count; i++)
			tell_program(exam, ids[i], "tcx");
		clsact_each(&attacher->netlink, &attacher->instance, device->index, exam->hook,
			    tell_filter, exam);
	}
}

enum finding doctor_examine(const struct instance *instance, doctor_report *report, void *context)
{
	struct examination exam = {.report = report, .context = context};
	AUTO_NETWORK struct network network = {};
	struct error error;

	examine_host(&exam);
	if (attacher_open(&exam.attacher, instance, &error) < 0 ||
	    netlink_open(&exam.generic, NETLINK_GENERIC, &error) < 0 ||
	    network_read(&network, &exam.attacher.netlink, &error) < 0) {
		tell(&exam, FINDING_PROBLEM, "kernel", "%s", error.text);
	} else {
		examine_bpffs(&exam);
		find_netdev_family(&exam);
	}
	for (size_t i = 0; i < network.device_count; i++)
		examine_device(&exam, &network.devices[i]);
	netlink_close(&exam.generic);
	attacher_close(&exam.attacher);
	return exam.worst;
}
