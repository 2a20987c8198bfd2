/* DNS (RFC 1035): its header, and its framing over TCP. queries.h has the rest. */
#pragma once

#include "reader.h"

#define DNS_HEADER_LEN 12
#define DNS_IS_ANSWER 0x8000
#define DNS_OPCODE 0x7800
#define DNS_WANTS_RECURSION 0x0100
#define DNS_RCODE 0x000f
#define DNS_SERVFAIL 2
#define DNS_REFUSED 5

enum dns_state {
	DNS_LENGTH = READER_OWN,
};

/* A standard query: one question, no answer, and at most a few extras such as EDNS. */
INLINE bool dns_is_query(const __u8 *header, __u32 len)
{
	__u64 word = word_at(header);

	return len >= DNS_HEADER_LEN + 5 &&
	       !(big16(word, 2) & (DNS_IS_ANSWER | DNS_OPCODE | DNS_RCODE)) &&
	       big32(word, 4) == 1 << 16 && !header[8] && header[9] <= 1 && !header[10] &&
	       header[11] <= 2;
}

INLINE enum failure dns_failure(__u16 flags)
{
	return (flags & DNS_RCODE) == DNS_SERVFAIL  ? FAILURE_DNS_SERVFAIL
	       : (flags & DNS_RCODE) == DNS_REFUSED ? FAILURE_DNS_REFUSED
						    : FAILURE_NONE;
}

INLINE bool dns_recognise(struct sample sample)
{
	__u32 len = big16(word_at(sample.bytes), 0);

	return !sample.answer && len + 2 <= sample.len && dns_is_query(sample.bytes + 2, len);
}

INLINE enum event dns_step(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	const __u32 gathered = answer ? 6 : 2; /* the length, and an answer's id and flags */

	if (reader->state == READER_IDLE) {
		reader->state = DNS_LENGTH;
		return answer ? EVENT_NONE : EVENT_REQUEST;
	}
	if (!reader_gather(reader, word_at(bytes), len, gathered))
		return EVENT_NONE;
	reader_jump(reader, big16(reader->number, 0) + 2 - gathered, READER_IDLE);
	if (big16(reader->number, 0) < DNS_HEADER_LEN ||
	    (answer && !(big16(reader->number, 4) & DNS_IS_ANSWER)))
		reader->state = READER_LOST;
	if (!answer || reader->state == READER_LOST)
		return EVENT_NONE;
	return EVENT_ANSWER | dns_failure(big16(reader->number, 4));
}
