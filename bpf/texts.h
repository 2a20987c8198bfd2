/* What a refused or timed-out caller is told, in its own protocol. */
#pragma once

#include "queries.h"

#define AS_REASON_NAME(constant, name) name,
static const char reason_names[REASON_TIMEOUT + 1][24] = {REASONS(AS_REASON_NAME)[REASON_TIMEOUT] =
								  "timeout"};
static const char http_refusal[] = "HTTP/1.1 %s\r\nRetry-After: %u\r\nShunt-Reason: %s\r\n"
				   "Content-Length: 0\r\nConnection: close\r\n\r\n";
static const char http_timeout[] = "HTTP/1.1 504 Gateway Timeout\r\nShunt-Reason: %s\r\n"
				   "Content-Length: 0\r\nConnection: close\r\n\r\n";
static const char too_many[] = "429 Too Many Requests";
static const char unavailable[] = "503 Service Unavailable";
static const char redis_refusal[] = "-ERR refused by shunt, retry after %u s (%s)\r\n";

/* Writes the answer to the job's packet, which is still whole. Returns whether there is one. */
FUNCTION text_write(struct __sk_buff *skb, const struct job *job, struct text *text)
{
	__u64 reason, values[3];
	long size;

	if (!job || !text)
		return false;
	if (job->protocol == PROTOCOL_DNS) {
		if (!query_load(skb, &job->packet,
				job->packet.tuple.transport == IPPROTO_TCP ? 2 : 0, text))
			return false;
		query_answer(text, job->reason == REASON_TIMEOUT ? DNS_SERVFAIL : DNS_REFUSED);
		return true;
	}
	reason = job->reason;
	OPAQUE(reason);
	if (reason > REASON_TIMEOUT)
		return false;
	values[0] = (long)(reason_is_rate(reason) ? too_many : unavailable);
	values[1] = job->retry_s;
	values[2] = (long)reason_names[reason];
	if (reason == REASON_TIMEOUT)
		size = bpf_snprintf((char *)text->bytes, sizeof(text->bytes), http_timeout,
				    values + 2, 8);
	else if (job->protocol == PROTOCOL_REDIS)
		size = bpf_snprintf((char *)text->bytes, sizeof(text->bytes), redis_refusal,
				    values + 1, 16);
	else
		size = bpf_snprintf((char *)text->bytes, sizeof(text->bytes), http_refusal, values,
				    24);
	text->len = size - 1;
	return size > 0;
}
