/* Requests to the kernel over netlink, with its own words for a refusal. */
#pragma once

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>

#include "base/cleanup.h"
#include "base/error.h"

struct netlink {
	struct mnl_socket *socket;
	uint32_t sequence;
	struct error refusal; /* why the last request failed */
};

struct netlink_request {
	alignas(struct nlmsghdr) char bytes[512];
};

typedef void netlink_visit(void *context, const struct nlmsghdr *message);

int netlink_open(struct netlink *netlink, int bus, struct error *error);
void netlink_close(struct netlink *netlink);
#define AUTO_NETLINK CLEANUP(netlink_close)

/* Starts a message with the header of its family, to which attributes can be added. */
struct nlmsghdr *netlink_begin(struct netlink_request *request, uint16_t type, uint16_t flags,
			       const void *header, size_t header_size);
/* Sends a message and visits each answer. -EAGAIN if a dump raced with a change. */
int netlink_ask(struct netlink *netlink, struct nlmsghdr *message, netlink_visit *visit,
		void *context);
/* Visits the notices that are waiting, up to a bound. -ENOBUFS if some were lost. */
int netlink_drain(struct netlink *netlink, netlink_visit *visit, void *context);

/* These return NULL if there is no such attribute, or no `nest`. */
const struct nlattr *netlink_find(const struct nlmsghdr *message, size_t header_size,
				  uint16_t type);
const struct nlattr *netlink_find_nested(const struct nlattr *nest, uint16_t type);
/* These give 0 and "" for NULL. */
uint32_t netlink_u32(const struct nlattr *attribute);
const char *netlink_text(const struct nlattr *attribute);
