/* Requests to the kernel over netlink, with its own words for a refusal. */
#include "datapath/netlink.h"

#include <errno.h>
#include <string.h>

#define BUFFER_SIZE 32768 /* the most that the kernel puts in one part of a dump */
#define MAX_DRAINED 4096

int netlink_open(struct netlink *netlink, int bus, struct error *error)
{
	int on = 1;

	netlink->socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
	if (!netlink->socket || mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID) ||
	    mnl_socket_setsockopt(netlink->socket, NETLINK_EXT_ACK, &on, sizeof(on)) ||
	    mnl_socket_setsockopt(netlink->socket, NETLINK_CAP_ACK, &on, sizeof(on)))
		return error_set(error, -EIO, "cannot open a netlink socket: %m");
	return 0;
}

void netlink_close(struct netlink *netlink)
{
	if (netlink->socket)
		mnl_socket_close(netlink->socket);
	netlink->socket = NULL;
}

struct nlmsghdr *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
			       const void *header, size_t header_size)
{
	struct nlmsghdr *message;

	*request = (struct netlink_request){};
	message = mnl_nlmsg_put_header(request->bytes);
	message->nlmsg_type = type;
	message->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
	memcpy(mnl_nlmsg_put_extra_header(message, header_size), header, header_size);
	return message;
}

static int fail(struct netlink *netlink, int code)
{
	return error_set(&netlink->refusal, code, "%s", strerror(-code));
}

/* Both NLMSG_DONE and NLMSG_ERROR begin with the result. */
static int read_result(struct netlink *netlink, const struct nlmsghdr *message)
{
	int code = *(const int *)mnl_nlmsg_get_payload(message);
	size_t size = message->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(code);
	const struct nlattr *words = netlink_find(message, size, NLMSGERR_ATTR_MSG);

	if (code >= 0)
		return 0;
	if (!words)
		return fail(netlink, code);
	return error_set(&netlink->refusal, code, "%s", netlink_text(words));
}

int netlink_ask(struct netlink *netlink, struct nlmsghdr *message, netlink_visit *visit,
		void *context)
{
	alignas(struct nlmsghdr) char buffer[BUFFER_SIZE];
	bool raced = false;

	message->nlmsg_seq = ++netlink->sequence;
	if (mnl_socket_sendto(netlink->socket, message, message->nlmsg_len) < 0)
		return fail(netlink, -errno);
	for (;;) {
		int left = mnl_socket_recvfrom(netlink->socket, buffer, sizeof(buffer));
		const struct nlmsghdr *answer = (const struct nlmsghdr *)buffer;

		if (left < 0 && errno != EINTR)
			return fail(netlink, -errno);
		for (; mnl_nlmsg_ok(answer, left); answer = mnl_nlmsg_next(answer, &left)) {
			if (answer->nlmsg_seq != netlink->sequence)
				continue;
			raced |= answer->nlmsg_flags & NLM_F_DUMP_INTR;
			if (answer->nlmsg_type == NLMSG_DONE || answer->nlmsg_type == NLMSG_ERROR)
				return raced ? fail(netlink, -EAGAIN)
					     : read_result(netlink, answer);
			if (visit)
				visit(context, answer);
		}
	}
}

int netlink_drain(struct netlink *netlink, netlink_visit *visit, void *context)
{
	alignas(struct nlmsghdr) char buffer[BUFFER_SIZE];
	int result = 0;

	for (int i = 0; i < MAX_DRAINED; i++) {
		int left = recv(mnl_socket_get_fd(netlink->socket), buffer, sizeof(buffer),
				MSG_DONTWAIT);
		const struct nlmsghdr *notice = (const struct nlmsghdr *)buffer;

		if (left < 0 && errno != ENOBUFS)
			break;
		if (left < 0)
			result = -ENOBUFS;
		for (; mnl_nlmsg_ok(notice, left); notice = mnl_nlmsg_next(notice, &left))
			visit(context, notice);
	}
	return result;
}

const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size, uint16_t type)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, header_size)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type)
{
	const struct nlattr *attribute;

	if (!nest)
		return NULL;
	mnl_attr_for_each_nested(attribute, nest)
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

uint32_t netlink_u32(const struct nlattr *attribute)
{
	return attribute ? mnl_attr_get_u32(attribute) : 0;
}

const char *netlink_text(const struct nlattr *attribute)
{
	return attribute ? mnl_attr_get_str(attribute) : "";
}
