/* Ends the calls whose time is up: the kernel decides, and this only prompts it. */
#include "datapath/sweep.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <string.h>
#include <sys/param.h>

#include "flow.h"
#include "gate.h"

/* About a millisecond of work, after which the owner's loop has a turn. */
#define BATCH 256

static size_t flow_count(const struct sweeper *sweeper)
{
	return (size_t)sweeper->set_count * FLOW_WAYS;
}

int sweeper_open(struct sweeper *sweeper, const struct loader *loader, const struct tables *tables,
		 struct error *error)
{
	/* With these protocols the sockets only send: the kernel queues nothing for them. */
	const int type = SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC;

	*sweeper = (struct sweeper){
		.tables = tables,
		.set_count = 2 * loader->flow_sets,
		.program = PROGRAM_FD(loader, sweep),
		.ipv6_socket = socket(AF_INET6, type, IPPROTO_RAW), /* the host may have no IPv6 */
	};
	sweeper->ipv4_socket = socket(AF_INET, type, IPPROTO_RAW);
	sweeper->packet_socket = socket(AF_PACKET, type, 0);
	if (sweeper->ipv4_socket < 0 || sweeper->packet_socket < 0)
		return error_set(
			error, -EIO,
			"cannot open the sockets that release timed-out callers: %m; allow AF_PACKET and raw sockets");
	sweeper->due = loader_map(MAP_FD(loader, due), sweeper->set_count, sizeof(struct due));
	sweeper->flows =
		loader_map(MAP_FD(loader, flows), flow_count(sweeper), sizeof(struct flow));
	return sweeper->due && sweeper->flows ? 0
					      : error_set(error, -EIO, "cannot map the flows: %m");
}

void sweeper_close(struct sweeper *sweeper)
{
	if (!sweeper->tables)
		return;
	loader_unmap(sweeper->due, sweeper->set_count, sizeof(struct due));
	loader_unmap(sweeper->flows, flow_count(sweeper), sizeof(struct flow));
	cleanup_close(&sweeper->packet_socket);
	cleanup_close(&sweeper->ipv4_socket);
	cleanup_close(&sweeper->ipv6_socket);
}

static bool is_ipv4(const uint8_t *packet)
{
	return packet[0] >> 4 == IPVERSION;
}

/* The frame has whatever header the device takes, which may be none. */
static void send_frame(const struct sweeper *sweeper, uint32_t device, const uint8_t *frame,
		       size_t size)
{
	const struct control *control = sweeper->tables->control;
	struct sockaddr_ll to = {.sll_family = AF_PACKET, .sll_ifindex = device};

	if (control->headerless[device % sizeof(control->headerless)])
		to.sll_protocol = htons(is_ipv4(frame) ? ETH_P_IP : ETH_P_IPV6);
	else
		to.sll_protocol = ((const struct ethhdr *)frame)->h_proto;
	sendto(sweeper->packet_socket, frame, size, 0, (struct sockaddr *)&to, sizeof(to));
}

static void send_ip(const struct sweeper *sweeper, const uint8_t *packet, size_t size)
{
	bool v4 = is_ipv4(packet);
	size_t at = v4 ? offsetof(struct iphdr, daddr) : offsetof(struct ipv6hdr, daddr);
	struct place place = {.ip = ip_from_bytes(v4 ? AF_INET : AF_INET6, packet + at)};
	struct sockaddr_storage to;
	socklen_t length = place_to_sockaddr(&place, &to);

	sendto(v4 ? sweeper->ipv4_socket : sweeper->ipv6_socket, packet, size, 0,
	       (struct sockaddr *)&to, length);
}

/* A prompt that is lost does no harm: the flow falls due again. */
static void sweep_flow(const struct sweeper *sweeper, uint32_t flow)
{
	static const uint8_t blank[SWEEP_FRAME];
	struct __sk_buff skb = {.cb = {flow}};
	uint8_t frame[2 * SWEEP_FRAME];
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = blank, .data_size_in = sizeof(blank),
		    .data_out = frame, .data_size_out = sizeof(frame), .ctx_in = &skb,
		    .ctx_size_in = sizeof(skb), .ctx_out = &skb, .ctx_size_out = sizeof(skb));

	if (bpf_prog_test_run_opts(sweeper->program, &run))
		return;
	if (run.retval == SWEEP_SEND_FRAME)
		send_frame(sweeper, skb.cb[0], frame, run.data_size_out);
	if (run.retval == SWEEP_SEND_IP)
		send_ip(sweeper, frame + ETH_HLEN, run.data_size_out - ETH_HLEN);
}

/* Taking 1 off turns "never" into the latest time there is. */
static uint64_t just_before_earliest(const struct due *due)
{
	uint64_t earliest = UINT64_MAX;

	for (uint32_t way = 0; way < FLOW_WAYS; way++) {
		uint64_t before = LOAD(due->at_ns[way]) - 1;

		earliest = MIN(earliest, before);
	}
	return earliest;
}

static uint32_t sweep_set(const struct sweeper *sweeper, uint32_t set, uint64_t now_ns)
{
	uint32_t swept = 0;

	for (uint32_t way = 0; way < FLOW_WAYS; way++) {
		if (LOAD(sweeper->due[set].at_ns[way]) - 1 < now_ns) {
			sweep_flow(sweeper, set * FLOW_WAYS + way);
			swept++;
		}
	}
	return swept;
}

/* The flow is read without its lock, and so may be taken for another: a sweep decides afresh. */
static bool is_to_be_cut(const struct sweeper *sweeper, const struct flow *flow)
{
	const struct endpoint *endpoint =
		&sweeper->tables->endpoints[flow->endpoint_id % MAX_ENDPOINTS];
	enum breaker_state state = gate_state(endpoint->gate);

	return sweeper->cutting[flow->circuit_id % MAX_CIRCUITS] && flow->phase == PHASE_OPEN &&
	       !flow->prompts && (state == STATE_OPEN || state == STATE_FORCED_OPEN);
}

static void hasten_cuts(struct sweeper *sweeper, uint64_t now_ns)
{
	for (size_t id = 0; id < flow_count(sweeper); id++) {
		__u64 *at_ns = &sweeper->due[id / FLOW_WAYS].at_ns[id % FLOW_WAYS];

		if (LOAD(*at_ns) && is_to_be_cut(sweeper, &sweeper->flows[id]))
			STORE(*at_ns, now_ns);
	}
	memset(sweeper->cutting, 0, sizeof(sweeper->cutting));
	sweeper->has_cuts = false;
}

uint64_t sweeper_run(struct sweeper *sweeper, uint64_t now_ns)
{
	uint64_t earliest = UINT64_MAX - 1;
	uint32_t swept = 0;

	if (sweeper->has_cuts)
		hasten_cuts(sweeper, now_ns);
	for (uint32_t i = 0; i < sweeper->set_count; i++) {
		uint32_t set = sweeper->next_set;
		uint64_t before = just_before_earliest(&sweeper->due[set]);

		sweeper->next_set = set + 1 < sweeper->set_count ? set + 1 : 0;
		if (before < now_ns) {
			swept += sweep_set(sweeper, set, now_ns);
			if (swept >= BATCH)
				return now_ns;
			before = just_before_earliest(&sweeper->due[set]);
		}
		earliest = MIN(earliest, before);
	}
	return earliest + 1;
}
