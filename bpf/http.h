/* The HTTP/1 reader: finds where messages begin and end in one direction of a connection.
 *
 * It keeps no bytes, so a message may be split anywhere. It reads start lines and the two
 * headers that frame a body (RFC 9112, section 6), and jumps over bodies without looking. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "portable.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "text is compared as words");

/* A step may look this far past its bytes, and ignores what it finds there. */
#define HTTP_LOOKAHEAD 64

enum http_state {
	HTTP_LOST, /* bytes went by unread, or were not HTTP */
	HTTP_IDLE, /* between messages */
	HTTP_METHOD,
	HTTP_TARGET,
	HTTP_VERSION,
	HTTP_STATUS,
	HTTP_LINE, /* the rest of a line that says nothing more */
	HTTP_FIELD,
	HTTP_NAME_CONTENT,
	HTTP_NAME_LENGTH,
	HTTP_NAME_TRANSFER,
	HTTP_NAME_ENCODIN,
	HTTP_NAME_G,
	HTTP_LENGTH,
	HTTP_CHUNK_SIZE,
	HTTP_CHUNK_LINE,
	HTTP_CHUNK,
	HTTP_BODY,
	HTTP_ENDLESS, /* a body that ends with the connection */
};

enum http_flag {
	HTTP_HAS_LENGTH = 1 << 0,
	HTTP_CHUNKED = 1 << 1,
	HTTP_NO_BODY = 1 << 2, /* the next blank line ends the message */
};

enum http_event {
	HTTP_NOTHING,
	HTTP_REQUEST, /* a request's first byte is next */
	HTTP_HEAD,    /* its method is HEAD */
	HTTP_CONNECT,
	HTTP_PROVEN,	     /* its first line ends in HTTP/1 */
	HTTP_ANSWERED = 100, /* from here on, an answer's status */
};

struct http_reader {
	__u64 number; /* the bytes or the figure being gathered; in a body, the bytes left */
	__u32 at;     /* sequence number of the next byte */
	__u8 state;
	__u8 matched; /* bytes of the present word or figure so far */
	__u8 flags;
};

/* Up to eight characters as the word that holds them in memory, at compile time. */
#define TEXT_BYTE(text, i) ((__u64)(__u8)(text "\0\0\0\0\0\0\0\0")[i] << 8 * (i))
#define TEXT_WORD(text) \
	(TEXT_BYTE(text, 0) | TEXT_BYTE(text, 1) | TEXT_BYTE(text, 2) | TEXT_BYTE(text, 3) | \
	 TEXT_BYTE(text, 4) | TEXT_BYTE(text, 5) | TEXT_BYTE(text, 6) | TEXT_BYTE(text, 7))
#define TEXT(text) TEXT_WORD(text), sizeof(text) - 1
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

#ifdef __bpf__
typedef __u64 text_word; /* if told that it is unaligned, clang loads it byte by byte */
#else
typedef __u64 __attribute__((may_alias, aligned(1))) text_word;
#endif

INLINE __u64 first_bytes(__u64 word, __u32 count)
{
	return count >= 8 ? word : word & ((1ULL << 8 * count) - 1);
}

INLINE void http_enter(struct http_reader *reader, enum http_state state)
{
	reader->state = state;
	reader->matched = 0;
}

INLINE void http_restart(struct http_reader *reader, __u32 at)
{
	*reader = (struct http_reader){.at = at, .state = HTTP_IDLE};
}

/* Moves past the next byte that is `byte`, or with `or_less` at most that; else past what it
 * searched. Returns that byte, or -1. */
INLINE int http_find(struct http_reader *reader, const __u8 *bytes, __u32 len, __u8 byte,
		     bool or_less)
{
	__u32 at;

	UNROLLED
	for (at = 0; at < HTTP_LOOKAHEAD; at += 8) {
		__u64 word = *(const text_word *)(bytes + at);
		__u64 sought = or_less ? word : word ^ EACH_BYTE(byte);
		__u64 hits =
			(sought - EACH_BYTE(or_less ? byte + 1 : 1)) & ~sought & EACH_BYTE(0x80);
		__u32 before;

		if (!hits)
			continue;
		before = ((((hits - 1) & ~hits) >> 7 & EACH_BYTE(1)) * EACH_BYTE(1)) >> 56;
		if (at + before >= len)
			break;
		reader->at += at + before + 1;
		return (__u8)(word >> 8 * (before & 7));
	}
	reader->at += LESSER(len, HTTP_LOOKAHEAD);
	return -1;
}

