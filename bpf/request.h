/* The caller's data: finds the requests in it, and judges each before a byte of it passes. */
#pragma once

#include "cut.h"
#include "scan.h"

#define REQUEST_LINE_LEN (MAX_PATH_LEN + 12)

struct request_loop {
	struct __sk_buff *skb;
	struct scan *scan;
};

static long request_step(__u32 step UNUSED, struct request_loop *loop)
{
	struct scan *scan = loop->scan;
	int event = scan_step(loop->skb, scan, false);

	if (event == HTTP_REQUEST)
		scan->requests++;
	else if (event == HTTP_HEAD && scan->requests < 32)
		scan->heads |= 1U << scan->requests;
	else if (event == HTTP_CONNECT)
		scan->connect = true;
	else if (event == HTTP_PROVEN)
		scan->proven = true;
	return event < 0;
}

FUNCTION request_scan(struct __sk_buff *skb, struct scan *scan)
{
	struct request_loop loop = {skb, scan};

	return scan ? (int)bpf_loop(SCAN_STEPS, request_step, &loop, 0) : 0;
}

/* Whether the request at the start of the scan's window is for one of `exempt-paths`. The match
 * is exact, so "/health/../admin" is another path. */
FUNCTION request_is_exempt(const struct scan *scan, __u32 endpoint_id)
{
	struct scope scope;
	__u32 spaces = 0, at;
	__u64 hash;

	if (!scan || !scope_open(&scope, endpoint_id))
		return false;
	hash = scope.control->seed[0];
	for (at = 0; at < REQUEST_LINE_LEN; at++) {
		__u8 byte = scan->bytes[at];

		if (spaces && (byte == ' ' || byte == '?'))
			break;
		if (spaces)
			hash = hash_mix(hash, byte);
		else
			spaces = byte == ' ';
	}
	if (at >= scan->window_len)
		return false;
	for (int i = 0; i < MAX_EXEMPT_PATHS; i++)
		if (scope.rules->exempt_paths[i] == hash)
			return true;
	return false;
}

/* A forged answer is safe only where the caller waits for the first byte of its next one. */
INLINE enum manner request_manner(const struct packet *packet, const struct flow *flow)
{
	const struct http_reader *asking = &flow->side[CALLER].reader;
	const struct http_reader *answering = &flow->side[SERVER].reader;
	__u32 start = asking->state == HTTP_LOST ? packet->seq : asking->at;
	bool answered = answering->state == HTTP_LOST
				? !(flow->flags & FLOW_PIPELINED)
				: answering->state == HTTP_IDLE && answering->at == packet->ack;

	if (asking->state > HTTP_IDLE)
		return MUST_ADMIT; /* the segment also ends a request that was admitted */
	if (answered && !flow->pending &&
	    (start == packet->seq || !seq_before(flow->side[SERVER].ack, start)))
		return MAY_REFUSE;
	/* Dropped for now, it comes again when the answers before it are through. */
	return start == packet->seq && answering->state != HTTP_LOST ? MAY_DELAY : MUST_ADMIT;
}

INLINE void call_for_requests(struct call *call, const struct scope *scope, const struct flow *flow,
			      const struct scan *scan)
{
	bool may_be_http = scan->reader.state != HTTP_LOST || scan->proven ||
			   flow->flags & FLOW_HTTP || sees_requests(scope);

	*call = (struct call){.cost[METER_CALLS] = scan->requests, .generation = flow->generation};
	if (!(flow->flags & FLOW_PREPAID) || scan->requests > 1)
		call->stages |= STAGE_RATE | STAGE_BREAKER;
	if (may_be_http)
		call->stages |= STAGE_BREAKER;
	if (may_be_http && !(flow->slots & SLOT_INFLIGHT))
		call->stages |= STAGE_INFLIGHT | STAGE_SHED;
	if (flow->pending || scan->requests > 1)
		call->stages |= STAGE_PIPELINED;
	if (flow->flags & FLOW_OPENING && scan->requests == 1)
		call->stages |= STAGE_ADMITTED;
}

/* A request that could not be refused has been admitted over a limit. A stranger who does that
 * twice running is doing it on purpose. */
INLINE bool overdraws_again(const struct scope *scope, struct flow *flow, enum reason reason)
{
	bool again = flow->flags & FLOW_OVERDRAWN;

	flow->flags &= ~FLOW_OVERDRAWN;
	if (reason == REASON_NONE || !is_service(scope))
		return false;
	flow->flags |= FLOW_OVERDRAWN;
	return again;
}

