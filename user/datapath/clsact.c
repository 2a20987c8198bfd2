/* Filters on a clsact qdisc: how the TC programs attach where there is no TCX. */
#include "datapath/clsact.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <string.h>

#define NAME_START "shunt:"
/* Far from handle 1, which other tools take to be theirs to replace. */
#define FIRST_HANDLE 0x73680000U
#define ADD_ATTEMPTS 256

struct listing {
	const struct instance *instance;
	void (*visit)(void *context, const struct filter *filter);
	void *context;
};

static struct nlmsghdr *begin_filter(struct netlink_request *request, uint16_t type, uint16_t flags,
				     uint32_t device, enum hook hook, const struct filter *filter)
{
	struct tcmsg info = {
		.tcm_ifindex = device,
		.tcm_parent = TC_H_MAKE(TC_H_CLSACT,
					hook == HOOK_INGRESS ? TC_H_MIN_INGRESS : TC_H_MIN_EGRESS),
	};
	struct nlmsghdr *message;

	if (filter) {
		info.tcm_handle = filter->handle;
		info.tcm_info = TC_H_MAKE((uint32_t)filter->priority << 16, htons(ETH_P_ALL));
	}
	message = netlink_begin(request, type, flags, &info, sizeof(info));
	if (filter)
		mnl_attr_put_strz(message, TCA_KIND, "bpf");
	return message;
}

static void read_filter(void *context, const struct nlmsghdr *message)
{
	const struct tcmsg *info = mnl_nlmsg_get_payload(message);
	const struct nlattr *options = netlink_find(message, sizeof(*info), TCA_OPTIONS);
	const struct listing *listing = context;
	struct filter filter = {
		.priority = TC_H_MAJ(info->tcm_info) >> 16,
		.handle = info->tcm_handle,
		.kind = netlink_text(netlink_find(message, sizeof(*info), TCA_KIND)),
		.name = "",
	};

	if (!filter.handle) /* the heading of a priority */
		return;
	if (!strcmp(filter.kind, "bpf"))
		filter.name = netlink_text(netlink_find_nested(options, TCA_BPF_NAME));
	filter.ours = !strncmp(filter.name, NAME_START, strlen(NAME_START)) &&
		      !strcmp(filter.name + strlen(NAME_START), listing->instance->name);
	listing->visit(listing->context, &filter);
}

void clsact_each(struct netlink *netlink, const struct instance *instance, uint32_t device,
		 enum hook hook, void (*visit)(void *context, const struct filter *filter),
		 void *context)
{
	struct listing listing = {.instance = instance, .visit = visit, .context = context};
	struct netlink_request request;

	netlink_ask(netlink, begin_filter(&request, RTM_GETTFILTER, NLM_F_DUMP, device, hook, NULL),
		    read_filter, &listing);
}

static void keep_ours(void *found, const struct filter *filter)
{
	if (filter->ours)
		*(struct filter *)found = (struct filter){
			.priority = filter->priority, .handle = filter->handle, .ours = true};
}

static struct filter find_ours(struct netlink *netlink, const struct instance *instance,
			       uint32_t device, enum hook hook)
{
	struct filter found = {};

	clsact_each(netlink, instance, device, hook, keep_ours, &found);
	return found;
}

bool clsact_attached(struct netlink *netlink, const struct instance *instance, uint32_t device,
		     enum hook hook)
{
	return find_ours(netlink, instance, device, hook).ours;
}

/* With neither NLM_F_EXCL nor NLM_F_REPLACE, the kernel leaves a clsact qdisc as it is and refuses
 * if the place has the other kind. That one would run an egress filter on incoming packets. */
static int ensure_qdisc(struct netlink *netlink, uint32_t device)
{
	const struct tcmsg info = {.tcm_ifindex = device,
				   .tcm_parent = TC_H_CLSACT,
				   .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0)};
	struct netlink_request request;
	struct nlmsghdr *message =
		netlink_begin(&request, RTM_NEWQDISC, NLM_F_CREATE, &info, sizeof(info));
	int result;

	mnl_attr_put_strz(message, TCA_KIND, "clsact");
	result = netlink_ask(netlink, message, NULL, NULL);
	if (result == -EINVAL)
		return error_set(
			&netlink->refusal, -EBUSY,
			"it has an ingress qdisc, which has no egress hook; move its filters to a clsact qdisc");
	return result;
}

static int put_filter(struct netlink *netlink, const struct instance *instance, uint32_t device,
		      enum hook hook, const struct filter *filter, int program)
{
	uint16_t flags = filter->ours ? NLM_F_REPLACE : NLM_F_CREATE | NLM_F_EXCL;
	struct netlink_request request;
	struct nlmsghdr *message =
		begin_filter(&request, RTM_NEWTFILTER, flags, device, hook, filter);
	struct nlattr *options = mnl_attr_nest_start(message, TCA_OPTIONS);
	char name[sizeof(NAME_START) + INSTANCE_NAME_SIZE];

	snprintf(name, sizeof(name), NAME_START "%s", instance->name);
	mnl_attr_put_u32(message, TCA_BPF_FD, program);
	mnl_attr_put_strz(message, TCA_BPF_NAME, name);
	mnl_attr_put_u32(message, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	mnl_attr_nest_end(message, options);
	return netlink_ask(netlink, message, NULL, NULL);
}

int clsact_attach(struct netlink *netlink, const struct instance *instance, uint32_t device,
		  enum hook hook, int program)
{
	struct filter filter = find_ours(netlink, instance, device, hook);
	int result = ensure_qdisc(netlink, device);

	if (result < 0)
		return result;
	if (!filter.ours)
		filter = (struct filter){.priority = 1, .handle = FIRST_HANDLE};
	/* BPF filters can share a priority, where the newest runs first. Other kinds cannot. */
	for (int attempt = 0; attempt < ADD_ATTEMPTS; attempt++) {
		result = put_filter(netlink, instance, device, hook, &filter, program);
		if (filter.ours || (result != -EEXIST && result != -EINVAL))
			break;
		filter.handle += result == -EEXIST;
		filter.priority += result == -EINVAL;
	}
	return result < 0 ? result : filter.priority;
}

bool clsact_detach(struct netlink *netlink, const struct instance *instance, uint32_t device,
		   enum hook hook)
{
	struct filter filter = find_ours(netlink, instance, device, hook);
	struct netlink_request request;

	return filter.ours &&
	       !netlink_ask(netlink,
			    begin_filter(&request, RTM_DELTFILTER, 0, device, hook, &filter), NULL,
			    NULL);
}
