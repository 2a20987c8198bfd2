/* The maps, and typed ways into them. abi.h describes their contents. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "abi.h"
#include "flow.h"

#define MAP(name, kind, key_type, value_type, entries, flags) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__type(key, key_type); \
		__type(value, value_type); \
		__uint(max_entries, entries); \
		__uint(map_flags, flags); \
	} name SEC(".maps")

/* Array look-ups are compiled to address arithmetic: they cost no helper call. */
#define ARRAY(name, kind, item, entries, flags) \
	MAP(name, kind, __u32, struct item, entries, flags); \
	INLINE struct item *item##_at(__u32 index) \
	{ \
		return bpf_map_lookup_elem(&(name), &index); \
	}

/* Every packet reads these. A global's address is a constant, whereas even an inlined look-up
 * makes the compiler spill its registers. */
struct shared_tables shunt_tables;

INLINE struct control *the_control(void)
{
	return &shunt_tables.control;
}

/* Makes a value unknown to the verifier, which would otherwise check all that follows once for
 * each way in which it can come about. */
#define BLURRED(value) ((value) ^ LOAD(the_control()->zero))

/* An offset this large does not fit in a load, so each would add it anew if it could see it. */
INLINE struct circuit *circuit_at(__u32 id)
{
	return HIDDEN(shunt_tables.circuits + INDEX(id, MAX_CIRCUITS));
}

INLINE struct endpoint *endpoint_at(__u32 id)
{
	return HIDDEN(shunt_tables.endpoints + INDEX(id, MAX_ENDPOINTS));
}

#define DEFAULT_FLOW_SETS (2 * DEFAULT_FLOWS / FLOW_WAYS)

ARRAY(shunt_lessons, ARRAY, lessons, MAX_ENDPOINTS, 0)
ARRAY(shunt_latency, ARRAY, latency, MAX_ENDPOINTS, 0)
/* Mappable arrays start on a page, so their records line up with cache lines. */
ARRAY(shunt_counts, ARRAY, cpu_counts, 1, BPF_F_MMAPABLE) /* the loader sets how many */
ARRAY(shunt_clients, ARRAY, client_set, CLIENT_SETS, BPF_F_MMAPABLE)
ARRAY(shunt_flow_sets, ARRAY, flow_set, DEFAULT_FLOW_SETS, BPF_F_MMAPABLE)
ARRAY(shunt_flows, ARRAY, flow, (DEFAULT_FLOW_SETS * FLOW_WAYS), BPF_F_MMAPABLE)
ARRAY(shunt_due, ARRAY, due, DEFAULT_FLOW_SETS, BPF_F_MMAPABLE)

/* Room for what does not fit in BPF's 512 bytes of stack. Nothing in it outlasts a packet. */
struct scratch {
	__u64 words[96];
};

enum scratch_use {
	SCRATCH_JOB,
	SCRATCH_PACKET, /* a scan, or a reply's draft */
	SCRATCH_TEXT,
	SCRATCH_PROMPT, /* a packet can interrupt the sweep on older kernels */
	SCRATCH_USES,
};

ARRAY(shunt_scratch, PERCPU_ARRAY, scratch, SCRATCH_USES, 0)

MAP(shunt_prefixes, LPM_TRIE, struct prefix_key, __u32, MAX_ENDPOINTS, BPF_F_NO_PREALLOC);
/* New lists are loaded beside those that they replace. */
MAP(shunt_callers, LPM_TRIE, struct caller_key, __u32, 2 * MAX_CALLER_PREFIXES, BPF_F_NO_PREALLOC);
MAP(shunt_status, HASH, struct status_key, struct status, MAX_ENDPOINTS, BPF_F_NO_PREALLOC);

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__type(value, __u32);
	__uint(max_entries, MAX_ENDPOINTS);
} shunt_spares SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 16);
} shunt_events SEC(".maps");

INLINE void wake_daemon(__u32 endpoint_id)
{
	bpf_ringbuf_output(&shunt_events, &endpoint_id, sizeof(endpoint_id), 0);
}
