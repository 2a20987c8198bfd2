/* HTTP/1: reads start lines and the two headers that frame a body (RFC 9112, section 6). */
#pragma once

#include "reader.h"

enum http_state {
	HTTP_METHOD = READER_OWN,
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
};

enum http_flag {
	HTTP_HAS_LENGTH = 1 << 0,
	HTTP_CHUNKED = 1 << 1,
	HTTP_NO_BODY = 1 << 2, /* the next blank line ends the message */
};

/* Follows fixed text: into `next` at its end, or into `otherwise` where the bytes differ. */
INLINE void http_expect(struct reader *reader, __u64 word, __u32 len, __u64 text, __u32 text_len,
			__u8 next, __u8 otherwise)
{
	__u32 matched = reader->matched & 7, count = LESSER(text_len - matched, len);

	if (first_bytes(word ^ text >> 8 * matched, count)) {
		reader_enter(reader, otherwise);
		return;
	}
	reader->at += count;
	reader->matched += count;
	if (reader->matched == text_len)
		reader_enter(reader, next);
}

INLINE enum event http_method(struct reader *reader, __u64 word, __u32 len)
{
	__u64 method = reader->number;
	__u8 byte = word;

	if (!reader->matched && len >= 4 && (__u32)word == TEXT_WORD("GET ")) {
		reader->at += 4;
		reader_enter(reader, HTTP_TARGET);
		return EVENT_NONE;
	}
	reader->at++;
	if (byte == ' ' && reader->matched) {
		reader->number = 0;
		reader_enter(reader, HTTP_TARGET);
		return method == TEXT_WORD("HEAD")	? EVENT_MARKED
		       : method == TEXT_WORD("CONNECT") ? EVENT_CONNECT
							: EVENT_NONE;
	}
	if (((byte < 'A' || byte > 'Z') && byte != '-' && byte != '_') || reader->matched > 24)
		reader->state = READER_LOST;
	else if (reader->matched < 8)
		reader->number |= (__u64)byte << 8 * (reader->matched & 7);
	reader->matched++;
	return EVENT_NONE;
}

/* The five bytes after "HTTP/1.", such as "1 503". */
INLINE enum event http_status(struct reader *reader, __u64 word)
{
	__u8 hundreds, tens, ones;
	__u32 status;

	hundreds = (word >> 16) - '0';
	tens = (word >> 24) - '0';
	ones = (word >> 32) - '0';
	if ((__u8)(word >> 8) != ' ' || !hundreds || hundreds > 9 || tens > 9 || ones > 9) {
		reader->state = READER_LOST;
		return EVENT_NONE;
	}
	status = hundreds * 100 + tens * 10 + ones;
	reader->number = 0;
	reader->flags = status < 200 || status == 204 || status == 304 ? HTTP_NO_BODY : 0;
	reader_enter(reader, HTTP_LINE);
	return EVENT_ANSWER | status;
}

/* At the blank line after the headers, or after a chunked body's trailers. */
INLINE void http_end_fields(struct reader *reader, bool answer)
{
	const bool has_body = !(reader->flags & HTTP_NO_BODY);

	if (has_body && reader->flags & HTTP_CHUNKED) {
		reader->number = 0;
		reader_enter(reader, HTTP_CHUNK_SIZE);
	} else if (has_body && reader->number) {
		reader_skip(reader, reader->number, READER_IDLE);
	} else if (has_body && answer && !(reader->flags & HTTP_HAS_LENGTH)) {
		reader->state = READER_ENDLESS;
	} else {
		reader_restart(reader, reader->at, 0);
	}
}

INLINE void http_field(struct reader *reader, __u64 word, __u32 len, bool answer)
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

/* Follows the name of a header that may frame the body. */
INLINE void http_name(struct reader *reader, __u64 lower, __u32 len)
{
	switch (reader->state) {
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
	default:
		break;
	}
}

