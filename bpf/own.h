/* The daemon's own connections: they meet no stage, and are neither calls nor outcomes. */
#pragma once

#include "connect.h"

/* A service's SYN-ACK would start a flow, so the daemon's SYN leaves one that is never read. */
FUNCTION own_packet(struct __sk_buff *skb, struct job *job)
{
	struct flow *flow;

	if (!job || job->sender != CALLER || job->packet.tuple.transport != IPPROTO_TCP ||
	    !is_syn(&job->packet) || flow_open(job) == FLOW_BUSY)
		return TC_ACT_UNSPEC;
	flow = flow_start(skb, job) ? flow_at(job->flow_id) : NULL;
	if (flow)
		flow->phase = PHASE_OWN;
	flow_close_job(job);
	return TC_ACT_UNSPEC;
}
