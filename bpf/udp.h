/* Datagrams: each is a call, a reply is a success, and port unreachable is a failure. */
#pragma once

#include "call.h"

/* How long after the last datagram a reply or an error is still believed. */
#define DATAGRAM_WAIT_NS (5 * SECOND_NS)
#define MAX_PENDING_DATAGRAMS 1000

/* Remembers an admitted datagram in the job's flow, which is locked if there is one. */
FUNCTION udp_sent(struct job *job)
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

INLINE void udp_outcome(const struct scope *scope, struct flow *flow, enum failure failure)
{
	if (!flow->pending || scope->now_ns > flow->started_ns + DATAGRAM_WAIT_NS)
		return;
	flow->pending--;
	outcome_count(scope->endpoint_id, flow->generation,
		      failure ? OUTCOME_FAILED : OUTCOME_SUCCEEDED, failure);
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
