/* XDP: drops, before the kernel spends anything on it, what TC would drop in silence. */
#pragma once

#include "connect.h"

/* An admitted SYN may come again. The flow is read without its lock: TC has the last word. */
INLINE bool syn_was_admitted(struct wire wire, const struct scope *scope, struct packet packet)
{
	const struct flow *flow;

	/* An upstream's connections count from their SYN on, and a tripped one soon has none. */
	if (!is_service(scope) && !LOAD(scope->circuit->usage.connections))
		return false;
	FORGET();
	parse_again(wire, &packet);
	flow = flow_at(flow_find(scope, &packet.tuple));
	return flow && syn_is_repeat(scope, &packet, flow);
}

INLINE bool replies_are_spent(const struct scope *scope)
{
	return bucket_wait_ns(LOAD(scope->control->reply_bucket), &scope->control->reply_limit,
			      scope->now_ns);
}

INLINE int xdp_police(struct wire wire, const struct scope *scope, struct packet packet)
{
	struct call call = {0};
	enum reason reason;

	parse_again(wire, &packet);
	if (packet.cut || has_rule(scope, RULE_OBSERVE))
		return XDP_PASS;
	call_for_packet(&call, &packet, 1);
	if (is_syn(&packet))
		call_for_syn(&call, scope, &packet);
	else if (packet.tuple.transport == IPPROTO_TCP && !has_rule(scope, RULES_VOLUME))
		return XDP_PASS;
	if (packet.tuple.transport == IPPROTO_TCP && scope->possible != RULES_PLAIN)
		call.stages = BLURRED(call.stages);
	reason = policy_check(scope, &call, &packet.tuple.ip[CALLER]);
	if (reason == REASON_NONE ||
	    (!refusal_is_silent(scope, &packet, reason) && !replies_are_spent(scope)))
		return XDP_PASS;
	if (is_syn(&packet) && !reason_is_volume(reason) && syn_was_admitted(wire, scope, packet))
		return XDP_PASS;
	note_called(scope);
	count_refusal(scope, reason, call.client, 1);
	return XDP_DROP;
}

INLINE int xdp_judge_as(struct wire wire, enum shape shape)
{
	const struct control *control = the_control();
	struct packet packet = {0};
	struct scope scope;
	__u32 id;

	wire.shape = shape;
	if (parse_frame(&wire, control, &packet) != PARSED_PORTS)
		return XDP_PASS;
	id = match_exact(control, &packet.tuple, SERVER);
	if (UNLIKELY(id == NO_ENDPOINT)) {
		parse_again(wire, &packet);
		/* An answer from an endpoint is no call, whatever prefix it goes to. */
		if (!has_prefix_port(control, &packet.tuple) ||
		    match_exact(control, &packet.tuple, CALLER) != NO_ENDPOINT)
			return XDP_PASS;
		id = match_prefix(control, &packet.tuple);
	}
	if (!scope_open(&scope, id))
		return XDP_PASS;
	return shape ? BY_RULES(&scope, RULES_PLAIN, xdp_police(wire, &scope, packet))
		     : xdp_police(wire, &scope, packet);
}

FUNCTION xdp_judge_any(struct xdp_md *xdp)
{
	return xdp_judge_as(wire_of_xdp(xdp), SHAPE_ANY);
}

INLINE int xdp_judge(struct xdp_md *xdp)
{
	const struct wire wire = wire_of_xdp(xdp);
	const enum shape shape = shape_of(&wire, the_control());

	return BY_SHAPE(shape, xdp_judge_as, wire, xdp_judge_any(xdp));
}
