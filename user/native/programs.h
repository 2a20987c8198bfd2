/* The programs in bpf/, built for this machine: the real logic with no kernel, no privileges and
 * a clock that the caller sets. A process has one set of them, as their maps are globals. */
#pragma once

#include "abi.h"
#include "native/map.h"
#include "native/skb.h"

#define NATIVE_NONE (~0U)

/* The programs' memory. */
struct native_memory {
	struct shared_tables *tables;
	struct cpu_counts *counts;
	struct due *due;
	struct native_map *events;
	uint32_t flow_count;
};

/* See REPLAYING in portable.h. */
extern bool native_replaying;

struct native_memory native_open(uint32_t flow_sets);
void native_close(void);

/* A handle for a map that the daemon uses: below -1, so that it is no descriptor. Else -1. */
int native_map_handle(const char *name);
/* NULL if it is not such a handle. */
struct native_map *native_map_of(int handle);

/* What a run of a program did. */
struct native_run {
	int verdict;
	uint32_t endpoint_id; /* the only ones that it may have changed; or NATIVE_NONE */
	uint32_t flow_id;
};

struct native_run native_tc(struct native_skb *skb, bool egress);
int native_xdp(struct native_skb *xdp);
/* `skb` holds SWEEP_FRAME zeros. The verdict is an enum sweep_result. */
struct native_run native_sweep(struct native_skb *skb, uint32_t flow_id);
/* In place of sending a prompt: both ends show that they live, unless the flow is long idle. */
void native_answer_prompt(uint32_t flow_id);

/* Where the parser finds a TCP segment's or a datagram's parts, whatever its ports. */
struct native_layout {
	uint32_t transport_at, payload_at, payload_len;
	uint8_t transport; /* 0 if it is neither */
};

/* `skb` starts with its IP header. */
struct native_layout native_parse(struct native_skb *skb);
