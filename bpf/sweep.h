/* What happens to a flow when no packet comes: timeouts, slow calls, vanished peers.
 *
 * The daemon only says when. The decision is taken here, under the flow's lock, so a caller gets
 * the real answer or the 504 and never both. */
#pragma once

#include "reply.h"
#include "turns.h"
#include "udp.h"

/* A shorter connect-timeout cannot wait for a second SYN as evidence. */
#define SYN_EVIDENCE_NS (1500 * MS_NS)
#define LONGEST_HANDSHAKE_NS (130 * SECOND_NS) /* Linux gives up by then */
#define PROBE_NS (5 * SECOND_NS)
#define STALL_NS (3 * SECOND_NS)
#define ANSWER_REPEAT_NS (200 * MS_NS)
#define MAX_PROMPTS 3
#define QUIET_S 3  /* before the ends of a flow in a crowded bulkhead are asked if they live */
#define ROOMY_S 55 /* the same where it has room */
#define IDLE_S 280 /* before an idle flow outside any bulkhead may be replaced */

enum visit {
	VISIT_QUIET,
	VISIT_PROMPT,
};

INLINE bool is_bypassed(const struct scope *scope, const struct flow *flow)
{
	return flow->flags & FLOW_EXEMPT ||
	       gate_state(gate_now(scope->control, scope->rules, scope->endpoint, scope->now_ns)) ==
		       STATE_FORCED_CLOSED;
}

/* Makes the flow a tombstone. It stays pinned until the caller has been told. */
INLINE enum visit time_out(const struct scope *scope, struct flow *flow, __u32 flow_id,
			   enum farewell farewell)
{
	call_clear(flow);
	flow_release(flow, CONNECTION_SLOTS);
	flow->phase = PHASE_CUT;
	flow->farewell = farewell;
	flow->reason = REASON_TIMEOUT;
	flow->prompts = 1;
	flow_set_due(flow_id, scope->now_ns + ANSWER_REPEAT_NS);
	return VISIT_PROMPT;
}

/* A caller that waits for an answer sends nothing, so a lost 504 must be sent again. */
INLINE enum visit visit_tombstone(const struct scope *scope, struct flow *flow, __u32 flow_id)
{
	if (flow->farewell != FAREWELL_ANSWER || caller_has_answer(flow) ||
	    flow->prompts++ > 2 * MAX_PROMPTS) {
		flow_unpin(flow, flow_id, scope->now_ns + TOMBSTONE_NS);
		return VISIT_QUIET;
	}
	flow_set_due(flow_id, scope->now_ns + ANSWER_REPEAT_NS * flow->prompts);
	return VISIT_PROMPT;
}

/* A probe that takes too long frees its place. Its outcome still counts if it comes. */
INLINE void visit_probe(const struct scope *scope, struct flow *flow, __u64 waited_ns,
			__u64 allowed_ns)
{
	if (waited_ns >= PROBE_NS && waited_ns > allowed_ns &&
	    waited_ns > scope->rules->slow_after_ns)
		flow_release(flow, SLOT_PROBE);
}

INLINE enum visit visit_handshake(const struct scope *scope, struct flow *flow, __u32 flow_id)
{
	__u64 waited_ns = call_waited_ns(flow, scope->now_ns);
	__u64 timeout_ns = scope->rules->connect_timeout_ns;
	bool unanswered;

	if (waited_ns < (timeout_ns ?: LONGEST_HANDSHAKE_NS)) {
		visit_probe(scope, flow, waited_ns, timeout_ns);
		flow_schedule(flow, flow_id, scope->now_ns);
		return VISIT_QUIET;
	}
	unanswered = flow->flags & FLOW_RETRIED || (timeout_ns && timeout_ns < SYN_EVIDENCE_NS);
	if (unanswered && timeout_ns && !has_rule(scope, RULE_OBSERVE) &&
	    !is_bypassed(scope, flow)) {
		call_count(flow, FAILURE_CONNECT_TIMEOUT, false);
		return time_out(scope, flow, flow_id, FAREWELL_RESET);
	}
	flow_retire(flow, flow_id, unanswered ? FAILURE_CONNECT_TIMEOUT : NO_OUTCOME,
		    scope->now_ns);
	flow->flags = (flow->flags | FLOW_REUSED) & ~FLOW_SEATED;
	return VISIT_QUIET;
}

