/* Steers connections to the relay, with no routing or netfilter rule.
 *
 * A packet that is about to leave for the server is turned round: it arrives on the same device,
 * from the server's address, for the relay's port. The relay's answers are therefore routed towards
 * the server, and are turned round in the same way. Only what routing and the firewall have let out
 * is steered, so the relay takes nobody anywhere new. */
#pragma once

#include <linux/if_packet.h>

#include "reply.h"
#include "steered.h"

ARRAY(shunt_steering, ARRAY, steering, 1, BPF_F_MMAPABLE)
ARRAY(shunt_relay, ARRAY, relay, 1, BPF_F_MMAPABLE)

#define NOT_STEERED (-2) /* in place of a verdict: the packet is to be judged */
#define STEERED_REPEAT_NS (500 * MS_NS)

/* A packet that crosses several hooks, and a reply, carry this in tc_index, which survives
 * forwarding and redirects. It differs between endpoints, so a packet that NAT or a tunnel turns
 * into a call to another is judged again, and between instances. */
INLINE __u16 judged_mark(const struct control *control, __u32 endpoint_id)
{
	return (control->seed[1] >> 8 ^ endpoint_id) | 0x8000;
}

/* Returns false if it has that mark already. */
INLINE bool mark_judged(struct __sk_buff *skb, const struct scope *scope)
{
	__u32 mark = judged_mark(scope->control, scope->endpoint_id);

	if (skb->tc_index == mark)
		return false;
	skb->tc_index = mark;
	return true;
}

/* ---- Turning packets round ---- */

struct ends {
	union ip ip[2]; /* source and destination */
	__be16 port[2];
};

/* Gives the packet new ends, and sends it back in. Its tuple must be as the parser read it. */
FUNCTION turn_round(struct __sk_buff *skb, const struct job *job, struct ends *to)
{
	const struct packet *packet;
	__u32 checksum_at, ports;
	__be32 ipv4[2];
	__s64 change;

	if (!job || !to)
		return TC_ACT_SHOT;
	packet = &job->packet;
	checksum_at = packet->transport_at + TCP_CHECKSUM_AT;
	change = bpf_csum_diff((void *)packet->tuple.ip, sizeof(to->ip), (void *)to->ip,
			       sizeof(to->ip), 0);
	ipv4[0] = to->ip[0].words[3];
	ipv4[1] = to->ip[1].words[3];
	if (packet->ipv6 ? bpf_skb_store_bytes(skb, packet->ip_at + offsetof(struct ipv6hdr, saddr),
					       to->ip, sizeof(to->ip), 0)
			 : bpf_skb_store_bytes(skb, packet->ip_at + offsetof(struct iphdr, saddr),
					       ipv4, sizeof(ipv4), 0) ||
				   bpf_l3_csum_replace(
					   skb, packet->ip_at + offsetof(struct iphdr, check), 0,
					   change, 0))
		return TC_ACT_SHOT;
	ports = *(__u32 *)to->port;
	if (bpf_l4_csum_replace(skb, checksum_at, 0, change, BPF_F_PSEUDO_HDR) ||
	    bpf_l4_csum_replace(skb, checksum_at, *(const __u32 *)packet->tuple.port, ports,
				sizeof(ports)) ||
	    bpf_skb_store_bytes(skb, packet->transport_at, &ports, sizeof(ports), 0))
		return TC_ACT_SHOT;
	return send_back(skb, job);
}

/* ---- The relay's end ---- */

/* The slot in which the tuple's `relay` end is the relay's. Its port alone proves nothing: any
 * other host may use the same one. */
INLINE __u32 slot_of_relay(const struct tuple *tuple, enum role relay)
{
	__u32 id = bpf_ntohs(tuple->port[!relay]) - STEERED_FIRST_PORT;
	const struct steered *slot = steered_at(id);

	return slot && slot->relay_port == tuple->port[relay] &&
			       ip_same(&slot->home, &tuple->ip[relay]) &&
			       ip_same(&slot->server, &tuple->ip[!relay])
		       ? id
		       : NO_SLOT;
}

INLINE bool has_relay_port(const struct control *control, const struct tuple *tuple)
{
	return control->relay_ports[0] && (control->ports[port_group(tuple->port[CALLER])] |
					   control->ports[port_group(tuple->port[SERVER])]) &
						  PORT_RELAY;
}

