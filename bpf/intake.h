/* TC's first look at a packet: matches it, and sets up a job unless it can be settled at once. */
#pragma once

#include "advance.h"
#include "steer.h"
#include "udp.h"

/* In place of a verdict: this CPU's job is set up. */
enum intake {
	INTAKE_JOB = TC_ACT_VALUE_MAX + 1, /* its sender and endpoint, if it has one, are known */
	INTAKE_UNREACHABLE,		   /* it is an ICMP error */
};

/* With no other flags, a service's datagrams need no flow. */
#define RULES_FLOWLESS (RULE_SERVICE | RULE_DROP | RULES_METERS | RULES_CLIENT_METERS)

_Static_assert(sizeof(struct job) <= sizeof(struct scratch), "a job lives in the scratch map");

INLINE struct job *the_job(void)
{
	return (void *)scratch_at(SCRATCH_JOB);
}

INLINE bool rate_alone_decides(const struct scope *scope)
{
	return scope->possible == (RULES_FLOWLESS & RULES_PLAIN) &&
	       gate_state(LOAD(scope->endpoint->gate)) == STATE_CLOSED;
}

/* A datagram to a service that only limits rates is passed or dropped, and that is all. */
INLINE int settle_datagram(struct wire wire, enum shape shape, const struct scope *scope)
{
	struct __sk_buff *skb = wire.skb;
	struct packet packet = {0};
	struct call call = {0};

	wire.shape = shape;
	parse_again(wire, &packet);
	if (may_be_dns(scope) && may_be_query(&wire, &packet))
		return INTAKE_JOB;
	if (!mark_judged(skb, scope))
		return TC_ACT_UNSPEC;
	note_called(scope);
	call_for_packet(&call, &packet, wire_segments(skb, &packet));
	if (!(rate_alone_decides(scope) && advance_pays(scope, call.cost[METER_CALLS])) &&
	    admit_call(scope, &call, &packet.tuple.ip[CALLER], MAY_REFUSE) != REASON_NONE)
		return TC_ACT_SHOT;
	count_admitted(scope, call.cost[METER_CALLS]);
	return TC_ACT_UNSPEC;
}

/* The same with all meters, out of line, as it would crowd the entry's stack. */
FUNCTION settle_metered_datagram(struct __sk_buff *skb, __u32 endpoint_id)
{
	const struct wire wire = wire_of_skb(skb);
	const enum shape shape = shape_of(&wire, the_control());
	struct scope scope;

	if (!scope_open(&scope, endpoint_id) || !scope_narrow(&scope, RULES_FLOWLESS))
		return INTAKE_JOB;
	return shape == SHAPE_UDP4   ? settle_datagram(wire, SHAPE_UDP4, &scope)
	       : shape == SHAPE_UDP6 ? settle_datagram(wire, SHAPE_UDP6, &scope)
				     : INTAKE_JOB;
}

/* A replay wants a job for every packet, to learn whose counters have moved. */
INLINE int take_in_datagram(struct wire wire, __u32 endpoint_id)
{
	struct scope scope;

	if (REPLAYING || !scope_open(&scope, endpoint_id) || !is_service(&scope) ||
	    UNLIKELY(wire.skb->priority == OWN_PRIORITY))
		return INTAKE_JOB;
	if (scope_narrow(&scope, RULES_FLOWLESS & RULES_PLAIN))
		return settle_datagram(wire, wire.shape, &scope);
	return has_rule(&scope, ~RULES_FLOWLESS) ? INTAKE_JOB
						 : settle_metered_datagram(wire.skb, endpoint_id);
}

/* Whether a packet with no endpoint at either end may be of interest all the same. */
INLINE bool may_match_further(const struct control *control, const struct tuple *tuple)
{
	return control->discovery || control->relay_ports[0] || has_prefix_port(control, tuple);
}

/* The endpoint at either end of the packet. The packet is the server's if that is at its source. */
INLINE __u32 match_sender(struct wire wire, struct packet *packet, __u8 *sender)
{
	__u32 id = match_exact(the_control(), &packet->tuple, SERVER);

	*sender = CALLER;
	if (id != NO_ENDPOINT)
		return id;
	parse_again(wire, packet);
	id = match_exact(the_control(), &packet->tuple, CALLER);
	if (id != NO_ENDPOINT)
		*sender = SERVER;
	return id;
}

INLINE struct job *job_begin(void)
{
	struct job *job = the_job();

	if (job) {
		ZERO(job);
		job->flow_id = NO_FLOW;
	}
	return job;
}

INLINE int take_in_as(struct wire wire, enum shape shape)
{
	struct packet packet = {0};
	struct job *job;
	__u8 sender;
	int verdict;
	__u32 id;

	wire.shape = shape;
	if (LIKELY(parse_frame(&wire, the_control(), &packet) == PARSED_OTHER))
		return TC_ACT_UNSPEC;
	id = match_sender(wire, &packet, &sender);
	if (id == NO_ENDPOINT) {
		parse_again(wire, &packet);
		if (!may_match_further(the_control(), &packet.tuple))
			return TC_ACT_UNSPEC;
	} else if (sender == CALLER && shape_transport(shape) == IPPROTO_UDP &&
		   (verdict = take_in_datagram(wire, id)) != INTAKE_JOB) {
		return verdict;
	}
	job = job_begin();
	if (!job)
		return TC_ACT_UNSPEC;
	job->endpoint_id = id;
	job->sender = sender;
	parse_again(wire, &job->packet);
	return INTAKE_JOB;
}

FUNCTION take_in_any(struct __sk_buff *skb)
{
	const struct wire wire = wire_of_skb(skb);
	struct packet packet = {0};
	enum parsed parsed = parse_frame(&wire, the_control(), &packet);
	struct job *job = LIKELY(parsed == PARSED_OTHER) ? NULL : job_begin();

	if (!job)
		return TC_ACT_UNSPEC;
	job->packet = packet;
	if (parsed == PARSED_UNREACHABLE)
		return INTAKE_UNREACHABLE;
	FORGET();
	job->endpoint_id = match_sender(wire, &job->packet, &job->sender);
	return INTAKE_JOB;
}

/* Returns a verdict, or an enum intake. */
INLINE int take_in(struct __sk_buff *skb)
{
	const struct wire wire = wire_of_skb(skb);
	const enum shape shape = shape_of(&wire, the_control());

	return BY_SHAPE(shape, take_in_as, wire, take_in_any(skb));
}
