/* TLS, where a call is a turn: tells the server's answer from the other records that it sends. */
#pragma once

#include "call.h"
#include "readers/tls.h"

/* A TLS 1.3 server sends session tickets when the handshake ends, so they often follow the first
 * request and look like its answer. They are a run of records of one size, which is steady for an
 * endpoint. A run is kept as (count << 12 | size). */
#define TICKET_ONE (1 << 12)
#define TICKET_SIZE(run) ((run) % TICKET_ONE)
#define TICKET_MIN_SIZE 55
#define TICKETS_MAX 4
#define TICKETS_OVER 0xffff

#define TLS_13_ALERT_SIZE (TLS_13_OVERHEAD + 2)

INLINE bool tickets_known(const struct lessons *lessons, __u16 run)
{
	for (int i = 0; i < 2; i++)
		if (TICKET_SIZE(lessons->tickets[i]) == TICKET_SIZE(run) &&
		    lessons->tickets[i] >= run)
			return true;
	return false;
}

/* Two are kept, as a resumed session gets other tickets than a new one. */
INLINE void tickets_learn(struct lessons *lessons, __u16 run)
{
	if (tickets_known(lessons, run))
		return;
	if (TICKET_SIZE(lessons->tickets[0]) != TICKET_SIZE(run))
		lessons->tickets[1] = lessons->tickets[0];
	lessons->tickets[0] = run;
}

/* `unasked` is whether the server sent the record before it had any request. */
INLINE bool is_ticket(struct lessons *lessons, struct flow *flow, __u32 size, bool unasked)
{
	__u16 run = flow->tickets;

	if (size >= TICKET_MIN_SIZE && size < TICKET_ONE && run < TICKETS_MAX * TICKET_ONE &&
	    (!run || TICKET_SIZE(run) == size)) {
		flow->tickets = run = (run | size) + TICKET_ONE;
		if (unasked || run >= 2 * TICKET_ONE)
			tickets_learn(lessons, run);
		return tickets_known(lessons, run);
	}
	/* The real answer has come, in the same turn, so what came first was not it. */
	if (run && size > tls_ping_size(0))
		tickets_learn(lessons, run);
	flow->tickets = TICKETS_OVER;
	return false;
}

/* A closing record, a ping, or gRPC's window update and ping: or else a very short answer. Such a
 * record leaves the turn in doubt, with no deadline, until the caller shows which it was. */
INLINE bool may_be_control(__u32 size, __u8 caller_flags)
{
	return size == TLS_13_ALERT_SIZE || size == tls_ping_size(caller_flags) ||
	       (caller_flags & TLS_LIKE_HTTP2 &&
		size == tls_ping_size(caller_flags) + HTTP2_UPDATE_LEN);
}

#define NO_ANSWER (NO_OUTCOME - 1)

/* What a record does to the call: FAILURE_NONE or NO_ANSWER. */
FUNCTION turn_record(const struct job *job, struct flow *flow, __u64 header)
{
	__u32 size = tls_size(header);
	struct lessons *lessons;
	struct scope scope;
	__u8 caller_flags;
	bool asked;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return NO_ANSWER;
	if (flow->flags & FLOW_HELLO) {
		if (header & TLS_NAMES_SHA_256 && flow->side[CALLER].reader.flags & READER_FRESH)
			flow->side[CALLER].reader.flags |= TLS_SHA_256;
		return FAILURE_NONE;
	}
	caller_flags = flow->side[CALLER].reader.flags;
	if (tls_type(header) != TLS_DATA || caller_flags & READER_FRESH)
		return NO_ANSWER;
	asked = flow->pending && seq_before(flow->token, job->packet.ack);
	lessons = lessons_of(&scope);
	if (lessons && flow->tickets != TICKETS_OVER && !(caller_flags & TLS_VERSION_12) &&
	    is_ticket(lessons, flow, size, flow->flags & FLOW_OPENING || (flow->pending && !asked)))
		return NO_ANSWER;
	if (size == tls_ping_size(caller_flags) && flow->flags & FLOW_PINGED) {
		flow->flags &= ~FLOW_PINGED;
		return NO_ANSWER;
	}
	if (!asked)
		return NO_ANSWER;
	if (!may_be_control(size, caller_flags))
		return FAILURE_NONE;
	flow->flags |= FLOW_PATIENT;
	flow_release(flow, SLOT_INFLIGHT);
	return NO_ANSWER;
}

INLINE bool turn_in_doubt(const struct flow *flow)
{
	return flow->protocol == PROTOCOL_TLS && flow->flags & FLOW_PATIENT;
}

/* The caller speaks next. It acknowledges a ping, and asks again only after an answer. */
FUNCTION turn_resolve(const struct job *job, struct flow *flow)
{
	struct scope scope;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id) ||
	    job->packet.payload_len <= tls_own_ping_size(flow->side[CALLER].reader.flags))
		return 0;
	call_end(flow, FAILURE_NONE);
	flow->flags |= FLOW_REUSED;
	return flow_schedule(flow, job->flow_id, scope.now_ns);
}

/* The caller has sent a ping, or has acknowledged one: then its request is still unanswered. */
INLINE void turn_ping(struct flow *flow)
{
	if (turn_in_doubt(flow))
		flow->flags &= ~FLOW_PATIENT;
	else
		flow->flags |= FLOW_PINGED;
}

/* The server has answered the ClientHello. Where turns are seen, the call goes on: the handshake
 * and the first request have one outcome. Returns whether that is so. */
INLINE bool turn_after_hello(const struct scope *scope, struct flow *flow)
{
	if (!(flow->flags & FLOW_HELLO) || !sees_turns(scope))
		return false;
	flow->flags &= ~FLOW_HELLO;
	flow->flags |= FLOW_OPENING | FLOW_PREPAID | FLOW_TALLIED;
	flow->pending = 0;
	flow->started_ns = scope->now_ns;
	flow_release(flow, SLOT_INFLIGHT);
	return true;
}