/* A packet from or to a port that the relay has, or lately had. */
FUNCTION steer_relay_packet(struct __sk_buff *skb, struct job *job)
{
	const struct control *control = the_control();
	struct steered *slot;
	struct ends to;
	__u8 flags;
	__u32 id;

	if (!job || job->packet.tuple.transport != IPPROTO_TCP)
		return NOT_STEERED;
	id = slot_of_relay(&job->packet.tuple, CALLER);
	slot = steered_at(id);
	if (!slot) {
		slot = steered_at(slot_of_relay(&job->packet.tuple, SERVER));
		if (!slot)
			return NOT_STEERED;
		return skb->tc_index == judged_mark(control, slot->endpoint_id) ? TC_ACT_UNSPEC
										: TC_ACT_SHOT;
	}
	flags = job->packet.flags;
	/* A closed port's reset would pass for the server's. Without it, the caller sends its SYN
	 * again, and that goes direct. */
	if (!job->egress || skb->ingress_ifindex || slot->state < STEERED_DIALLING ||
	    (slot->state == STEERED_DIALLING && flags & TCP_RST))
		return TC_ACT_SHOT;
	if (flags & TCP_SYN && slot->state == STEERED_DIALLING)
		slot->state = STEERED_ANSWERED;
	else if (flags & (TCP_FIN | TCP_RST) && slot->state == STEERED_ANSWERED)
		slot->state = STEERED_CLOSING;
	slot_keep(id, slot, clock_coarse_ns(control));
	to = (struct ends){{slot->server, slot->caller}, {slot->server_port, slot->caller_port}};
	skb->tc_index = judged_mark(control, slot->endpoint_id);
	return turn_round(skb, job, &to);
}

INLINE struct relay_socket *relay_socket_of(struct __sk_buff *skb)
{
	__u64 cookie = bpf_get_socket_cookie(skb), at = INDEX(cookie, RELAY_SOCKETS);
	struct relay *relay = relay_at(0);

	return relay && cookie && relay->sockets[at].cookie == cookie ? &relay->sockets[at] : NULL;
}

/* Tells the relay, if the packet that is being answered is its own, that its call was refused. */
FUNCTION steer_note_refusal(struct __sk_buff *skb, const struct job *job)
{
	struct relay_socket *socket = relay_socket_of(skb);
	const struct flow *flow;

	if (!job || !socket || job->sender != CALLER)
		return 0;
	flow = flow_at(job->flow_id);
	if (is_syn(&job->packet) && job->call.stages & STAGE_CONNECTIONS) {
		socket->reason = job->reason;
		STORE(socket->retry_s, retry_seconds(&job->call));
	} else if (flow && flow->phase == PHASE_CUT && flow->reason < REASON_NONE) {
		socket->reason = flow->reason;
		STORE(socket->retry_s, flow->retry_s);
	}
	return 0;
}

/* ---- The caller's end ---- */

INLINE struct steering_circuit *steering_of(const struct scope *scope)
{
	struct steering *steering = steering_at(0);
	struct steering_circuit *circuit;

	if (!steering)
		return NULL;
	circuit = &steering->circuits[INDEX(scope->circuit_id, MAX_CIRCUITS)];
	return circuit->serial == scope->rules->serial ? circuit : NULL;
}

/* Whether steer_call() has anything to do with a caller's packet. */
INLINE bool may_be_steered(const struct scope *scope, const struct packet *packet)
{
	return scope->endpoint->steered || (is_syn(packet) && steering_of(scope));
}

/* The relay's port, or 0 while new connections must go direct. */
INLINE __u32 relay_port_now(const struct scope *scope)
{
	const struct steering *steering = steering_at(0);
	const struct relay *relay = relay_at(0);

	if (!steering || !relay || !daemon_is_alive(scope) ||
	    scope->now_ns >= LOAD(relay->lease_until_ns) ||
	    (steering->unanswered_ns &&
	     scope->now_ns < steering->unanswered_ns + STEERING_PAUSE_NS))
		return 0;
	return LOAD(steering->port);
}

INLINE bool caller_is_judged(const struct scope *scope, const union ip *ip)
{
	__u32 classes = match_caller(scope, ip);

	return !(classes & CALLER_EXEMPT) && !caller_is_outside(scope, classes);
}

