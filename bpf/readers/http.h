/* HTTP/1: reads start lines and the two headers that frame a body (RFC 9112, section 6). */
#pragma once

#include "reader.h"

/* In the order in which they come. */
enum http_state {
	HTTP_METHOD = READER_OWN,
	HTTP_TARGET,
	HTTP_VERSION,
	HTTP_STATUS,
	HTTP_LINE, /* the rest of a line that says nothing more */
	HTTP_FIELD,
	HTTP_NAME_CONTENT,
	HTTP_NAME_LENGTH,
	HTTP_LENGTH,
	HTTP_NAME_TRANSFER,
	HTTP_NAME_ENCODIN,
	HTTP_NAME_G,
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

/* Reads as many capitals as the word starts with, and then one character of any kind. */
INLINE enum event http_method(struct reader *reader, __u64 word, __u32 len)
{
	__u64 method = reader->number;
	__u8 byte;

	if (!reader->matched && len >= 4 && (__u32)word == TEXT_WORD("GET ")) {
		reader->at += 4;
		reader->state = HTTP_TARGET;
		return EVENT_NONE;
	}
	if (!reader->matched && len >= 8) {
		__u64 capitals = bytes_below(word, 'Z' + 1) & ~bytes_below(word, 'A');
		__u32 count = bytes_before(~(capitals << 8 >> 8) & EACH_BYTE(0x80)) & 7;

		reader->number = method = first_bytes(word, count);
		reader->matched = count;
		reader->at += count;
		word >>= 8 * count;
	}
	byte = word;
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

/* Follows the name of Transfer-Encoding. */
INLINE void http_name_transfer(struct reader *reader, __u64 lower, __u32 len)
{
	if (reader->state == HTTP_NAME_TRANSFER) {
		http_expect(reader, lower, len, TEXT("transfer"), HTTP_NAME_ENCODIN, HTTP_LINE);
	} else if (reader->state == HTTP_NAME_ENCODIN) {
		http_expect(reader, lower, len, TEXT("-encodin"), HTTP_NAME_G, HTTP_LINE);
	} else {
		http_expect(reader, lower, len, TEXT("g:"), HTTP_FIELD, HTTP_LINE);
		if (reader->state == HTTP_FIELD) {
			reader->flags |= HTTP_CHUNKED;
			reader->state = HTTP_LINE;
		}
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
 * Transfer-Encoding. A line that is cut off sooner may be either. It may stop short. */
INLINE void http_skip_lines(struct reader *reader, const struct window *window)
{
	const __u8 *bytes = window_bytes(window, reader);
	const __u32 len = window_len(window, reader);
	__u64 ends = 0;
	__u32 at;

	UNROLLED
	for (at = 0; at < READER_REACH - 16; at += 8) {
		__u64 word = word_at(bytes + at), ninth;

		ends = maybe_below(word, '\n' + 1) & EACH_BYTE(0x80);
		if (LIKELY(!ends))
			continue;
		if (UNLIKELY(at + 17 > len))
			break;
		ninth = word_at(bytes + at + 9) | EACH_BYTE(0x20);
		ends &= ~word & (maybe_below(word_at(bytes + at + 1), '\r' + 1) |
				 maybe_below(ninth ^ EACH_BYTE('l'), 1) |
				 maybe_below(ninth ^ EACH_BYTE('-'), 1));
		if (ends)
			break;
	}
	reader->at += ends ? at + bytes_before(ends) : at;
	FORGET();
	if (window_len(window, reader) <= 0) {
		reader->at = window->end;
		return;
	}
	if (*window_bytes(window, reader) == '\n')
		reader->state = HTTP_FIELD;
	reader->at++;
}

/* What is left of the window. */
struct http_rest {
	const __u8 *bytes;
	__u64 word;
	__u32 len;
};

/* Whether the reader is in `state` and has bytes to read. */
INLINE bool http_is_at(const struct reader *reader, const struct window *window, __u8 state,
		       struct http_rest *rest)
{
	FORGET();
	if (reader->state != state || window_len(window, reader) <= 0)
		return false;
	rest->bytes = window_bytes(window, reader);
	rest->word = word_at(rest->bytes);
	rest->len = window_len(window, reader);
	return true;
}

/* Returns whether a message begins here. Blank lines before it are let by (RFC 9112, section 2.2).
 */
INLINE bool http_begin(struct reader *reader, __u8 byte, __u8 state)
{
	if (UNLIKELY(byte == '\r' || byte == '\n')) {
		reader->at++;
		return false;
	}
	reader->state = state;
	reader->flags = 0;
	return true;
}

INLINE enum event http_request_line(struct reader *reader, const struct window *window)
{
	enum event events = EVENT_NONE;
	struct http_rest rest;

	if (http_is_at(reader, window, READER_IDLE, &rest)) {
		if (!http_begin(reader, rest.word, HTTP_METHOD))
			return EVENT_NONE;
		events = EVENT_REQUEST;
	}
	if (http_is_at(reader, window, HTTP_METHOD, &rest))
		events |= http_method(reader, rest.word, rest.len);
	if (http_is_at(reader, window, HTTP_TARGET, &rest)) {
		int found = reader_find(reader, rest.bytes, rest.len, ' ', true);

		if (found >= 0)
			reader->state = found == ' ' ? HTTP_VERSION : READER_LOST;
	}
	if (http_is_at(reader, window, HTTP_VERSION, &rest)) {
		http_expect(reader, rest.word, rest.len, TEXT("HTTP/1."), HTTP_LINE, READER_LOST);
		events |= reader->state == HTTP_LINE ? EVENT_PROVEN : EVENT_NONE;
	}
	return events;
}

INLINE enum event http_status_line(struct reader *reader, const struct window *window)
{
	struct http_rest rest;

	if (http_is_at(reader, window, READER_IDLE, &rest)) {
		/* Seldom is it split, so it need not be gathered. */
		if (LIKELY(rest.len >= 12 && STARTS_WITH(rest.word, "HTTP/1."))) {
			reader->at += 12;
			return http_status(reader, word_at(rest.bytes + 7));
		}
		http_begin(reader, rest.word, HTTP_VERSION);
	}
	if (http_is_at(reader, window, HTTP_VERSION, &rest))
		http_expect(reader, rest.word, rest.len, TEXT("HTTP/1."), HTTP_STATUS, READER_LOST);
	if (http_is_at(reader, window, HTTP_STATUS, &rest) &&
	    reader_gather(reader, rest.word, rest.len, 5))
		return http_status(reader, reader->number);
	return EVENT_NONE;
}

/* Reads as far as the end of the headers, or of the next that frames the body. */
INLINE void http_fields(struct reader *reader, const struct window *window, bool answer)
{
	const __u64 lower = EACH_BYTE(0x20);
	struct http_rest rest;

	if (http_is_at(reader, window, HTTP_LINE, &rest))
		http_skip_lines(reader, window);
	if (http_is_at(reader, window, HTTP_FIELD, &rest))
		http_field(reader, rest.word, rest.len, answer);
	if (reader->state < HTTP_NAME_CONTENT || reader->state > HTTP_LENGTH)
		return;
	if (http_is_at(reader, window, HTTP_NAME_CONTENT, &rest))
		http_expect(reader, rest.word | lower, rest.len, TEXT("content-"), HTTP_NAME_LENGTH,
			    HTTP_LINE);
	if (http_is_at(reader, window, HTTP_NAME_LENGTH, &rest)) {
		http_expect(reader, rest.word | lower, rest.len, TEXT("length:"), HTTP_LENGTH,
			    HTTP_LINE);
		if (reader->state == HTTP_LENGTH) {
			reader->number = 0;
			reader->flags |= HTTP_HAS_LENGTH;
		}
	}
	if (http_is_at(reader, window, HTTP_LENGTH, &rest)) {
		UNROLLED
		for (__u32 i = 0; i < 6; i++)
			if (i < rest.len && reader->state == HTTP_LENGTH)
				http_digit(reader, rest.word >> 8 * i, 10, HTTP_LINE);
	}
}

/* The name of Transfer-Encoding, and the lines that begin chunks. */
INLINE void http_chunks(struct reader *reader, const __u8 *bytes, __u32 len)
{
	if (reader->state == HTTP_CHUNK_SIZE)
		http_digit(reader, *bytes, 16, HTTP_CHUNK_LINE);
	else if (reader->state != HTTP_CHUNK_LINE)
		http_name_transfer(reader, word_at(bytes) | EACH_BYTE(0x20), len);
	else if (reader_find(reader, bytes, len, '\n', false) >= 0)
		http_end_chunk_line(reader);
}

/* Each step costs a call, so one goes through as many states as follow in order. It has two halves:
 * a start line's events come first, as the request decides whether its answer has a body. */
INLINE enum event http_step_start(struct reader *reader, const struct window *window, bool answer)
{
	if (reader->state >= HTTP_LINE)
		return EVENT_NONE;
	return answer ? http_status_line(reader, window) : http_request_line(reader, window);
}

INLINE void http_step_rest(struct reader *reader, const struct window *window, bool answer)
{
	FORGET();
	if (UNLIKELY(reader->state >= HTTP_NAME_TRANSFER))
		http_chunks(reader, window_bytes(window, reader), window_len(window, reader));
	else
		http_fields(reader, window, answer);
}