/* Follows fixed text: into `next` at its end, or into `otherwise` where the bytes differ. */
INLINE void http_expect(struct http_reader *reader, __u64 word, __u32 len, __u64 text,
			__u32 text_len, enum http_state next, enum http_state otherwise)
{
	__u32 matched = reader->matched & 7, count = LESSER(text_len - matched, len);

	if (first_bytes(word ^ text >> 8 * matched, count)) {
		http_enter(reader, otherwise);
		return;
	}
	reader->at += count;
	reader->matched += count;
	if (reader->matched == text_len)
		http_enter(reader, next);
}

INLINE enum http_event http_method(struct http_reader *reader, __u64 word, __u32 len)
{
	__u64 method = reader->number;
	__u8 byte = word;

	if (!reader->matched && len >= 4 && (__u32)word == TEXT_WORD("GET ")) {
		reader->at += 4;
		http_enter(reader, HTTP_TARGET);
		return HTTP_NOTHING;
	}
	reader->at++;
	if (byte == ' ' && reader->matched) {
		reader->number = 0;
		http_enter(reader, HTTP_TARGET);
		return method == TEXT_WORD("HEAD")	? HTTP_HEAD
		       : method == TEXT_WORD("CONNECT") ? HTTP_CONNECT
							: HTTP_NOTHING;
	}
	if (((byte < 'A' || byte > 'Z') && byte != '-' && byte != '_') || reader->matched > 24)
		reader->state = HTTP_LOST;
	else if (reader->matched < 8)
		reader->number |= (__u64)byte << 8 * (reader->matched & 7);
	reader->matched++;
	return HTTP_NOTHING;
}

/* Gathers the five bytes after "HTTP/1.", such as "1 503". */
INLINE enum http_event http_status(struct http_reader *reader, __u64 word, __u32 len)
{
	__u32 matched = reader->matched & 7, count = LESSER(5 - matched, len), status;
	__u8 hundreds, tens, ones;

	word = reader->number | first_bytes(word, count) << 8 * matched;
	reader->number = word;
	reader->at += count;
	reader->matched += count;
	if (reader->matched < 5)
		return HTTP_NOTHING;

	hundreds = (word >> 16) - '0';
	tens = (word >> 24) - '0';
	ones = (word >> 32) - '0';
	if ((__u8)(word >> 8) != ' ' || !hundreds || hundreds > 9 || tens > 9 || ones > 9) {
		reader->state = HTTP_LOST;
		return HTTP_NOTHING;
	}
	status = hundreds * 100 + tens * 10 + ones;
	reader->number = 0;
	reader->flags = status < 200 || status == 204 || status == 304 ? HTTP_NO_BODY : 0;
	http_enter(reader, HTTP_LINE);
	return (enum http_event)status;
}

/* At the blank line after the headers, or after a chunked body's trailers. */
INLINE void http_end_fields(struct http_reader *reader, bool answer)
{
	if (reader->flags & HTTP_NO_BODY) {
		http_restart(reader, reader->at);
	} else if (reader->flags & HTTP_CHUNKED) {
		reader->number = 0;
		http_enter(reader, HTTP_CHUNK_SIZE);
	} else if (reader->number) {
		reader->state = HTTP_BODY;
	} else if (answer && !(reader->flags & HTTP_HAS_LENGTH)) {
		reader->state = HTTP_ENDLESS;
	} else {
		http_restart(reader, reader->at);
	}
}

INLINE void http_field(struct http_reader *reader, __u64 word, __u32 len, bool answer)
{
	__u8 byte = word;

	if (byte == '\r' && len > 1) {
		reader->at++;
		byte = word >> 8;
	}
	if (byte == '\r' || byte == '\n') {
		reader->at++;
		if (byte == '\n')
			http_end_fields(reader, answer);
		return;
	}
	byte |= 0x20;
	reader->state = byte == 'c'   ? HTTP_NAME_CONTENT
			: byte == 't' ? HTTP_NAME_TRANSFER
				      : HTTP_LINE;
}

/* One character of a Content-Length, or of a chunk's size. */
INLINE void http_digit(struct http_reader *reader, __u8 byte, __u32 base, enum http_state next)
{
	__u32 digit = (__u8)(byte - '0');

	if (digit > 9)
		digit = (__u8)((byte | 0x20) - 'a') + 10;
	if (digit < base && !(reader->number >> 56)) {
		reader->number = reader->number * base + digit;
		reader->matched = 1;
		reader->at++;
	} else if (!reader->matched && (byte == ' ' || byte == '\t')) {
		reader->at++;
	} else {
		http_enter(reader, reader->matched && digit >= base ? next : HTTP_LOST);
	}
}

