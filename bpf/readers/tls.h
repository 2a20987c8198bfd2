/* TLS: only the types and sizes of records show. turns.h tells answers from the server's other
 * records. Sizes here include the header. */
#pragma once

#include "reader.h"

#define TLS_HEADER_LEN 5
#define TLS_MAX_RECORD (TLS_HEADER_LEN + 16384 + 2048)
#define TLS_13_OVERHEAD 22
#define TLS_12_OVERHEAD 29
#define HTTP2_PING_LEN 17   /* and no frame that is not a request is longer, as a rule */
#define HTTP2_ACK_LEN 9	    /* of SETTINGS */
#define HTTP2_UPDATE_LEN 13 /* WINDOW_UPDATE, and RST_STREAM too */
#define HTTP2_MAX_UPDATES 4 /* in one record */
#define TLS_12_MAX_FINISHED 105
#define TLS_13_FINISHED(hash_len) (TLS_13_OVERHEAD + 4 + (hash_len))
#define TLS_JAVA_PADDING 16 /* in each of its TLS 1.3 records */
#define TLS_SUITE_AT 76	    /* in a ServerHello that has the usual session id of 32 bytes */
#define TLS_NAMES_SHA_256 (1ULL << 8 * TLS_HEADER_LEN) /* above a ServerHello's header */

enum tls_type {
	TLS_CHANGE_CIPHER = 20,
	TLS_ALERT,
	TLS_HANDSHAKE,
	TLS_DATA,
	TLS_HEARTBEAT,
};

enum tls_state {
	TLS_HEADER = READER_OWN,
	TLS_SUITE,
};

enum tls_flag {
	/* During the caller's handshake. */
	TLS_SEALED_RECORDS = 3, /* how many it has sent */
	TLS_GREETED = 1 << 2,
	TLS_CIPHER_CHANGED = 1 << 3,
	TLS_SHA_256 = 1 << 5,
	/* After it. */
	TLS_VERSION_12 = 1 << 4,
	TLS_LIKE_HTTP2 = 1 << 5, /* it has sent what may be a control frame */
	TLS_PADDED = 1 << 6,
};

INLINE __u8 tls_type(__u64 header)
{
	return header;
}

INLINE __u32 tls_size(__u64 header)
{
	return TLS_HEADER_LEN + big16(header, 3);
}

INLINE bool tls_is_header(__u64 header)
{
	return (__u8)(tls_type(header) - TLS_CHANGE_CIPHER) <= TLS_HEARTBEAT - TLS_CHANGE_CIPHER &&
	       (__u32)big16(header, 1) - 0x0300 <= 4 && tls_size(header) <= TLS_MAX_RECORD;
}

/* The size of the server's ping, and of the caller's. `flags` are those of the caller's reader. */
INLINE __u32 tls_ping_size(__u8 flags)
{
	return HTTP2_PING_LEN + (flags & TLS_VERSION_12 ? TLS_12_OVERHEAD : TLS_13_OVERHEAD);
}

INLINE __u32 tls_own_ping_size(__u8 flags)
{
	return tls_ping_size(flags) + (flags & TLS_PADDED ? TLS_JAVA_PADDING : 0);
}

INLINE bool tls_recognise(struct sample sample)
{
	__u64 word = word_at(sample.bytes);

	return !sample.answer && sample.len >= TLS_HEADER_LEN && tls_is_header(word) &&
	       tls_type(word) == (sample.fresh ? TLS_HANDSHAKE : TLS_DATA);
}

/* The handshake ends with the caller's Finished. TLS 1.3 disguises it as data, but its size is
 * that of a SHA-256 or SHA-384 hash, and only a certificate and a signature come before it. */
INLINE enum event tls_handshake(struct reader *reader, __u8 type, __u32 size)
{
	if (!(reader->flags & TLS_GREETED)) {
		reader->flags |= TLS_GREETED;
		return EVENT_HELLO;
	}
	if (type == TLS_CHANGE_CIPHER)
		reader->flags |= TLS_CIPHER_CHANGED;
	else if (type == TLS_HANDSHAKE && reader->flags & TLS_CIPHER_CHANGED &&
		 size <= TLS_12_MAX_FINISHED)
		reader->flags = TLS_VERSION_12;
	else if (type == TLS_DATA &&
		 size == TLS_JAVA_PADDING + TLS_13_FINISHED(reader->flags & TLS_SHA_256 ? 32 : 48))
		reader->flags = TLS_PADDED;
	else if (type == TLS_DATA && (size == TLS_13_FINISHED(32) || size == TLS_13_FINISHED(48) ||
				      (++reader->flags & TLS_SEALED_RECORDS) == TLS_SEALED_RECORDS))
		reader->flags = 0;
	return EVENT_NONE;
}

/* An HTTP/2 caller that reads a long answer sends window updates, which nothing answers. */
INLINE enum event tls_data(struct reader *reader, __u32 size)
{
	__u32 len = size + HTTP2_PING_LEN - tls_own_ping_size(reader->flags);

	if (len == HTTP2_ACK_LEN || len == HTTP2_UPDATE_LEN)
		reader->flags |= TLS_LIKE_HTTP2;
	if (size <= tls_own_ping_size(reader->flags))
		return len == HTTP2_PING_LEN ? EVENT_PING : EVENT_NONE;
	if (reader->flags & TLS_LIKE_HTTP2 && len <= HTTP2_MAX_UPDATES * HTTP2_UPDATE_LEN &&
	    (len % HTTP2_UPDATE_LEN == 0 || len == HTTP2_ACK_LEN + HTTP2_UPDATE_LEN))
		return EVENT_NONE;
	return EVENT_REQUEST;
}

/* Of TLS 1.3's cipher suites, 0x1302 alone has SHA-384. */
INLINE enum event tls_suite(struct reader *reader, const __u8 *bytes, __u32 len)
{
	if (len > 1 && bytes[0] == 0x13 && bytes[1] != 0x02)
		reader->number |= TLS_NAMES_SHA_256;
	reader->flags = 0;
	reader_jump(reader, tls_size(reader->number) - TLS_SUITE_AT, READER_IDLE);
	return EVENT_RECORD;
}

INLINE enum event tls_step(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	__u32 size;

	if (reader->state == TLS_SUITE)
		return tls_suite(reader, bytes, len);
	reader->state = TLS_HEADER;
	if (!reader_gather(reader, word_at(bytes), len, TLS_HEADER_LEN))
		return EVENT_NONE;
	if (!tls_is_header(reader->number)) {
		reader->state = READER_LOST;
		return EVENT_NONE;
	}
	size = tls_size(reader->number);
	if (answer && reader->flags & READER_FRESH && tls_type(reader->number) == TLS_HANDSHAKE &&
	    LESSER(size, len) > TLS_SUITE_AT) {
		reader_jump(reader, TLS_SUITE_AT - TLS_HEADER_LEN, TLS_SUITE);
		return EVENT_NONE;
	}
	reader_jump(reader, size - TLS_HEADER_LEN, READER_IDLE);
	if (answer)
		return EVENT_RECORD;
	if (reader->flags & READER_FRESH)
		return tls_handshake(reader, tls_type(reader->number), size);
	return tls_type(reader->number) == TLS_DATA ? tls_data(reader, size) : EVENT_NONE;
}
