/* The layout of the maps: all that the BPF programs and the daemon share.
 *
 * Every field says who writes it. Times are CLOCK_MONOTONIC nanoseconds. Any change of layout
 * or meaning, here or in flow.h, raises ABI_VERSION, so that older pins are replaced. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "portable.h"
#include "reasons.h"

#define ABI_VERSION 2

#define MAX_CIRCUITS 2048
#define MAX_ENDPOINTS 16384
#define MAX_CALLER_PREFIXES 65536
#define MAX_EXEMPT_PATHS 8
#define MAX_PATH_LEN 100
#define CIRCUIT_NAME_SIZE 64

/* SO_PRIORITY of the daemon's health checks and its connections to the fleet's server, which no
 * circuit may judge: a trip would block its own reset. Setting it takes CAP_NET_ADMIN or
 * CAP_NET_RAW, and it never crosses a wire or a veth. The low bits leave the packets in a qdisc's
 * default band. */
#define OWN_PRIORITY 0x73680000

/* An IPv6 address, or an IPv4 one mapped into ::ffff:0:0/96. Network byte order. */
union ip {
	__u8 bytes[16];
	__be32 words[4];
	__u64 halves[2];
};

/* An address, port and transport. Unused bytes are zero. */
struct place {
	union ip ip;
	__be16 port;
	__u8 transport; /* IPPROTO_TCP or IPPROTO_UDP */
	__u8 zero[5];
};

/* ---- What concerns the whole agent ---- */

#define INDEX_SLOTS 65536
#define INDEX_PROBES 16

/* Callers' ports are spread over the table of ports, so it must be small to stay in the cache. A
 * group's ports differ only in bits 8 to 11: no caller's shares one with a well-known port. */
#define PORT_GROUPS 4096

INLINE __u32 port_group(__be16 port)
{
	return port >> 4;
}

enum port_use {
	PORT_TCP = 1, /* some endpoint or prefix has a port of this group */
	PORT_UDP = 2,
	PORT_TCP_PREFIX = 4, /* a prefix has it; set along with the bit above */
	PORT_UDP_PREFIX = 8,
	PORT_RELAY = 16, /* it is in control.relay_ports; set along with PORT_TCP */
};

/* A token bucket's settings; see bucket.h. All zero is no limit. */
struct limit {
	__u64 token_ns;	      /* time to earn one token: the whole nanoseconds */
	__u64 burst_ns;	      /* time to fill the bucket from empty */
	__u32 token_fraction; /* and the rest of token_ns, in 2^-32 ns */
	__u32 fine_clock;     /* the burst is too small for a clock that moves in ticks */
};

struct control {
	/* Daemon, once. */
	__u32 abi_version;
	__u32 flow_sets; /* sets for upstreams; as many again follow them for services */
	__u64 seed[2];	 /* random, and the second is odd: keys every hash */
	__u64 tick_ns;	 /* one jiffy. Tests set 0, which stops both clocks at clock_offset_ns */
	/* shunt_clock: jiffies * tick_ns + this is CLOCK_MONOTONIC, at most a tick behind. */
	__u64 clock_offset_ns;
	/* Daemon, on every tick. Past it, whatever needs a live daemon lets calls through. */
	__u64 lease_until_ns;
	/* Daemon. If not 0, an outgoing SYN that matches nothing gets an endpoint modelled on
	 * the catch-all endpoint with this id - 1, while shunt_spares lasts. */
	__u32 discovery;
	__u32 last_serial;     /* daemon: the newest serial of a circuit, endpoint or caller list */
	__be16 relay_ports[4]; /* daemon: the last few that a relay has had, newest first */

	struct limit reply_limit; /* daemon: replies to hosts that may not have asked */
	__u64 reply_bucket;	  /* kernel */
	__u64 zero;		  /* always, but the verifier does not know it */
	__u8 pad1[24];

	__u8 ports[PORT_GROUPS]; /* daemon: enum port_use, by port_group() */
	__u8 headerless[65536];	 /* daemon: by ifindex % 65536, the device has no Ethernet header */
	__u32 index[INDEX_SLOTS + INDEX_PROBES]; /* both, by compare-and-swap: see index.h */
};

/* ---- Circuits ---- */

enum protocol {
	PROTOCOL_AUTO,
	/* These have an error with which to refuse a request. */
	PROTOCOL_HTTP,
	PROTOCOL_REDIS,
	PROTOCOL_DNS,
	/* These have requests, and sessions that only `cut` ends. */
	PROTOCOL_POSTGRES,
	PROTOCOL_MYSQL,
	/* These show only who speaks when. */
	PROTOCOL_TLS,
	PROTOCOL_OPAQUE,
};

