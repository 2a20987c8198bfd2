/* Takes the place of <bpf/bpf_helpers.h>, so that the headers in bpf/ compile for this machine.
 * For programs.c alone. A helper that the programs start to use needs a line here. */
#pragma once

#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include "native/map.h"
#include "native/skb.h"

#define __BPF_HELPERS__ /* the real header's guard */
#define __sk_buff native_skb
#define xdp_md native_skb

/* ---- Maps. A declaration gets the map's state as a member, and its first use opens it. ---- */

#define SEC(section)
/* NOLINTBEGIN(bugprone-macro-parentheses): these are declarations */
#define __uint(name, value) NATIVE_UINT_##name int(*name)[value]
#define NATIVE_UINT_type struct native_map native;
#define NATIVE_UINT_max_entries
#define NATIVE_UINT_map_flags
#define __type(name, type) __typeof__(type) *name
/* NOLINTEND(bugprone-macro-parentheses) */

#define DECLARED(map, name) (sizeof(*(map)->name) / sizeof(int))

INLINE struct native_map *map_opened(struct native_map *map, struct map_shape shape)
{
	if (UNLIKELY(!map->shape.entries))
		native_map_open(map, shape);
	return map;
}

#define OPENED(map, key_size, value_size, entries) \
	map_opened(&(map)->native, \
		   (struct map_shape){DECLARED(map, type), key_size, value_size, entries})
#define SIZED(map, entries) OPENED(map, sizeof(*(map)->key), sizeof(*(map)->value), entries)
#define KEYED(map) SIZED(map, DECLARED(map, max_entries))
#define QUEUE(map, value_size) OPENED(map, 0, value_size, DECLARED(map, max_entries))

#define bpf_map_lookup_elem(map, at) \
	(map_type_is_array(DECLARED(map, type)) \
		 ? native_array_at(KEYED(map), *(const __u32 *)(at), sizeof(*(map)->value)) \
		 : native_map_lookup(KEYED(map), at))
#define bpf_map_update_elem(map, at, item, flags) native_map_update(KEYED(map), at, item, flags)
#define bpf_map_delete_elem(map, at) native_map_delete(KEYED(map), at)
#define bpf_map_pop_elem(map, item) native_map_pop(QUEUE(map, sizeof(*(item))), item)
#define bpf_ringbuf_output(map, item, size, flags) \
	native_map_update(QUEUE(map, size), NULL, item, 0)
#define bpf_map_push_elem(map, item, flags) bpf_ringbuf_output(map, item, sizeof(*(item)), flags)

/* ---- Packets ---- */

#define bpf_skb_load_bytes native_skb_load
#define bpf_xdp_load_bytes native_skb_load
#define bpf_skb_store_bytes native_skb_store
#define bpf_skb_change_tail native_skb_change_tail
#define bpf_skb_adjust_room native_skb_adjust_room
#define bpf_clone_redirect native_skb_clone
#define bpf_csum_diff native_csum_diff
#define bpf_l3_csum_replace native_csum_replace
#define bpf_l4_csum_replace native_csum_replace
#define bpf_redirect(ifindex, flags) TC_ACT_REDIRECT

#define REPLAYING native_replaying
#define PAYLOAD_HELD(skb, packet) \
	LESSER((packet)->payload_len, \
	       native_skb_held(skb) - LESSER(native_skb_held(skb), (packet)->payload_at))

/* ---- Sockets. The host is taken to have every connection that a packet speaks of. ---- */

static struct bpf_tcp_sock *tcp_socket_of_packet(void);

#define bpf_sk_lookup_tcp(skb, tuple, size, netns, flags) ((void)(skb), (void)(tuple), any_socket())
#define bpf_get_socket_cookie(skb) ((void)(skb), 0ULL)
#define bpf_tcp_sock(socket) tcp_socket_of_packet()
#define bpf_sk_release(socket) ((void)(socket))

INLINE struct bpf_sock *any_socket(void)
{
	static struct bpf_sock socket = {.state = BPF_TCP_ESTABLISHED};

	return &socket;
}

/* ---- The rest. Both clocks stand at control.clock_offset_ns, as control.tick_ns is 0. ---- */

#define bpf_get_smp_processor_id() 0U
#define bpf_jiffies64() 0ULL
#define bpf_ktime_get_ns() 0ULL

#define bpf_loop(most, step, ...) native_loop(most, (void *)(step), __VA_ARGS__)

/* As for the kernel, a step's context is whatever the caller says. */
INLINE __attribute__((no_sanitize("undefined"))) long
native_loop(__u32 most, long (*step)(__u32 index, void *context), void *context, __u64 flags UNUSED)
{
	__u32 steps = 0;

	while (steps < most)
		if (step(steps++, context))
			break;
	return steps;
}

static __u32 bpf_get_prandom_u32(void);
static long bpf_snprintf(char *text, __u32 size, const char *format, const __u64 *values,
			 __u32 values_size);
