/* Datagrams: each is a call, a reply is a success, and port unreachable is a failure.
 * A DNS query is a request too, with a deadline and an error code. */
#pragma once

#include "overdue.h"

/* How long after the last datagram a reply or an error is still believed. */
#define DATAGRAM_WAIT_NS (5 * SECOND_NS)
#define MAX_PENDING_DATAGRAMS 1000

/* Gives the job's tuple the id of the DNS message in its payload, and returns its flags, or -1. */
INLINE int udp_take_query_id(struct __sk_buff *skb, struct job *job)
{
	__be16 header[2];

	if (bpf_skb_load_bytes(skb, job->packet.payload_at, header, sizeof(header)))
		return -1;
	job->packet.tuple.is_query = true;
	job->packet.tuple.query_id = header[0];
	return bpf_ntohs(header[1]);
}

INLINE bool may_be_dns(const struct scope *scope)
{
	return !scope->rules->protocol || scope->rules->protocol == PROTOCOL_DNS;
}

/* Rules out most other datagrams with no call. */
INLINE bool may_be_query(const struct wire *wire, const struct packet *packet)
{
	const __u8 *header =
		wire_in_place(wire, packet->payload_at & MAX_HEADERS_LEN, DNS_HEADER_LEN);

	return packet->payload_len > DNS_HEADER_LEN &&
	       (!header || dns_is_query(header, packet->payload_len));
}

/* Notes in the job whether the caller's datagram is a DNS query. */
FUNCTION udp_recognise(struct __sk_buff *skb, struct job *job)
{
	struct text *text = (void *)scratch_at(SCRATCH_TEXT);

	if (!job || !text || !query_load(skb, &job->packet, 0, text))
		return 0;
	job->packet.tuple.is_query = true;
	job->packet.tuple.query_id = *(__be16 *)(text->bytes + 2);
	job->question = text->question;
	job->protocol = PROTOCOL_DNS;
	return 0;
}

/* A query is a request with a flow to itself. Sent again, it is the same call. */
INLINE void query_sent(struct __sk_buff *skb, const struct scope *scope, const struct job *job,
		       struct flow *flow)
{
	if (flow->pending) {
		slots_return(scope->circuit, scope->endpoint, job->call.slots, NO_CLIENT,
			     job->call.generation);
		return;
	}
	flow_receive(flow, job);
	flow->phase = PHASE_QUERY;
	flow->protocol = PROTOCOL_DNS;
	flow->flags |= FLOW_PROVEN | (job->caller_is_real ? FLOW_REAL : 0);
	flow->pending = 1;
	flow->token = job->question;
	flow->started_ns = clock_fine_ns(scope->control);
	flow_schedule(flow, job->flow_id, flow->started_ns);
	if (scope->rules->timeout_ns)
		question_keep(skb, job, flow);
}

/* Remembers an admitted datagram in the job's flow, which is locked if there is one. */
FUNCTION udp_sent(struct __sk_buff *skb, struct job *job)
{
	struct scope scope;
	struct flow *flow;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	if (job->flow_id == NO_FLOW)
		flow_add(job);
	flow = flow_at(job->flow_id);
	if (!flow) {
		slots_return(scope.circuit, scope.endpoint, job->call.slots, NO_CLIENT,
			     job->call.generation);
		return ACTION_PASS;
	}
	if (job->packet.tuple.is_query) {
		query_sent(skb, &scope, job, flow);
		return ACTION_PASS;
	}
	if (flow->generation != job->call.generation ||
	    scope.now_ns > flow->started_ns + DATAGRAM_WAIT_NS)
		flow->pending = 0;
	flow_receive(flow, job);
	flow->phase = PHASE_DATAGRAMS;
	flow->pending += flow->pending < MAX_PENDING_DATAGRAMS;
	if (flow->slots & SLOT_PROBE) {
		flow_pin(flow, job->flow_id);
		flow_set_due(job->flow_id, scope.now_ns + SETTLE_NS);
	} else if (flow->flags & FLOW_PINNED || scope.now_ns >> 30 != flow->started_ns >> 30) {
		flow_unpin(flow, job->flow_id, scope.now_ns + 3 * SECOND_NS);
	}
	flow->started_ns = scope.now_ns;
	return ACTION_PASS;
}

/* The job is a reply, or with `unreachable` the datagram that an ICMP error quotes. */
FUNCTION udp_answered(struct __sk_buff *skb, struct job *job, bool unreachable)
{
	enum failure failure = unreachable ? FAILURE_PORT_UNREACHABLE : FAILURE_NONE;
	struct scope scope;
	struct flow *flow;
	int flags;

	if (!job || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	flags = may_be_dns(&scope) ? udp_take_query_id(skb, job) : -1;
	if (flags >= 0 && (unreachable || flags & DNS_IS_ANSWER) && flow_open(job) == FLOW_LOCKED) {
		flow = flow_at(job->flow_id);
		if (!flow || !flow->pending)
			return ACTION_PASS;
		if (!unreachable)
			note_protocol(&scope, PROTOCOL_DNS);
		call_count(flow, failure ?: dns_failure(flags), !unreachable);
		call_clear(flow);
		flow_unpin(flow, job->flow_id, 0);
		question_forget(flow, job->flow_id);
		return ACTION_PASS;
	}
	job->packet.tuple.is_query = false;
	job->packet.tuple.query_id = 0;
	flow = flow_open(job) == FLOW_LOCKED ? flow_at(job->flow_id) : NULL;
	if (!flow || !flow->pending || scope.now_ns > flow->started_ns + DATAGRAM_WAIT_NS)
		return ACTION_PASS;
	flow->pending--;
	outcome_count(job->endpoint_id, flow->generation,
		      failure ? OUTCOME_FAILED : OUTCOME_SUCCEEDED, failure);
	return ACTION_PASS;
}

/* Many servers never reply, so a probe that drew no error has passed. One goes at each sweep. */
INLINE void udp_sweep(const struct scope *scope, struct flow *flow, __u32 flow_id)
{
	if (flow->pending && flow->slots & SLOT_PROBE) {
		flow->pending--;
		outcome_count(scope->endpoint_id, flow->generation, OUTCOME_SUCCEEDED,
			      FAILURE_NONE);
		flow_set_due(flow_id, scope->now_ns);
	} else {
		flow->slots = 0;
		flow_unpin(flow, flow_id, scope->now_ns);
	}
}