INLINE bool protocol_has_requests(enum protocol protocol)
{
	return protocol >= PROTOCOL_HTTP && protocol <= PROTOCOL_MYSQL;
}

INLINE bool protocol_is_sql(enum protocol protocol)
{
	return protocol == PROTOCOL_POSTGRES || protocol == PROTOCOL_MYSQL;
}

INLINE bool protocol_takes_turns(enum protocol protocol)
{
	return protocol >= PROTOCOL_TLS;
}

enum cut {
	CUT_AUTO, /* idle where it sees turns, else off */
	CUT_OFF,
	CUT_IDLE,
	CUT_ALL, /* when the breaker opens, the daemon sweeps its flows */
};

/* What a bucket counts. The order is that of the reasons. */
enum meter {
	METER_CALLS,
	METER_CONNECTS,
	METER_PACKETS,
	METER_BYTES,
	METER_COUNT,
};

#define RULE_METER(meter) (1 << (meter))
#define RULE_CLIENT_METER(meter) (1 << (METER_COUNT + (meter)))

/* The low bits are the RULE_METER and RULE_CLIENT_METER of each limit that is set. */
enum rule_flag {
	RULES_METERS = RULE_CLIENT_METER(0) - 1,
	RULES_CLIENT_METERS = RULES_METERS << METER_COUNT,
	RULE_SERVICE = 1 << 8,
	RULE_OBSERVE = 1 << 9,
	RULE_DROP = 1 << 10,	     /* refuse: drop */
	RULE_BREAKER = 1 << 11,	     /* breaker: on */
	RULE_ONLY_CALLERS = 1 << 12, /* `callers` is set */
	RULE_TURNS = 1 << 13,	     /* turns are calls on TLS and opaque connections */
	/* Each of these says that a field of the rules is in use. */
	RULE_CALLER_LIST = 1 << 14,
	RULE_MAX_CONNECTIONS = 1 << 15,
	RULE_CLIENT_MAX_CONNECTIONS = 1 << 16,
	RULE_MAX_INFLIGHT = 1 << 17,
	RULE_TARGET_LATENCY = 1 << 18,
	RULE_RAMP = 1 << 19,
	RULE_EXEMPT_PATHS = 1 << 20,

	RULES_PER_CLIENT = RULES_CLIENT_METERS | RULE_CLIENT_MAX_CONNECTIONS,
	RULES_VOLUME = RULE_METER(METER_PACKETS) | RULE_METER(METER_BYTES) |
		       RULE_CLIENT_METER(METER_PACKETS) | RULE_CLIENT_METER(METER_BYTES),
	RULES_INFLIGHT = RULE_MAX_INFLIGHT | RULE_TARGET_LATENCY,
};

/* A circuit's settings as the kernel needs them; 0 is off. The daemon stores whole words. */
struct rules {
	__u32 serial; /* not 0, and never used for another circuit; 0 is a free id */
	__u32 flags;  /* enum rule_flag */
	__u8 protocol;
	__u8 cut;	   /* enum cut */
	__u32 caller_list; /* its entries in shunt_callers */
	__u32 hold_after;  /* `failures`; 0 while `max-open` lets no more endpoints open */
	__u32 max_connections;
	__u32 max_inflight;
	__u32 client_max_connections;
	__u32 shed_above;	    /* `target-latency`: calls in flight that the server bears */
	__u32 shed_preferred_above; /* the same for `prefer` callers; not less */
	struct limit limits[METER_COUNT];
	struct limit client_limits[METER_COUNT];
	__u64 connect_timeout_ns;
	__u64 timeout_ns;
	__u64 slow_after_ns;
	__u64 target_latency_ns;
	__u64 ramp_ns;
	__u64 window_ns;
	__u64 fail_on[8];		      /* bit (status - 100) */
	__u64 exempt_paths[MAX_EXEMPT_PATHS]; /* path_hash() of each, from the first on */
	__u32 probes;
	__u8 pad[36];
};

INLINE bool status_is_failure(const struct rules *rules, __u32 status)
{
	__u32 bit = status - 100;

	return bit < 8 * sizeof(rules->fail_on) &&
	       rules->fail_on[INDEX(bit / 64, 8)] >> bit % 64 & 1;
}