INLINE bool is_from_a_relay(struct __sk_buff *skb, const struct packet *packet)
{
	__u32 at = packet->ipv6 ? offsetof(struct ipv6hdr, hop_limit) : offsetof(struct iphdr, ttl);
	__u8 hops = 0;

	bpf_skb_load_bytes(skb, packet->ip_at + at, &hops, 1);
	return hops == RELAY_HOPS || relay_socket_of(skb);
}

/* Whether the circuit asks for this SYN to be steered. */
FUNCTION steer_is_wanted(struct __sk_buff *skb, const struct job *job)
{
	struct scope scope;

	return job && scope_open(&scope, job->endpoint_id) && steering_of(&scope) &&
	       expected_protocol(&scope) <= PROTOCOL_HTTP &&
	       gate_state(gate_now(scope.control, scope.rules, scope.endpoint, scope.now_ns)) !=
		       STATE_FORCED_CLOSED &&
	       !(job->caller_is_real && is_from_a_relay(skb, &job->packet)) &&
	       caller_is_judged(&scope, &job->packet.tuple.ip[CALLER]);
}

/* Finds the address at which the relay takes the connection, and returns whether it can. */
FUNCTION steer_find_home(struct __sk_buff *skb, const struct job *job, union ip *home)
{
	const struct steering_circuit *circuit;
	struct scope scope;

	/* A bridge would not hand the packet to this host, and a link-local server cannot be
	 * dialled by its address alone. */
	if (!job || !home || !scope_open(&scope, job->endpoint_id) ||
	    (job->egress && skb->pkt_type != PACKET_HOST) ||
	    (job->packet.tuple.ip[SERVER].words[0] & bpf_htonl(0xffc00000)) ==
		    bpf_htonl(0xfe800000))
		return false;
	if (job->caller_is_real) {
		*home = job->packet.tuple.ip[CALLER];
		return true;
	}
	/* The relay calls for other hosts from its own address, so the limits must not tell the
	 * two apart. */
	circuit = steering_of(&scope);
	if (!circuit || has_rule(&scope, RULES_PER_CLIENT))
		return false;
	*home = job->packet.ipv6 ? circuit->homes[1] : circuit->homes[0];
	return (home->halves[0] | home->halves[1]) && caller_is_judged(&scope, home);
}

/* Decides a new connection. `id` is the slot that its tuple has, if any; returns the one that it
 * has afterwards. */
FUNCTION steer_decide(struct __sk_buff *skb, const struct job *job, __u32 id)
{
	struct steered *slot = steered_at(id);
	struct steering_circuit *circuit;
	union ip home = {0};
	struct scope scope;
	__u32 port;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return NO_SLOT;
	if (slot)
		slot->state = STEERED_DIRECT;
	if (!steer_is_wanted(skb, job))
		return id;
	port = relay_port_now(&scope);
	if (port && steer_find_home(skb, job, &home))
		id = slot ? id : (__u32)slot_add(&job->packet.tuple, clock_seconds(scope.now_ns));
	else
		id = NO_SLOT;
	slot = steered_at(id);
	if (!slot || bpf_htons(STEERED_FIRST_PORT + id) == port) {
		circuit = steering_of(&scope);
		if (circuit)
			ADD(circuit->direct, 1);
		return NO_SLOT;
	}
	slot->home = home;
	slot->origin = job->packet.tuple.ip[CALLER];
	slot->started_ns = scope.now_ns;
	slot->first_seq = job->packet.seq;
	slot->circuit_serial = scope.rules->serial;
	slot->endpoint_serial = scope.endpoint->serial;
	slot->circuit_id = scope.circuit_id;
	slot->endpoint_id = scope.endpoint_id;
	slot->relay_port = job->egress ? port : 0;
	slot->local = job->caller_is_real;
	slot->caller_done = false;
	STORE(slot->state, job->egress ? STEERED_DIALLING : STEERED_COMING);
	if (!scope.endpoint->steered)
		scope.endpoint->steered = true;
	return id;
}

/* A SYN that is sent again after a second has found no way to the relay or back. If the relay
 * never answered, something here is in the way, such as a firewall. */