INLINE void http_end_chunk_line(struct http_reader *reader)
{
	if (reader->number) {
		reader->number += 2; /* the CRLF after the data */
		reader->state = HTTP_CHUNK;
	} else {
		reader->flags = HTTP_NO_BODY;
		reader->state = HTTP_FIELD;
	}
}

/* Jumps over what there is of a body before sequence number `end`. Those bytes need not have
 * been seen, so a loss inside a body costs the reader nothing. */
INLINE void http_skip_body(struct http_reader *reader, __u32 end)
{
	__u32 len = end - reader->at;

	if (reader->state < HTTP_CHUNK || (__s32)len <= 0)
		return;
	if (reader->state == HTTP_ENDLESS || len < reader->number) {
		reader->number -= len;
		reader->at = end;
		return;
	}
	reader->at += reader->number;
	reader->number = 0;
	if (reader->state == HTTP_CHUNK)
		http_enter(reader, HTTP_CHUNK_SIZE);
	else
		http_restart(reader, reader->at);
}

/* Reads some of the `len` (at least 1) bytes at reader->at, or changes state. Outside bodies only:
 * call http_skip_body() between steps. */
INLINE enum http_event http_step(struct http_reader *reader, const __u8 *bytes, __u32 len,
				 bool answer)
{
	const __u64 word = *(const text_word *)bytes, lower = word | EACH_BYTE(0x20);
	const __u8 state = reader->state, byte = word;
	int found;

	if (LIKELY(state == HTTP_FIELD))
		http_field(reader, word, len, answer);
	/* Most lines are of no interest, and take this one step. */
	if (state == HTTP_FIELD && (reader->state != HTTP_LINE || byte == '\r'))
		return HTTP_NOTHING;

	switch (state) {
	case HTTP_FIELD:
	case HTTP_LINE:
	case HTTP_CHUNK_LINE:
		if (http_find(reader, bytes, len, '\n', false) < 0)
			break;
		if (state == HTTP_CHUNK_LINE)
			http_end_chunk_line(reader);
		else
			reader->state = HTTP_FIELD;
		break;
	case HTTP_IDLE:
		if (byte == '\r' || byte == '\n') { /* RFC 9112, section 2.2 */
			reader->at++;
			break;
		}
		reader->state = answer ? HTTP_VERSION : HTTP_METHOD;
		return answer ? HTTP_NOTHING : HTTP_REQUEST;
	case HTTP_METHOD:
		return answer ? HTTP_NOTHING : http_method(reader, word, len);
	case HTTP_TARGET:
		found = answer ? -1 : http_find(reader, bytes, len, ' ', true);
		if (found >= 0)
			reader->state = found == ' ' ? HTTP_VERSION : HTTP_LOST;
		break;
	case HTTP_VERSION:
		http_expect(reader, word, len, TEXT("HTTP/1."), answer ? HTTP_STATUS : HTTP_LINE,
			    HTTP_LOST);
		return reader->state == HTTP_LINE ? HTTP_PROVEN : HTTP_NOTHING;
	case HTTP_STATUS:
		return answer ? http_status(reader, word, len) : HTTP_NOTHING;
	case HTTP_NAME_CONTENT:
		http_expect(reader, lower, len, TEXT("content-"), HTTP_NAME_LENGTH, HTTP_LINE);
		break;
	case HTTP_NAME_LENGTH:
		http_expect(reader, lower, len, TEXT("length:"), HTTP_LENGTH, HTTP_LINE);
		if (reader->state == HTTP_LENGTH) {
			reader->number = 0;
			reader->flags |= HTTP_HAS_LENGTH;
		}
		break;
	case HTTP_NAME_TRANSFER:
		http_expect(reader, lower, len, TEXT("transfer"), HTTP_NAME_ENCODIN, HTTP_LINE);
		break;
	case HTTP_NAME_ENCODIN:
		http_expect(reader, lower, len, TEXT("-encodin"), HTTP_NAME_G, HTTP_LINE);
		break;
	case HTTP_NAME_G:
		http_expect(reader, lower, len, TEXT("g:"), HTTP_FIELD, HTTP_LINE);
		if (reader->state == HTTP_FIELD) {
			reader->flags |= HTTP_CHUNKED;
			reader->state = HTTP_LINE;
		}
		break;
	case HTTP_LENGTH:
		http_digit(reader, byte, 10, HTTP_LINE);
		break;
	case HTTP_CHUNK_SIZE:
		http_digit(reader, byte, 16, HTTP_CHUNK_LINE);
		break;
	default:
		break;
	}
	return HTTP_NOTHING;
}