/* A connection that has brought no request in time, or only one that nobody is known to answer. */
INLINE void settle(const struct scope *scope, struct flow *flow)
{
	__u32 result = call_result_of_connecting(scope, flow);

	if (result != NO_OUTCOME || flow->side[SERVER].finished) {
		bool prepaid = flow->flags & FLOW_PREPAID;

		if (flow->pending && flow->side[CALLER].reader.state == READER_LOST) {
			flow->protocol = PROTOCOL_OPAQUE;
			note_protocol(scope, PROTOCOL_OPAQUE);
		}
		call_end(flow, result);
		flow->flags |= prepaid ? FLOW_PREPAID : 0;
	} else if (flow->slots & SLOT_PROBE) {
		flow_release(flow, SLOT_PROBE);
		flow->generation = NO_SAY(flow->generation);
	}
	flow->flags |= flow->protocol || sees_requests(scope) ? FLOW_REUSED : 0;
}

/* Silence is believed of a DNS server only if its answers would be seen. */
INLINE __u32 result_of_silence(const struct scope *scope, const struct flow *flow)
{
	if (flow->flags & FLOW_HELLO)
		return FAILURE_HELLO_TIMEOUT;
	if (flow->protocol != PROTOCOL_DNS)
		return FAILURE_TIMEOUT;
	if (!(flow->flags & FLOW_REAL) && !is_service(scope) &&
	    scope->endpoint->protocol != PROTOCOL_DNS)
		return NO_OUTCOME;
	return scope->rules->timeout_ns ? FAILURE_TIMEOUT : FAILURE_DNS_UNANSWERED;
}

/* Returns whether the call has timed out and its connection is to be cut. */
FUNCTION visit_call(struct flow *flow, __u64 now_ns)
{
	__u64 waited_ns, allowed_ns;
	const struct rules *rules;
	struct scope scope;
	__u32 result;

	if (!flow || !scope_open(&scope, flow->endpoint_id))
		return false;
	scope.now_ns = now_ns;
	rules = scope.rules;
	waited_ns = call_waited_ns(flow, now_ns);
	allowed_ns = call_allowance_ns(rules, flow);
	visit_probe(&scope, flow, waited_ns, allowed_ns);
	/* The caller has yet to get the SYN-ACK. */
	if (flow->flags & FLOW_OPENING && !(flow->flags & FLOW_REAL) && flow->side[SERVER].heard_s)
		return false;
	if (turn_in_doubt(flow) && waited_ns >= SETTLE_NS) {
		call_end(flow, NO_OUTCOME);
		flow->flags |= FLOW_REUSED;
		return false;
	}
	if (!flow_awaits_answer(&scope, flow)) {
		if ((!flow->pending || !(flow->flags & FLOW_PROVEN)) &&
		    waited_ns >= SETTLE_NS - 8 * scope.control->tick_ns)
			settle(&scope, flow);
		return false;
	}
	if (flow->flags & FLOW_COUNTED)
		return false;
	call_note_slow(&scope, flow, waited_ns);
	if (!allowed_ns && !rules->slow_after_ns && waited_ns >= STALL_NS)
		scope.endpoint->stalled_s = clock_seconds(now_ns);
	if (!allowed_ns || waited_ns < allowed_ns || is_bypassed(&scope, flow))
		return false;
	result = result_of_silence(&scope, flow);
	call_count(flow, result, false);
	flow_release(flow, CALL_SLOTS);
	return !(rules->flags & RULE_OBSERVE) &&
	       (result == FAILURE_TIMEOUT || result == FAILURE_HELLO_TIMEOUT);
}

