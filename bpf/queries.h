/* A DNS query's question: what it asks, and the answer that refuses it. */
#pragma once

#include "job.h"
#include "readers/dns.h"

#define DNS_MAX_NAME 256
#define DNS_TYPE_AND_CLASS_LEN 4
#define DNS_MAX_QUESTION_END (DNS_HEADER_LEN + DNS_MAX_NAME + DNS_TYPE_AND_CLASS_LEN)

/* Bytes that shunt sends in a server's name. */
struct text {
	__u8 bytes[DNS_MAX_QUESTION_END + 16];
	__u32 len;
	__u32 question; /* a hash of a DNS query's name, whatever its case */
};

_Static_assert(sizeof(struct text) <= sizeof(struct scratch), "a text lives in the scratch map");

/* Loads the query that starts at `offset` in the payload, as far as the end of its question, to
 * text->bytes + 2. Returns whether it is one. */
FUNCTION query_load(struct __sk_buff *skb, const struct packet *packet, __u32 offset,
		    struct text *text)
{
	__u64 len, hash = 0;
	__u8 *message;

	if (!packet || !text || packet->payload_len <= offset)
		return false;
	message = text->bytes + 2;
	len = LESSER(packet->payload_len - offset, DNS_MAX_QUESTION_END) - 1;
	OPAQUE(len);
	if (len >= DNS_MAX_QUESTION_END ||
	    bpf_skb_load_bytes(skb, packet->payload_at + offset, message, len + 1) ||
	    !dns_is_query(message, len + 1))
		return false;
	UNROLLED
	for (__u32 at = DNS_HEADER_LEN; at < DNS_HEADER_LEN + DNS_MAX_NAME; at += 8) {
		__u64 word = word_at(message + at);
		__u32 before = bytes_before_below(word, 1);

		if (before == 8) {
			hash = hash_mix(hash, word | EACH_BYTE(0x20));
			continue;
		}
		text->question = hash_mix(hash, first_bytes(word | EACH_BYTE(0x20), before));
		text->len = at + before + 1 + DNS_TYPE_AND_CLASS_LEN;
		return text->len <= len + 1;
	}
	return false;
}

/* Ends a loaded query at its question, and puts its length in front as TCP wants. */
INLINE void query_frame(struct text *text)
{
	__u8 *message = text->bytes + 2;

	text->bytes[0] = text->len >> 8;
	text->bytes[1] = text->len;
	text->len += 2;
	message[9] = message[11] = 0;
}

/* The same, and makes it an answer with the error `code`. */
INLINE void query_answer(struct text *text, __u8 code)
{
	__u8 *message = text->bytes + 2;

	query_frame(text);
	message[2] = (DNS_IS_ANSWER | (message[2] << 8 & DNS_WANTS_RECURSION)) >> 8;
	message[3] = code;
}
