/* TC: matches a packet in either direction, judges it, follows its flow and sends any reply. */
#pragma once

#include "intake.h"
#include "own.h"
#include "reply.h"
#include "steer.h"
#include "tcp.h"
#include "udp.h"

INLINE void tuple_turn(struct tuple *tuple)
{
	union ip ip = tuple->ip[CALLER];
	__be16 port = tuple->port[CALLER];

	tuple->ip[CALLER] = tuple->ip[SERVER];
	tuple->port[CALLER] = tuple->port[SERVER];
	tuple->ip[SERVER] = ip;
	tuple->port[SERVER] = port;
}

/* The endpoint of a job whose packet has none at either end, if it gets one now. */
INLINE __u32 match_further(struct job *job)
{
	const struct control *control = the_control();
	struct packet *packet = &job->packet;
	__u32 discovery = LOAD(control->discovery), id, own;

	if (UNLIKELY(discovery) && job->egress && is_syn(packet))
		return match_new(&packet->tuple, discovery - 1);
	id = match_prefix(control, &packet->tuple);
	if (id == NO_ENDPOINT ||
	    (packet->tuple.transport == IPPROTO_TCP && !is_syn(packet) && !packet->payload_len))
		return id;
	own = match_new(&packet->tuple, id);
	return own == NO_ENDPOINT ? id : own;
}

/* An ICMP error always passes. It is a failure of the call that it quotes. */
FUNCTION read_unreachable(struct __sk_buff *skb, struct job *job)
{
	struct wire wire = wire_of_skb(skb);
	struct control *control = the_control();
	__u32 at, ethertype;
	struct scope scope;
	bool closed_port;
	__u8 code;

	if (!job)
		return TC_ACT_UNSPEC;
	at = job->packet.transport_at;
	OPAQUE(at);
	at &= MAX_HEADERS_LEN;
	if (bpf_skb_load_bytes(skb, at + 1, &code, 1))
		return TC_ACT_UNSPEC;
	closed_port = code == (job->packet.ipv6 ? 4 : 3);
	ethertype = job->packet.ipv6 ? bpf_htons(ETH_P_IPV6) : bpf_htons(ETH_P_IP);
	if (parse_ip(&wire, control, &job->packet, at + ICMP_HEADER_LEN, ethertype) != PARSED_PORTS)
		return TC_ACT_UNSPEC;
	job->endpoint_id = match_exact(control, &job->packet.tuple, SERVER);
	if (!scope_open(&scope, job->endpoint_id) ||
	    skb->tc_index == judged_mark(control, job->endpoint_id))
		return TC_ACT_UNSPEC;
	if (job->packet.tuple.transport == IPPROTO_UDP && closed_port)
		udp_answered(skb, job, true);
	else if (job->packet.tuple.transport == IPPROTO_TCP && flow_open(job) == FLOW_LOCKED)
		tcp_unreachable(&scope, job);
	flow_close_job(job);
	if (job->flow_id != NO_FLOW)
		skb->tc_index = judged_mark(control, job->endpoint_id);
	return TC_ACT_UNSPEC;
}

/* The stages that need no flow: packet and byte rates, and all of a datagram's. */
INLINE enum action judge_packet(struct __sk_buff *skb, const struct scope *scope, struct job *job)
{
	const struct packet *packet = &job->packet;
	const struct wire wire = wire_of_skb(skb);
	bool udp = packet->tuple.transport == IPPROTO_UDP;
	enum reason reason;

	if (!udp && !packet->cut &&
	    (!has_rule(scope, RULES_VOLUME) || (job->caller_is_real && looks_like_prompt(job))))
		return ACTION_PASS;
	call_for_packet(&job->call, packet, wire_segments(skb, packet));
	if (udp && may_be_dns(scope) && may_be_query(&wire, packet))
		udp_recognise(skb, job);
	if (packet->tuple.is_query && scope->rules->timeout_ns && job->egress &&
	    query_is_prompt(job))
		return ACTION_REFUSE_QUERY;
	if (packet->tuple.is_query)
		job->call.stages |= STAGE_INFLIGHT | STAGE_SHED;
	reason = admit(job, MAY_REFUSE);
	if (reason != REASON_NONE && refusal_is_silent(scope, packet, reason))
		return ACTION_DROP;
	if (reason != REASON_NONE)
		return packet->tuple.is_query ? ACTION_REFUSE_QUERY
		       : is_service(scope)    ? ACTION_DROP
					      : ACTION_UNREACHABLE;
	if (udp && !job->call.shadow && !caller_is_outside(scope, job->call.classes))
		count_admitted(scope, job->call.cost[METER_CALLS]);
	/* A TCP header split over fragments hides its flags, and has no honest use (RFC 1858). */
	if (packet->cut && packet->fragment && job->call.stages) {
		count_refusal(scope, REASON_MALFORMED, NO_CLIENT, 1);
		return has_rule(scope, RULE_OBSERVE) ? ACTION_PASS : ACTION_DROP;
	}
	return ACTION_PASS;
}