INLINE void steer_give_up(const struct scope *scope, struct steered *slot)
{
	struct steering_circuit *circuit = steering_of(scope);
	struct steering *steering = steering_at(0);

	if (steering && slot->relay_port == steering->port &&
	    (slot->state == STEERED_DIALLING || slot->local))
		steering->unanswered_ns = scope->now_ns;
	if (circuit)
		ADD(circuit->direct, 1);
	slot->state = STEERED_DIRECT;
}

/* Returns the SYN's slot. */
FUNCTION steer_syn(struct __sk_buff *skb, const struct job *job, __u32 id)
{
	/* A SYN that is on its way through this host carries its slot from the first hook. */
	struct steered *before = steered_at(skb->tc_index - 1), *slot = steered_at(id);
	struct scope scope;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return NO_SLOT;
	if (!slot || slot->first_seq != job->packet.seq ||
	    (slot->state == STEERED_COMING && job->egress))
		id = steer_decide(skb, job, id);
	else if (job->egress && slot->state >= STEERED_DIALLING &&
		 scope.now_ns > slot->started_ns + STEERED_REPEAT_NS)
		steer_give_up(&scope, slot);
	slot = steered_at(id);
	if (!job->egress) {
		if (slot && slot->state != STEERED_DIRECT)
			skb->tc_index = id + 1;
	} else if (before && before != slot && before->first_seq == job->packet.seq &&
		   (before->state == STEERED_COMING || before->state == STEERED_AHEAD)) {
		before->state =
			slot && slot->state >= STEERED_DIALLING ? STEERED_AHEAD : STEERED_DIRECT;
		if (slot)
			slot->origin = before->caller;
	}
	return id;
}

/* Sends a caller's packet where its slot says. */
FUNCTION steer_by_slot(struct __sk_buff *skb, const struct job *job, __u32 id)
{
	const struct control *control = the_control();
	struct steered *slot = steered_at(id);
	struct ends to;

	if (!job || !slot)
		return NOT_STEERED;
	/* A reset before the handshake's end is for an older connection's ACK. */
	if (job->packet.flags & (TCP_FIN | TCP_RST) && slot->state != STEERED_DIALLING)
		slot->caller_done = true;
	if (job->packet.flags & TCP_RST && slot->state == STEERED_ANSWERED)
		slot->state = STEERED_CLOSING;
	slot_keep(id, slot, clock_coarse_ns(control));
	if (!job->egress || slot->state < STEERED_DIALLING)
		return TC_ACT_UNSPEC;
	to = (struct ends){{slot->server, slot->home},
			   {bpf_htons(STEERED_FIRST_PORT + id), slot->relay_port}};
	skb->tc_index = judged_mark(control, slot->endpoint_id);
	return turn_round(skb, job, &to);
}

/* A caller's packet that no hook has judged. */
FUNCTION steer_call(struct __sk_buff *skb, struct job *job)
{
	const struct steered *slot;
	struct scope scope;
	__u32 id;
	bool syn;

	if (!job || job->packet.tuple.transport != IPPROTO_TCP ||
	    !scope_open(&scope, job->endpoint_id))
		return NOT_STEERED;
	syn = is_syn(&job->packet);
	id = slot_find(&job->packet.tuple);
	if (syn)
		id = steer_syn(skb, job, id);
	slot = steered_at(id);
	if (!slot || slot->state == STEERED_DIRECT || (slot->state == STEERED_COMING && !syn) ||
	    slot->endpoint_serial != scope.endpoint->serial)
		return NOT_STEERED;
	return steer_by_slot(skb, job, id);
}

INLINE bool may_be_orphan(const struct job *job)
{
	return the_control()->relay_ports[0] && job->egress &&
	       job->packet.tuple.transport == IPPROTO_TCP;
}

/* A packet that has no endpoint. Its connection may have been steered while it had one: a name's
 * addresses come and go, and the server would answer it with a reset. */
FUNCTION steer_orphan(struct __sk_buff *skb, const struct job *job)
{
	struct steered *slot;
	__u32 id;

	if (!job)
		return TC_ACT_UNSPEC;
	id = slot_find(&job->packet.tuple);
	slot = steered_at(id);
	if (slot && is_syn(&job->packet))
		slot->state = STEERED_DIRECT;
	if (!slot || slot->state < STEERED_ANSWERED ||
	    slot_is_free(id, clock_coarse_ns(the_control())))
		return TC_ACT_UNSPEC;
	return steer_by_slot(skb, job, id);
}