FUNCTION request_judge(struct job *job, struct flow *flow, const struct scan *scan)
{
	struct side *caller, *server;
	struct scope scope;
	enum manner manner;
	enum reason reason;

	if (!job || !flow || !scan || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	caller = &flow->side[CALLER];
	server = &flow->side[SERVER];
	manner = request_manner(&job->packet, flow);
	call_for_requests(&job->call, &scope, flow, scan);
	/* Its handshake settled it: as a connection, or as a call that would have been refused. */
	if (!(job->call.stages & STAGE_BREAKER) ||
	    (flow->flags & (FLOW_OPENING | FLOW_SHADOW)) == (FLOW_OPENING | FLOW_SHADOW))
		return ACTION_PASS;
	if (scope.rules->exempt_paths[0] && scan->requests == 1 && scan->proven &&
	    scan->window_seq == job->packet.seq && caller->reader.state <= HTTP_IDLE &&
	    request_is_exempt(scan, job->endpoint_id))
		job->call.classes = CALLER_EXEMPT;

	reason = admit(job, manner);
	if (reason != REASON_NONE && manner == MAY_DELAY) {
		flow->flags |= FLOW_WAITING | FLOW_PIPELINED;
		return ACTION_DROP;
	}
	if (reason != REASON_NONE && manner == MAY_REFUSE) {
		bool http = scan->proven || scope.rules->protocol == PROTOCOL_HTTP ||
			    flow->flags & FLOW_HTTP ||
			    (sees_requests(&scope) && scan->reader.state != HTTP_LOST);

		caller->next =
			caller->reader.state == HTTP_LOST ? job->packet.seq : caller->reader.at;
		server->next = job->packet.ack;
		return flow_refuse(job, flow, reason, http ? FAREWELL_ANSWER : FAREWELL_RESET);
	}
	flow_receive(flow, job);
	if (overdraws_again(&scope, flow, reason)) {
		count_refusal(&scope, reason, job->call.client, scan->requests);
		return flow_refuse(job, flow, reason, FAREWELL_RESET);
	}
	if (manner != MAY_REFUSE || scan->requests > 1)
		flow->flags |= FLOW_PIPELINED;
	return ACTION_PASS;
}

/* Records that the segment's requests have passed. */
INLINE void request_begin(const struct scope *scope, const struct packet *packet, struct flow *flow,
			  const struct scan *scan)
{
	if (!(flow->flags & FLOW_SHADOW))
		count_admitted(scope, scan->requests);
	flow->flags &= ~(FLOW_OPENING | FLOW_PREPAID | FLOW_WAITING);
	/* A caller that does not pipeline has had all the answers so far. */
	if (flow->side[SERVER].reader.state == HTTP_LOST)
		http_restart(&flow->side[SERVER].reader, packet->ack);
}

FUNCTION request_read(struct __sk_buff *skb, struct job *job, struct flow *flow)
{
	const struct packet *packet;
	struct side *caller;
	struct scope scope;
	struct scan *scan;
	__u32 waiting;

	if (!job || !flow || !scope_open(&scope, job->endpoint_id))
		return ACTION_PASS;
	packet = &job->packet;
	caller = &flow->side[CALLER];
	waiting = flow->pending;
	if (caller->reader.state == HTTP_LOST ? seq_before(packet->seq, caller->next)
					      : !reader_wants(&caller->reader, packet)) {
		if (flow->flags & FLOW_WAITING && seq_before(caller->reader.at, packet->seq))
			return ACTION_DROP;
		goto passed;
	}
	scan = scan_begin(packet, &caller->reader);
	if (!scan)
		return ACTION_PASS;
	request_scan(skb, scan);
	/* A reader that is lost finds its way only at a whole request line. */
	if (caller->reader.state == HTTP_LOST && !scan->proven)
		goto passed;
	if (scan->proven || scope.rules->protocol == PROTOCOL_HTTP)
		flow->flags |= FLOW_HTTP;
	if (flow->side[SERVER].finished) {
		/* The server hung up on a new connection before the request could leave. */
		if (scan->proven && flow->flags & FLOW_OPENING) {
			call_end(flow, FAILURE_CLOSED);
			flow_schedule(flow, job->flow_id, scope.now_ns);
		}
		return ACTION_PASS;
	}
	if (scan->requests) {
		enum action action = request_judge(job, flow, scan);

		if (action != ACTION_PASS)
			return action;
		request_begin(&scope, packet, flow, scan);
	}
	flow->pending += scan->requests;
	if (UNLIKELY(scan->heads) && waiting < 32)
		flow->heads |= (__u64)scan->heads << waiting >> 1;
	flow->flags |= scan->connect ? FLOW_CONNECT : 0;
	caller->reader = scan->reader;
passed:
	/* The wait for an answer starts at the last byte of the first request in line. */
	if (flow->pending && (!waiting || flow->pending == 1) &&
	    seq_before(caller->next, packet->seq + packet->payload_len)) {
		flow->started_ns = clock_fine_ns(scope.control);
		flow_schedule(flow, job->flow_id, flow->started_ns);
	}
	return ACTION_PASS;
}
