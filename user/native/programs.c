/* The programs in bpf/, built for this machine. */
#include "native/programs.h"

#include <stdio.h>
#include <stdlib.h>

#include "native/helpers.h"

#include "base/memory.h"
#include "sweep.h"
#include "tc.h"
#include "xdp.h"

#define FIRST_HANDLE (-2)

static const struct {
	const char *name;
	struct native_map *map;
} handles[] = {
	{"latency", &shunt_latency.native}, {"clients", &shunt_clients.native},
	{"callers", &shunt_callers.native}, {"prefixes", &shunt_prefixes.native},
	{"spares", &shunt_spares.native},   {"events", &shunt_events.native},
};

bool native_replaying;
static __u64 randomness;

/* ---- The helpers that helpers.h only declares ---- */

static struct bpf_tcp_sock *tcp_socket_of_packet(void)
{
	static struct bpf_tcp_sock socket;

	socket.rcv_nxt = the_job()->packet.seq;
	return &socket;
}

static __u32 bpf_get_prandom_u32(void)
{
	return hash_mix(hash_mix(0, ++randomness), 0);
}

/* The programs' formats have %s and %u alone. */
static long bpf_snprintf(char *text, __u32 size, const char *format, const __u64 *values,
			 __u32 values_size UNUSED)
{
	__u32 len = 0;

	for (; *format && len < size; format++) {
		if (*format != '%')
			len += snprintf(text + len, size - len, "%c", *format);
		else if (*++format == 's')
			len += snprintf(text + len, size - len, "%s", (const char *)*values++);
		else
			len += snprintf(text + len, size - len, "%u", (__u32)*values++);
	}
	return len + 1;
}

/* ---- Maps ---- */

struct native_memory native_open(uint32_t flow_sets)
{
	SIZED(&shunt_flow_sets, 2 * flow_sets);
	SIZED(&shunt_due, 2 * flow_sets);
	SIZED(&shunt_flows, 2 * flow_sets * FLOW_WAYS);
	KEYED(&shunt_latency);
	KEYED(&shunt_clients);
	KEYED(&shunt_callers);
	KEYED(&shunt_prefixes);
	QUEUE(&shunt_spares, sizeof(__u32));
	native_replaying = false;
	randomness = 0;
	return (struct native_memory){.tables = &shunt_tables,
				      .counts = cpu_counts_at(0),
				      .due = due_at(0),
				      .events = QUEUE(&shunt_events, sizeof(__u32)),
				      .flow_count = 2 * flow_sets * FLOW_WAYS};
}

void native_close(void)
{
	memset(the_control(), 0, sizeof(struct control));
	native_maps_close();
}

int native_map_handle(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(handles); i++)
		if (!strcmp(handles[i].name, name))
			return FIRST_HANDLE - (int)i;
	return -1;
}

struct native_map *native_map_of(int handle)
{
	return handle <= FIRST_HANDLE ? handles[FIRST_HANDLE - handle].map : NULL;
}

/* ---- Runs ---- */

struct native_run native_tc(struct native_skb *skb, bool egress)
{
	struct job *job = the_job();
	int verdict;

	job->endpoint_id = NO_ENDPOINT;
	job->flow_id = NO_FLOW;
	verdict = tc_judge(skb, egress);
	return (struct native_run){verdict, job->endpoint_id, job->flow_id};
}

int native_xdp(struct native_skb *xdp)
{
	return xdp_judge(xdp);
}

struct native_run native_sweep(struct native_skb *skb, uint32_t flow_id)
{
	return (struct native_run){sweep(skb, flow_id), flow_at(flow_id)->endpoint_id, flow_id};
}

void native_answer_prompt(uint32_t flow_id)
{
	__u64 now_ns = clock_fine_ns(the_control());
	struct flow *flow = flow_at(flow_id);

	flow->flags &= ~FLOW_PROMPTED;
	if (call_waited_ns(flow, now_ns) >= IDLE_S * SECOND_NS)
		return;
	flow->side[CALLER].heard_s = clock_seconds(now_ns);
	if (flow->side[SERVER].heard_s)
		flow->side[SERVER].heard_s = clock_seconds(now_ns);
}

struct native_layout native_parse(struct native_skb *skb)
{
	static struct control every_port;
	struct wire wire = wire_of_skb(skb);
	struct packet packet = {0};

	if (!every_port.ports[0])
		memset(every_port.ports, PORT_TCP | PORT_UDP, sizeof(every_port.ports));
	if (parse_ip(&wire, &every_port, &packet, 0, skb->protocol) != PARSED_PORTS || packet.cut)
		return (struct native_layout){0};
	return (struct native_layout){packet.transport_at, packet.payload_at, packet.payload_len,
				      packet.tuple.transport};
}
