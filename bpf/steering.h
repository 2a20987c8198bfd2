/* The layout of the maps that steer connections to the relay. abi.h's rules hold here too. */
#pragma once

#include "abi.h"

/* ---- shunt_steering: mappable ARRAY of one ---- */

struct steering_circuit {
	__u32 serial;	     /* daemon: the circuit's, while it wants the relay */
	__u32 direct_serial; /* daemon: that of the last circuit that did */
	union ip homes[2];   /* daemon: this host's IPv4 and IPv6 address on the way to it, or 0 */
	__u64 direct;	     /* kernel: connections that it wanted steered, and that were not */
};

struct steering {
	__u32 port; /* daemon: the relay's, as on the wire; 0 if none runs */
	__u32 pad;
	__u64 unanswered_ns; /* kernel: when a steered SYN last turned out to have had no answer */
	struct steering_circuit circuits[MAX_CIRCUITS];
};

/* How long connections go direct after that. */
#define STEERING_PAUSE_NS (10 * SECOND_NS)

/* ---- shunt_steered: mappable ARRAY of STEERED_SLOTS. shunt_steer_sets: ARRAY. Kernel. ---- */

/* The relay sees the connection in slot i come from the server's address and port
 * STEERED_FIRST_PORT + i. These ports end where Linux's ephemeral ones begin. */
#define STEERED_FIRST_PORT 17408
#define STEERED_SLOTS (32768 - STEERED_FIRST_PORT)
#define STEERED_WAYS 16

/* The relay's keep-alives come sooner than this, so a slot that is silent for so long is free. */
#define STEERED_IDLE_S 300

enum steered_state {
	STEERED_DIRECT, /* judged like any other connection */
	STEERED_COMING, /* its SYN has come in by one device, and has yet to leave by another */
	STEERED_AHEAD,	/* it is steered as it leaves, under the addresses that NAT gives it */
	STEERED_DIALLING,
	STEERED_ANSWERED,
	STEERED_CLOSING, /* the relay has closed, or either end has reset */
};

struct steered {
	union ip caller;
	union ip server;
	union ip home;	 /* the relay's end */
	union ip origin; /* the caller before NAT, if an attached device saw that */
	__u64 started_ns;
	__u32 first_seq;
	__u32 circuit_serial;
	__be16 caller_port;
	__be16 server_port;
	__be16 relay_port;
	__u16 endpoint_id;
	__u16 circuit_id;
	__u8 state;
	bool local; /* the caller is a socket of this host */
	__u32 endpoint_serial;
	bool caller_done;
	__u8 pad[7];
};

struct steer_set {
	__u32 tags[STEERED_WAYS];
	__u32 until_s[STEERED_WAYS]; /* in clock_seconds(); past it, the slot may be taken */
};

/* ---- shunt_relay: mappable ARRAY of one. The only memory that the relay can write. ---- */

/* X(constant, name in status and metrics) */
#define RELAY_COUNTS(X) \
	X(REQUESTS, "requests") \
	X(CACHED, "cached") \
	X(COALESCED, "coalesced") \
	X(REPLAYED, "replayed") \
	X(STALE, "stale") \
	X(FALLBACK, "fallback") \
	X(RETRIED, "retried") \
	X(OVER_BUDGET, "over_budget") \
	X(QUEUED, "queued") \
	X(QUEUE_EXPIRED, "queue_expired") \
	X(REJECTED, "rejected")

#define AS_RELAY_COUNT(constant, name) RELAY_##constant,
enum relay_count {
	RELAY_COUNTS(AS_RELAY_COUNT) RELAY_COUNT_KINDS,
};

struct relay_counts {
	__u64 serial; /* the circuit's; the counts are 0 for any other */
	__u64 of[RELAY_COUNT_KINDS];
};

/* The hop limit of any relay's connections. With it, two instances that share an upstream do not
 * hand each other's calls back and forth. Whoever copies it is judged all the same. */
#define RELAY_HOPS 67

#define RELAY_SOCKETS 16384

/* One of the relay's own connections, at its SO_COOKIE % RELAY_SOCKETS. */
struct relay_socket {
	__u64 cookie; /* relay, before it connects and before each request */
	/* Kernel. Unlike an answer's headers, which any server can write, this proves that the
	 * request was not sent. The relay zeroes retry_s along with writing the cookie. */
	__u32 reason;
	__u32 retry_s; /* 0: it has not been refused */
};

struct relay {
	__u64 lease_until_ns; /* past it, new connections go direct */
	__u64 beat_ns;	      /* it goes on while a relay that is full lets its lease lapse */
	struct relay_counts counts[MAX_CIRCUITS];
	struct relay_socket sockets[RELAY_SOCKETS];
};