/* Kernel. The daemon zeroes it before it gives the id to a circuit. */
struct usage {
	__u64 buckets[METER_COUNT];
	__u8 pad[32];
	__s64 connections;
	__s64 inflight; /* counted only with RULES_INFLIGHT */
	/* With target_latency_ns, running totals over calls that were answered or ran out of
	 * time, and over those whose caller left when they were already over the target. */
	__u64 timed_calls;
	__u64 timed_ns;
	__u64 timed_over_target;
	__u64 inflight_sum; /* `inflight` as each admitted call left it, itself included */
	__u64 inflight_samples;
	__u64 untracked; /* connections that passed unwatched, as the flow table was full */
};

struct circuit {
	struct rules rules;
	struct usage usage;
};

/* ---- Endpoints ---- */

enum breaker_state {
	STATE_CLOSED,
	STATE_OPEN,
	STATE_HALF_OPEN,
	STATE_FORCED_OPEN,
	STATE_FORCED_CLOSED,
};

enum endpoint_flag {
	/* Stands for a prefix's addresses that have no endpoint yet, or found none free. It is
	 * not in the index and never trips. New endpoints copy its circuit and gate. */
	ENDPOINT_CATCH_ALL = 1 << 0,
	ENDPOINT_NEEDS_ANSWER = 1 << 1, /* requests opened it: a handshake passes no probe */
	ENDPOINT_NAMED = 1 << 2,	/* the daemon made it; the kernel never copies this flag */
	ENDPOINT_CHECKED = 1 << 3, /* while the daemon lives, only its health check ends `open` */
};

/* A call adds to SUCCEEDED or FAILED when it ends. If it outlasts `slow-after`, it adds to SLOW
 * at that moment and to SLOW_SUCCEEDED or SLOW_FAILED when it ends. */
enum outcome {
	OUTCOME_SUCCEEDED,
	OUTCOME_FAILED,
	OUTCOME_SLOW,
	OUTCOME_SLOW_SUCCEEDED,
	OUTCOME_SLOW_FAILED,
	OUTCOME_COUNT,
};

struct endpoint {
	/* Daemon; or the kernel, once, when it takes the id from shunt_spares. */
	struct place place; /* transport 0: free or spare */
	__u64 gate;	    /* the breaker's state: see gate.h */
	__u32 serial;	    /* daemon alone: not 0, and never used for another endpoint */
	__u16 circuit;
	__u16 flags; /* enum endpoint_flag */

	/* Kernel, seldom. */
	__u64 hold;	 /* a gate: calls of its generation are refused until its deadline */
	__u32 called_s;	 /* when a packet last matched, in 2^30 ns, plus 1; 0 if none has */
	__u32 stalled_s; /* the same for a request found unanswered with no deadline set */
	__u8 protocol;	 /* what the server was last heard to speak; PROTOCOL_AUTO if unheard */
	bool steered;	 /* some connection to it has been steered to the relay */
	__u8 pad0[6];

	/* Kernel, on calls. The first three are tallies (gate.h). */
	__u64 streak;		       /* failures in a row */
	__u64 probes_taken;	       /* places in use or spent while half-open */
	__u64 probes_passed;	       /* successes while half-open */
	__u64 deciding[OUTCOME_COUNT]; /* calls admitted under the generation then in force */
	__u64 late[OUTCOME_COUNT]; /* all other calls: shown, but they decide nothing. The daemon
				      adds reports */
	__u64 timed_out;	   /* by `timeout` or `connect-timeout`; also in FAILED */
	__u64 failed_at_ns;
	__u32 last_failure; /* see reasons.h */
	/* The kernel sets it when it sends a failure or slow call to shunt_events, and sends no
	 * more of those until the daemon clears it. Holds and probes are always sent. */
	__u32 woken;
};

/* ---- shunt_tables: the programs' one global variable, which the daemon maps ---- */

struct shared_tables {
	struct control control;
	struct circuit circuits[MAX_CIRCUITS];
	struct endpoint endpoints[MAX_ENDPOINTS];
};

/* ---- shunt_counts: mappable ARRAY, by CPU. Kernel; the daemon zeroes an id's counts before it
 * uses the id. A per-CPU map would cost a load more, and the daemon a system call. ---- */

enum fate_of_call {
	CALLS_ADMITTED,
	CALLS_REFUSED_OPEN,
	CALLS_REFUSED_RAMP,
	CALLS_FATES,
};

/* REASON_OPEN and REASON_RAMP stay 0 here: they are the endpoint's. */
#define REASON_SLOTS 16
struct refusals {
	__u64 by_reason[REASON_SLOTS];
};