INLINE enum visit visit_query(const struct scope *scope, struct flow *flow, __u32 flow_id)
{
	__u64 allowed_ns = call_allowance_ns(scope->rules, flow) ?: DATAGRAM_WAIT_NS;
	bool timed_out = visit_call(flow, scope->now_ns);

	if (call_waited_ns(flow, scope->now_ns) < allowed_ns) {
		flow_schedule(flow, flow_id, scope->now_ns);
		return VISIT_QUIET;
	}
	flow_retire(flow, flow_id, NO_OUTCOME, scope->now_ns + SECOND_NS);
	return timed_out && flow->link.ifindex &&
			       (flow->flags & FLOW_REAL || may_reply_to_stranger(scope->control))
		       ? VISIT_PROMPT
		       : VISIT_QUIET;
}

/* Whether `cut: all` ends the connection now. HTTP, Redis and DNS are refused in words instead. */
INLINE bool is_cut_down(const struct scope *scope, const struct flow *flow)
{
	enum breaker_state state =
		gate_state(gate_now(scope->control, scope->rules, scope->endpoint, scope->now_ns));
	enum protocol protocol = flow->protocol ?: flow->flags & FLOW_PROVEN ? PROTOCOL_HTTP
					 : expected_protocol(scope) ?: PROTOCOL_OPAQUE;

	return scope->rules->cut == CUT_ALL && !has_rule(scope, RULE_OBSERVE) &&
	       (state == STATE_OPEN || state == STATE_FORCED_OPEN) &&
	       (protocol > PROTOCOL_DNS || flow->flags & FLOW_UNREAD) &&
	       !(match_caller(scope, &flow->tuple.ip[CALLER]) & CALLER_EXEMPT);
}

/* How long the flow may be silent before its ends are asked; 0 if its slots stand in no one's way.
 */
INLINE __u32 patience_s(const struct scope *scope, const struct flow *flow)
{
	const struct rules *rules = scope->rules;

	if (flow->slots & SLOT_INFLIGHT)
		return QUIET_S;
	if (flow->slots & SLOT_CLIENT && rules->client_max_connections) {
		const struct client_set *set = client_set_of(flow->client);

		if (set && 2 * set->connections[client_way(flow->client)] >=
				   (__s64)rules->client_max_connections)
			return QUIET_S;
	}
	if (!(flow->slots & SLOT_CONNECTION) ||
	    !(rules->max_connections | rules->client_max_connections))
		return 0;
	return rules->max_connections &&
			       2 * scope->circuit->usage.connections >= rules->max_connections
		       ? QUIET_S
		       : ROOMY_S;
}

INLINE enum visit visit_open(const struct scope *scope, struct flow *flow, __u32 flow_id)
{
	const struct side *caller = &flow->side[CALLER], *server = &flow->side[SERVER];
	__u32 patience, heard_s = LESSER(caller->heard_s, server->heard_s ?: caller->heard_s);
	__s32 silent_s = clock_seconds(scope->now_ns) - heard_s;
	enum visit visit = VISIT_QUIET;

	if (is_cut_down(scope, flow))
		return time_out(scope, flow, flow_id, FAREWELL_RESET);
	if (flow_has_call(flow) && visit_call(flow, scope->now_ns)) {
		bool unanswered = flow->protocol <= PROTOCOL_HTTP && flow->flags & FLOW_PROVEN &&
				  server->reader.state == READER_IDLE &&
				  server->reader.at == server->next && flow->pending == 1;

		return time_out(scope, flow, flow_id,
				unanswered ? FAREWELL_ANSWER : FAREWELL_RESET);
	}
	patience = patience_s(scope, flow);
	if (silent_s < (__s32)(patience ?: IDLE_S)) {
		flow->prompts = 0;
	} else if (flow->prompts < MAX_PROMPTS &&
		   (patience || flow_has_call(flow) || scope->rules->cut == CUT_ALL)) {
		flow->prompts++;
		visit = VISIT_PROMPT;
	} else {
		/* Should it speak again after all, it is counted again. */
		flow_retire(flow, flow_id, NO_OUTCOME, scope->now_ns);
		flow->flags &= ~FLOW_SEATED;
		flow->prompts = 0;
		return VISIT_QUIET;
	}
	flow_schedule(flow, flow_id, scope->now_ns);
	return visit;
}

