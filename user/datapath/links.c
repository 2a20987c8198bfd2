/* Pinned BPF links: how the programs sit on a device's TCX and XDP hooks. */
#include "datapath/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

/* From Linux 6.6, which is newer than the headers that the agent builds with. */
#define ATTACH_TCX_INGRESS 46
#define ATTACH_TCX_EGRESS 47
#define ATTACH_FIRST (1U << 3) /* BPF_F_BEFORE, with nothing to be before */

#define NAME_START "shunt_link_"

static const struct {
	const char *name;
	uint32_t attach_type;
} hooks[HOOK_COUNT] = {
	[HOOK_INGRESS] = {"ingress", ATTACH_TCX_INGRESS},
	[HOOK_EGRESS] = {"egress", ATTACH_TCX_EGRESS},
	[HOOK_XDP] = {"xdp", BPF_XDP},
};

struct link_name {
	char text[40];
};

static struct link_name name_of(uint32_t device, enum hook hook)
{
	struct link_name name;

	snprintf(name.text, sizeof(name.text), NAME_START "%u_%s", device, hooks[hook].name);
	return name;
}

bool link_parse_name(const char *name, uint32_t *device, enum hook *hook)
{
	if (strncmp(name, NAME_START, strlen(NAME_START)))
		return false;
	*device = strtoul(name + strlen(NAME_START), NULL, 10);
	for (*hook = 0; *hook < HOOK_COUNT; (*hook)++) {
		struct link_name expected = name_of(*device, *hook);

		if (!strcmp(name, expected.text))
			return true;
	}
	return false;
}

const char *hook_name(enum hook hook)
{
	return hooks[hook].name;
}

bool links_have_tcx(void)
{
	uint32_t count = 0;

	/* No device has index 0. A kernel without TCX does not get as far as saying so. */
	return bpf_prog_query(0, hooks[HOOK_INGRESS].attach_type, 0, NULL, NULL, &count) == -ENODEV;
}

uint32_t links_list_tcx(uint32_t device, enum hook hook, uint32_t *ids, uint32_t max)
{
	uint32_t count = max;

	return bpf_prog_query(device, hooks[hook].attach_type, 0, NULL, ids, &count) ? 0 : count;
}

static int open_pinned(const struct pins *pins, uint32_t device, enum hook hook)
{
	struct link_name name = name_of(device, hook);

	return pins_get(pins, name.text);
}

uint32_t link_program_id(int fd, uint32_t device)
{
	struct bpf_link_info info = {};
	uint32_t size = sizeof(info);

	/* A TCX link has its device in the same place as an XDP link. */
	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) || info.xdp.ifindex != device)
		return 0;
	return info.prog_id;
}

uint32_t link_pinned_program_id(const struct pins *pins, uint32_t device, enum hook hook)
{
	AUTO_CLOSE int fd = open_pinned(pins, device, hook);

	return link_program_id(fd, device);
}

int link_adopt(const struct pins *pins, uint32_t device, enum hook hook, int program)
{
	AUTO_CLOSE int fd = open_pinned(pins, device, hook);
	int result = fd < 0 ? fd : bpf_link_update(fd, program, NULL);

	return result < 0 ? result : take_fd(&fd);
}

int link_create(const struct pins *pins, uint32_t device, enum hook hook, int program,
		uint32_t xdp_flags)
{
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .flags = hook == HOOK_XDP ? xdp_flags : ATTACH_FIRST);
	struct link_name name = name_of(device, hook);
	int fd = -1;

	link_destroy(pins, device, hook, &fd);
	fd = bpf_link_create(program, device, hooks[hook].attach_type, &options);
	/* Without bpffs, which status warns of, the descriptor alone holds the link. */
	if (fd >= 0)
		pins_put(pins, name.text, fd);
	return fd;
}

void link_destroy_soon(const struct pins *pins, uint32_t device, enum hook hook, int *fd)
{
	struct link_name name = name_of(device, hook);

	/* In this order the pin is the last holder, and close() does not wait. */
	cleanup_close(fd);
	*fd = -1;
	pins_remove(pins, name.text);
}

void link_destroy(const struct pins *pins, uint32_t device, enum hook hook, int *fd)
{
	if (*fd < 0)
		*fd = open_pinned(pins, device, hook);
	if (*fd >= 0)
		bpf_link_detach(*fd);
	link_destroy_soon(pins, device, hook, fd);
}

static int set_xdp(struct netlink *netlink, uint32_t device, int program, int expected,
		   uint32_t xdp_flags)
{
	const struct ifinfomsg info = {.ifi_index = device};
	struct netlink_request request;
	struct nlmsghdr *message = netlink_begin(&request, RTM_SETLINK, 0, &info, sizeof(info));
	struct nlattr *xdp = mnl_attr_nest_start(message, IFLA_XDP);

	mnl_attr_put_u32(message, IFLA_XDP_FD, program);
	mnl_attr_put_u32(message, IFLA_XDP_FLAGS,
			 xdp_flags |
				 (expected < 0 ? XDP_FLAGS_UPDATE_IF_NOEXIST : XDP_FLAGS_REPLACE));
	if (expected >= 0)
		mnl_attr_put_u32(message, IFLA_XDP_EXPECTED_FD, expected);
	mnl_attr_nest_end(message, xdp);
	return netlink_ask(netlink, message, NULL, NULL);
}

/* The bpf() call gives only a number. The same request over netlink gets the driver's words. */
void link_explain_xdp(struct netlink *netlink, uint32_t device, int program, uint32_t xdp_flags,
		      int code)
{
	if (set_xdp(netlink, device, program, -1, xdp_flags) < 0)
		return;
	set_xdp(netlink, device, -1, program, xdp_flags);
	error_set(&netlink->refusal, code, "%s", strerror(-code));
}