_Static_assert(REASON_COUNT <= REASON_SLOTS, "each reason has a count");

struct cpu_counts {
	__u64 calls[CALLS_FATES][MAX_ENDPOINTS]; /* so that calls of one fate share cache lines */
	struct refusals refusals[MAX_CIRCUITS];
	__u64 advances[MAX_CIRCUITS]; /* see advance.h */
};

/* ---- shunt_latency: ARRAY of MAX_ENDPOINTS. Kernel. ---- */

#define LATENCY_BINS 80

/* Time from a request's last byte to its answer's first. The bins wrap. */
struct latency {
	__u64 sum_ns;
	__u32 bins[LATENCY_BINS];
};

/* Where a bin starts: steps of 8 us up to 33 us, then four bins to each doubling. The last bin
 * starts at 15 s and has no end. */
INLINE __u64 latency_bin_start_ns(__u32 bin)
{
	return bin < 4 ? (__u64)bin << 13 : (__u64)(4 + bin % 4) << (bin / 4 + 12);
}

/* ---- shunt_events: RINGBUF of __u32, the id of an endpoint that is new or needs a look.
 *      shunt_spares: QUEUE of __u32, ids that the daemon has zeroed and given a serial. ---- */

/* ---- shunt_prefixes: LPM_TRIE to __u32, the id of a catch-all endpoint. Daemon. ---- */

struct prefix_key {
	__u32 bits; /* 32 + the length of the prefix in IPv6 terms */
	__be16 port;
	__u16 transport;
	union ip ip;
};

/* ---- shunt_callers: LPM_TRIE to __u32 of enum caller_class. Daemon. ---- */

/* An entry has the classes of every prefix of its list that contains it. */
enum caller_class {
	CALLER_LISTED = 1 << 0, /* `callers` */
	CALLER_EXEMPT = 1 << 1,
	CALLER_PROXY = 1 << 2,
	CALLER_PREFERRED = 1 << 3,
};

struct caller_key {
	__u32 bits; /* as above */
	__u32 list;
	union ip ip;
};

/* ---- shunt_clients: ARRAY of CLIENT_SETS. Kernel. ---- */

#define CLIENT_SETS 16384
#define CLIENT_WAYS 4
#define CLIENT_IPV4 0xffff0000U

struct client {
	__u64 buckets[METER_COUNT];
	__be32 source[2]; /* a /64; or CLIENT_IPV4 and the address */
	__u32 circuit_serial;
	__u32 refused;
};

struct client_set {
	__u32 tags[CLIENT_WAYS];
	__s32 connections[CLIENT_WAYS];
	__u64 full_at_ns[CLIENT_WAYS]; /* when forgetting the client would cost nothing */
	struct client clients[CLIENT_WAYS];
};

/* ---- shunt_flow_sets: ARRAY of 2 * flow_sets. shunt_flows: ARRAY of FLOW_WAYS times as many.
 *      Kernel; their layout is in flow.h. The loader sets the sizes.
 *      shunt_due: mappable ARRAY of struct due, as many as shunt_flow_sets. Kernel; the daemon
 *      brings times forward for `cut: all`. ---- */

#define FLOW_WAYS 16
#define DEFAULT_FLOWS 32768 /* for upstreams, and as many for services */

/* When each flow next needs shunt_sweep; 0 for never. Flow i is way i % 16 of set i / 16. */
struct due {
	__u64 at_ns[FLOW_WAYS];
};

/* The daemon test-runs shunt_sweep with SWEEP_FRAME zero bytes and the flow's number in cb[0].
 * Unless the result is SWEEP_DONE, the output is a prompt. The daemon sends it out of the
 * device whose ifindex is in cb[0], and TC egress turns it into what the two ends must hear. */
#define SWEEP_FRAME 256
enum sweep_result {
	SWEEP_DONE,
	SWEEP_SEND_FRAME, /* through a packet socket */
	SWEEP_SEND_IP,	  /* after 14 bytes, an IP packet: loopback needs a raw IP socket */
};

/* ---- shunt_status: HASH of struct status_key. Daemon; only bpftool reads it. ---- */

struct status_key {
	char endpoint[64];
};

struct status {
	char circuit[CIRCUIT_NAME_SIZE];
	char state[16];
	__u64 admitted;
	__u64 succeeded;
	__u64 failed;
	__u64 refused; /* by this endpoint's breaker */
	__u64 limited; /* by the circuit's limits, over all its endpoints */
};