/* The flow is locked. */
FUNCTION visit(struct flow *flow, __u32 flow_id)
{
	struct scope scope;

	if (!flow)
		return VISIT_QUIET;
	if (!(flow->flags & FLOW_PINNED) || !scope_open(&scope, flow->endpoint_id) ||
	    scope.endpoint->serial != flow->endpoint_serial ||
	    scope.rules->serial != flow->circuit_serial) {
		flow_release(flow, CONNECTION_SLOTS | CALL_SLOTS);
		flow_unpin(flow, flow_id, 0);
		return VISIT_QUIET;
	}
	scope.now_ns = clock_fine_ns(scope.control);
	switch (flow->phase) {
	case PHASE_HANDSHAKE:
		return visit_handshake(&scope, flow, flow_id);
	case PHASE_OPEN:
		return visit_open(&scope, flow, flow_id);
	case PHASE_QUERY:
		return visit_query(&scope, flow, flow_id);
	case PHASE_DATAGRAMS:
		udp_sweep(&scope, flow, flow_id);
		return VISIT_QUIET;
	default:
		return visit_tombstone(&scope, flow, flow_id);
	}
}

/* Makes the blank frame the flow's prompt: see looks_like_prompt() and question_prompt(). */
FUNCTION write_prompt(struct __sk_buff *skb, const struct flow *flow, struct text *text)
{
	struct job job = {0};
	const struct side *sender;
	struct segment prompt;

	if (!flow || bpf_skb_store_bytes(skb, 0, flow->link.header, sizeof(flow->link.header), 0))
		return SWEEP_DONE;
	sender = flow->link.sender == CALLER ? &flow->side[CALLER] : &flow->side[SERVER];
	prompt = (struct segment){.seq = sender->next - 1, .ack = sender->ack, .flags = TCP_ACK};
	job.to[CALLER] = job.to[SERVER] = prompt;
	job.packet.tuple = flow->tuple;
	job.packet.ipv6 = !ip_is_ipv4(&flow->tuple.ip[SERVER]);
	job.packet.ip_at = flow->link.header_len;
	job.packet.transport_at = job.packet.ip_at + ip_header_len(&job.packet);
	if (write_segment(skb, &job, flow->link.sender == CALLER ? SERVER : CALLER, SCRATCH_PROMPT,
			  text))
		return SWEEP_DONE;
	skb->cb[0] = flow->link.ifindex;
	return flow->link.ifindex == LOOPBACK_IFINDEX ? SWEEP_SEND_IP : SWEEP_SEND_FRAME;
}

INLINE enum sweep_result sweep(struct __sk_buff *skb, __u32 flow_id)
{
	enum sweep_result result = SWEEP_DONE;
	struct flow *flow = flow_at(flow_id);

	if (!flow || !flow_lock(flow))
		return SWEEP_DONE;
	if (visit(flow, flow_id) == VISIT_PROMPT) {
		struct text *text =
			flow->phase == PHASE_QUERY ? question_prompt(flow, flow_id) : NULL;

		if (text || flow->phase != PHASE_QUERY) {
			flow->flags |= FLOW_PROMPTED;
			result = write_prompt(skb, flow, text);
		}
	}
	if (flow->phase == PHASE_QUERY && !(flow->flags & FLOW_PINNED))
		question_forget(flow, flow_id);
	flow_unlock(flow);
	return result;
}
