/* A flow: what the kernel remembers of one connection, or one pair of UDP sockets. */
#pragma once

#include "readers/reader.h"

enum role {
	CALLER,
	SERVER,
};

struct tuple {
	union ip ip[2]; /* by enum role */
	__be16 port[2];
	__u8 transport;
	bool is_query; /* each DNS query over UDP is a flow of its own */
	__be16 query_id;
};

INLINE union ip ip_from_ipv4(__be32 address)
{
	/* ::ffff:0:0/96, built in registers: reader.h asserts the byte order. */
	return (union ip){.halves = {0, (__u64)address << 32 | 0xffff0000U}};
}

INLINE bool ip_is_ipv4(const union ip *ip)
{
	return !ip->halves[0] && (__u32)ip->halves[1] == 0xffff0000U;
}

INLINE bool ip_same(const union ip *a, const union ip *b)
{
	return !((a->halves[0] ^ b->halves[0]) | (a->halves[1] ^ b->halves[1]));
}

enum phase {
	PHASE_CLOSED,
	PHASE_HANDSHAKE,
	PHASE_OPEN,
	/* A tombstone: shunt has ended the connection. It swallows what both ends still send,
	 * and tells them again. */
	PHASE_CUT,
	PHASE_DATAGRAMS,
	PHASE_QUERY,
	PHASE_OWN,
};

/* A place in a limited pool. The flow that has the bit gives it back, under its lock. */
enum slot {
	SLOT_CONNECTION = 1 << 0,
	SLOT_CLIENT = 1 << 1, /* one of its source's connections */
	SLOT_INFLIGHT = 1 << 2,
	SLOT_PROBE = 1 << 3,
};

#define CONNECTION_SLOTS (SLOT_CONNECTION | SLOT_CLIENT)
#define CALL_SLOTS (SLOT_INFLIGHT | SLOT_PROBE)

enum flow_flag {
	/* Of the connection. */
	FLOW_PINNED = 1 << 0,	 /* no other flow may take its place */
	FLOW_REAL = 1 << 1,	 /* the caller is not a forged address */
	FLOW_SEATED = 1 << 2,	 /* the connection bulkheads have counted it */
	FLOW_RETRIED = 1 << 3,	 /* its SYN was sent again */
	FLOW_PROVEN = 1 << 4,	 /* it is known to speak what it is read as */
	FLOW_UNREAD = 1 << 5,	 /* a tunnel: nothing more is read */
	FLOW_PIPELINED = 1 << 6, /* it has asked before an answer had ended */
	FLOW_REUSED = 1 << 7,	 /* the present request is not known to be its first */
	FLOW_WAITING = 1 << 8,	 /* a refused request waits for the answers before it */
	FLOW_OVERDRAWN = 1 << 9, /* its last request was over a limit, and could not be refused */
	FLOW_PROMPTED = 1 << 10, /* the daemon is sending a prompt */
	FLOW_PINGED = 1 << 11,	 /* the caller's HTTP/2 ping is unanswered */
	FLOW_STRAYED = 1 << 12,	 /* bytes went by unread, and no quiet moment has come since */

	/* Of the present call. */
	FLOW_OPENING = 1 << 16, /* the handshake's call: it has no request and no outcome yet */
	FLOW_PREPAID = 1 << 17, /* it has paid `rate` */
	FLOW_TALLIED = 1 << 18, /* it is counted as admitted, though it is still opening */
	FLOW_SHADOW = 1 << 19,	/* `mode: observe` would have refused it */
	FLOW_EXEMPT = 1 << 20,
	FLOW_SLOW = 1 << 21,
	FLOW_COUNTED = 1 << 22,	  /* it has its outcome, though it goes on */
	FLOW_ANSWERING = 1 << 23, /* EVENT_PROGRESS */
	FLOW_CONNECT = 1 << 24,	  /* EVENT_CONNECT */
	FLOW_HELLO = 1 << 25,	  /* EVENT_HELLO */
	FLOW_PATIENT = 1 << 26,	  /* EVENT_PATIENT; on TLS, see turn_in_doubt() */
};

#define CALL_FLAGS (~0U << 16)

/* What the caller of a cut flow is told. */
enum farewell {
	FAREWELL_SILENCE,
	FAREWELL_RESET,
	FAREWELL_ANSWER,
};

#define REASON_TIMEOUT (REASON_NONE + 1) /* in flow.reason: not a refusal */

/* What one end has sent. */
struct side {
	struct reader reader;
	__u32 next;    /* the sequence number after the furthest one seen */
	__u32 ack;     /* its furthest acknowledgement */
	__u32 heard_s; /* 0 if never */
	__u16 window;
	bool finished;
};

/* How to send a packet out of the device that the caller's packets cross. */
struct link {
	__u32 ifindex;
	__u8 header[22];
	__u8 header_len;
	__u8 sender; /* enum role: whose packets leave by it */
};

struct flow {
	struct tuple tuple;
	__u32 lock;
	__u32 flags;
	__u32 endpoint_serial;
	__u16 endpoint_id;
	__u16 circuit_id;
	__u64 started_ns; /* the present wait: for the handshake, a request or an answer */

	struct side side[2];

	__u32 pending; /* requests or datagrams that wait for an answer */
	__u32 marks;   /* bit i: EVENT_MARKED for the ith of those */
	__u32 token;   /* of the last request: where it starts, or the hash of its DNS question */
	__u16 generation;
	__u8 phase;
	__u8 slots;
	__u8 protocol; /* PROTOCOL_AUTO is read as HTTP */
	__u8 prompts;  /* sent and not yet answered */
	__u16 client;  /* with SLOT_CLIENT */
	__u32 circuit_serial;
	__u32 first_seq; /* the caller's SYN */
	__u16 tickets;	 /* see turns.h */
	__u16 unheard;	 /* 1 + the result of an answer that a half-closed caller has yet to take */

	/* With PHASE_CUT. */
	__u8 farewell;
	__u8 reason;
	__u16 retry_s;

	struct link link;
};

_Static_assert(sizeof(struct flow) == 192, "three cache lines");

#define REMEMBERED_QUESTIONS 8

/* What the kernel has learned of an endpoint. Races between CPUs cost at most a lesson. */
struct lessons {
	__u32 serial;	  /* the endpoint's */
	__u16 tickets[2]; /* see turns.h */
	/* DNS questions that have failed in this generation of the breaker. */
	__u16 questions[REMEMBERED_QUESTIONS];
	__u16 generation;
	__u16 next_question;
	__u32 pad;
};

#define RANK_PINNED (~0U)

/* The flows that a tuple may live in. A new flow replaces the one of lowest rank. */
struct flow_set {
	__u32 tags[FLOW_WAYS];
	__u32 ranks[FLOW_WAYS];
};

INLINE bool seq_before(__u32 a, __u32 b)
{
	return (__s32)(a - b) < 0;
}

/* Whether two numbers can belong to one stream at one time. */
INLINE bool seq_near(__u32 a, __u32 b)
{
	return a - b + (1U << 27) < 1U << 28;
}
