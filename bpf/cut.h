/* Ends a connection from the middle, and keeps a tombstone that tells both ends so. */
#pragma once

#include "call.h"

#define TOMBSTONE_NS (60 * SECOND_NS)

/* The caller's sequence numbers up to `caller_end` are acknowledged, so that it stops sending. */
INLINE void tell_caller(struct job *job, const struct flow *flow, __u32 caller_end)
{
	job->to[CALLER] = (struct segment){.seq = flow->side[SERVER].next, .ack = caller_end};
	job->reason = flow->reason;
	job->protocol = flow->protocol;
	job->retry_s = flow->retry_s;
	if (flow->farewell == FAREWELL_RESET) {
		job->to[CALLER].flags = TCP_RST | TCP_ACK;
	} else if (flow->farewell == FAREWELL_ANSWER) {
		job->to[CALLER].flags = TCP_FIN | TCP_PSH | TCP_ACK;
		job->to[CALLER].window = 0xffff;
	}
}

INLINE enum action tell_both(struct job *job, const struct flow *flow, __u32 caller_end)
{
	tell_caller(job, flow, caller_end);
	job->to[SERVER] = (struct segment){.seq = flow->side[CALLER].next, .flags = TCP_RST};
	return ACTION_REPLY;
}

/* A reset for the packet's sender, with the number that it expects (RFC 9293, section 3.10.7). */
INLINE enum action reset_sender(struct job *job)
{
	const struct packet *packet = &job->packet;
	struct segment reset = {.seq = packet->ack, .flags = TCP_RST};

	if (!(packet->flags & TCP_ACK))
		reset = (struct segment){.ack = packet->seq + 1, .flags = TCP_RST | TCP_ACK};
	if (job->sender == CALLER)
		job->to[CALLER] = reset;
	else
		job->to[SERVER] = reset;
	return ACTION_REPLY;
}

INLINE __u16 retry_seconds(const struct call *call)
{
	/* An operator's trip has no end to wait for. */
	if (call->wait_ns > 0xffff * SECOND_NS)
		return 60;
	return (call->wait_ns + SECOND_NS - 1) / SECOND_NS ?: 1;
}

/* Refuses the call in the job's packet, and with it the connection. Each side's `next` must be
 * the number that the other expects. */
FUNCTION flow_refuse(struct job *job, struct flow *flow, enum reason reason, enum farewell farewell)
{
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return ACTION_DROP;
	call_clear(flow);
	flow_release(flow, CONNECTION_SLOTS);
	flow_unpin(flow, job->flow_id, scope.now_ns + TOMBSTONE_NS);
	flow->phase = PHASE_CUT;
	flow->farewell = has_rule(&scope, RULE_DROP) ? FAREWELL_SILENCE : farewell;
	flow->reason = reason;
	flow->retry_s = retry_seconds(&job->call);
	return tell_both(job, flow, packet_end(&job->packet));
}

INLINE bool caller_has_answer(const struct flow *flow)
{
	return seq_before(flow->side[SERVER].next, flow->side[CALLER].ack);
}

/* Nothing passes a tombstone. */
INLINE enum action tombstone_packet(struct job *job, struct flow *flow)
{
	const struct packet *packet = &job->packet;

	if (packet->flags & TCP_RST)
		return ACTION_DROP;
	if (job->sender == SERVER || flow->farewell == FAREWELL_RESET)
		return reset_sender(job);
	flow->side[CALLER].ack = packet->ack;
	if (flow->farewell == FAREWELL_SILENCE || packet_end(packet) == packet->seq)
		return ACTION_DROP;

	tell_caller(job, flow, packet_end(packet));
	if (caller_has_answer(flow)) {
		/* The rest of a large request: the caller reads only once it has sent it all. */
		job->to[CALLER].seq = packet->ack;
		job->to[CALLER].flags = TCP_ACK;
	}
	return ACTION_REPLY;
}
