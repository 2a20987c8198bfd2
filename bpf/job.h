/* One matched packet on its way through TC, and what is to become of it. */
#pragma once

#include "policy.h"

#define LOOPBACK_IFINDEX 1

enum action {
	ACTION_PASS,
	ACTION_DROP,
	ACTION_REPLY,	     /* it becomes job.to[its sender], after job.to[its receiver] if set */
	ACTION_UNREACHABLE,  /* it becomes an ICMP error */
	ACTION_REFUSE_QUERY, /* it becomes a DNS error */
};

/* A TCP segment that shunt sends in one end's name. No flags: none. */
struct segment {
	__u32 seq;
	__u32 ack;
	__u16 window;
	__u8 flags; /* with TCP_FIN it carries the answer */
};

struct job {
	struct packet packet; /* its tuple is turned, if need be, so that the roles are true */
	struct call call;
	struct segment to[2];
	__u32 endpoint_id;
	__u32 flow_id;
	__u32 question; /* of a DNS query over UDP */
	/* For the answer. */
	__u16 retry_s;
	__u8 reason;
	__u8 protocol;

	__u8 sender; /* enum role */
	bool egress;
	bool caller_is_real;
};

INLINE enum role sender_of(const struct job *job)
{
	return job->sender ? SERVER : CALLER;
}