/* One character of a Content-Length, or of a chunk's size. */
INLINE void http_digit(struct reader *reader, __u8 byte, __u32 base, __u8 next)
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
		reader_enter(reader, reader->matched && digit >= base ? next : READER_LOST);
	}
}

INLINE void http_end_chunk_line(struct reader *reader)
{
	if (reader->number) {
		reader_skip(reader, reader->number + sizeof("\r\n") - 1, HTTP_CHUNK_SIZE);
	} else {
		reader->flags = HTTP_NO_BODY;
		reader->state = HTTP_FIELD;
	}
}

/* Skips lines up to one that may be blank, or whose ninth byte is that of Content-Length or
 * Transfer-Encoding. A line that is cut off sooner may be either. */
INLINE void http_skip_lines(struct reader *reader, const __u8 *bytes, __u32 len)
{
	__u64 ends = 0;
	__u32 at;

	UNROLLED
	for (at = 0; at < READER_REACH - 16; at += 8) {
		__u64 ninth;

		ends = bytes_equal(word_at(bytes + at), '\n');
		if (!ends)
			continue;
		if (at + 17 > len)
			break;
		ninth = word_at(bytes + at + 9) | EACH_BYTE(0x20);
		ends &= bytes_below(word_at(bytes + at + 1), '\r' + 1) | bytes_equal(ninth, 'l') |
			bytes_equal(ninth, '-');
		if (ends)
			break;
	}
	at += ends ? bytes_before(ends) + 1 : 0;
	reader->at += LESSER(at, len);
	if (ends && at <= len)
		reader->state = HTTP_FIELD;
}

/* Each step costs a call, so one that reads nothing to enter a state goes on in that state. */
INLINE enum event http_step(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	const __u64 word = word_at(bytes);
	const __u8 byte = word;
	int found;

	if (reader->state == READER_IDLE) {
		if (byte == '\r' || byte == '\n') { /* RFC 9112, section 2.2 */
			reader->at++;
			return EVENT_NONE;
		}
		reader->state = answer ? HTTP_VERSION : HTTP_METHOD;
		reader->flags = 0;
		if (!answer)
			return EVENT_REQUEST;
	} else if (reader->state == HTTP_FIELD) {
		http_field(reader, word, len, answer);
		if (byte == '\r' || byte == '\n')
			return EVENT_NONE;
	}

	switch (reader->state) {
	case HTTP_LINE:
		http_skip_lines(reader, bytes, len);
		break;
	case HTTP_CHUNK_LINE:
		if (reader_find(reader, bytes, len, '\n', false) >= 0)
			http_end_chunk_line(reader);
		break;
	case HTTP_METHOD:
		return answer ? EVENT_NONE : http_method(reader, word, len);
	case HTTP_TARGET:
		found = answer ? -1 : reader_find(reader, bytes, len, ' ', true);
		if (found >= 0)
			reader->state = found == ' ' ? HTTP_VERSION : READER_LOST;
		break;
	case HTTP_VERSION:
		http_expect(reader, word, len, TEXT("HTTP/1."), answer ? HTTP_STATUS : HTTP_LINE,
			    READER_LOST);
		return reader->state == HTTP_LINE ? EVENT_PROVEN : EVENT_NONE;
	case HTTP_STATUS:
		return answer && reader_gather(reader, word, len, 5)
			       ? http_status(reader, reader->number)
			       : EVENT_NONE;
	case HTTP_LENGTH:
		UNROLLED
		for (__u32 i = 0; i < 6; i++)
			if (i < len && reader->state == HTTP_LENGTH)
				http_digit(reader, word >> 8 * i, 10, HTTP_LINE);
		break;
	case HTTP_CHUNK_SIZE:
		http_digit(reader, byte, 16, HTTP_CHUNK_LINE);
		break;
	default:
		http_name(reader, word | EACH_BYTE(0x20), len);
	}
	return EVENT_NONE;
}