INLINE enum action follow_datagram(struct __sk_buff *skb, const struct scope *scope,
				   struct job *job)
{
	/* A service's datagrams may be forged, so they get flows only where a setting needs them,
	 * and a few queries do until an answer has shown that it speaks DNS. No flag of
	 * RULES_FLOWLESS may count here: intake.h relies on that. */
	if (is_service(scope) && !has_rule(scope, RULE_BREAKER) &&
	    (expected_protocol(scope) || (job->sender == CALLER && !job->packet.tuple.is_query)) &&
	    !has_rule(scope, RULES_INFLIGHT) && !sees_turns(scope))
		return ACTION_PASS;
	if (job->sender == SERVER)
		return udp_answered(skb, job, false);
	if (caller_is_outside(scope, job->call.classes))
		return ACTION_PASS;
	if (flow_open(job) != FLOW_BUSY)
		return udp_sent(skb, job);
	slots_return(scope->circuit, scope->endpoint, job->call.slots, NO_CLIENT,
		     job->call.generation);
	return ACTION_PASS;
}

INLINE int run_job(struct __sk_buff *skb, struct job *job)
{
	enum action action = ACTION_PASS;
	struct scope scope;
	int verdict;

	if (UNLIKELY(has_relay_port(the_control(), &job->packet.tuple)) &&
	    (verdict = steer_relay_packet(skb, job)) != NOT_STEERED)
		return verdict;
	if (UNLIKELY(job->endpoint_id == NO_ENDPOINT))
		job->endpoint_id = match_further(job);
	else if (job->sender == SERVER)
		tuple_turn(&job->packet.tuple);
	if (!scope_open(&scope, job->endpoint_id))
		return UNLIKELY(may_be_orphan(job)) ? steer_orphan(skb, job) : TC_ACT_UNSPEC;
	if (skb->tc_index == judged_mark(scope.control, job->endpoint_id))
		return TC_ACT_UNSPEC;
	if (UNLIKELY(skb->priority == OWN_PRIORITY))
		return own_packet(skb, job);
	job->caller_is_real = job->egress && !skb->ingress_ifindex;
	if (job->sender == CALLER) {
		note_called(&scope);
		if (UNLIKELY(may_be_steered(&scope, &job->packet)) &&
		    (verdict = steer_call(skb, job)) != NOT_STEERED)
			return verdict;
		action = judge_packet(skb, &scope, job);
	}
	if (action == ACTION_PASS && job->packet.tuple.transport == IPPROTO_UDP)
		action = follow_datagram(skb, &scope, job);
	else if (action == ACTION_PASS && !job->packet.cut)
		action = tcp_packet(skb, &scope, job);
	flow_close_job(job);

	/* An answer that found no flow may yet do so at the next hook, once NAT has undone itself.
	 */
	if (job->sender == CALLER || job->flow_id != NO_FLOW)
		skb->tc_index = judged_mark(scope.control, job->endpoint_id);
	if (LIKELY(action == ACTION_PASS))
		return TC_ACT_UNSPEC;
	if (action == ACTION_REPLY && job->caller_is_real)
		steer_note_refusal(skb, job);
	return action == ACTION_DROP ? TC_ACT_SHOT : reply(skb, job, action);
}

/* A packet that passes gets TC_ACT_UNSPEC, so that other tools' programs see it too. */
INLINE int tc_judge(struct __sk_buff *skb, bool egress)
{
	int intake = take_in(skb);
	struct job *job;

	if (LIKELY(intake < INTAKE_JOB))
		return intake;
	job = the_job();
	if (!job)
		return TC_ACT_UNSPEC;
	job->egress = egress;
	return intake == INTAKE_JOB ? run_job(skb, job) : read_unreachable(skb, job);
}
