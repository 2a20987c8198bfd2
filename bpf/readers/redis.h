/* Redis and Valkey: RESP2 and RESP3. An answer fails only if it is an error about the server. */
#pragma once

#include "reader.h"

/* reader.number holds the items still to come above the figure being read. */
#define REDIS_ONE_ITEM (1ULL << 32)

enum redis_state {
	REDIS_ITEM = READER_OWN,
	REDIS_FIGURE, /* with the item's type in `matched` */
	REDIS_LINE,
	REDIS_WORD,   /* a command's name, or CLIENT's first argument */
	REDIS_INLINE, /* a command typed as a line */
};

enum redis_flag {
	REDIS_WANTS_NAME = 1 << 0,
	REDIS_WANTS_ARGUMENT = 1 << 1,
	REDIS_NULL = 1 << 2, /* the figure is -1 */
};

/* The same test serves for any command: an array, and its first string. */
INLINE bool redis_recognise(struct sample sample)
{
	__u64 word = word_at(sample.bytes);

	if (sample.answer) /* all that a server says unasked */
		return sample.len > 16 && STARTS_WITH(word, "-ERR max");
	return sample.len >= 8 && (__u8)word == '*' && (__u8)((word >> 8) - '1') < 9 &&
	       (STARTS_WITH(word >> 16, "\r\n$") || STARTS_WITH(word >> 24, "\r\n$") ||
		STARTS_WITH(word >> 32, "\r\n$"));
}

/* `name` is the first eight letters, in lower case. */
INLINE enum event redis_command(struct reader *reader, __u64 name)
{
	bool argument = reader->flags & REDIS_WANTS_ARGUMENT;

	reader->flags = 0;
	/* After any of these, answers no longer pair with commands. */
	if (argument)
		return name == TEXT_WORD("reply") ? EVENT_TUNNEL : EVENT_NONE;
	if (name == TEXT_WORD("subscrib") || name == TEXT_WORD("psubscri") ||
	    name == TEXT_WORD("ssubscri") || name == TEXT_WORD("monitor") ||
	    name == TEXT_WORD("sync") || name == TEXT_WORD("psync"))
		return EVENT_TUNNEL;
	if (STARTS_WITH(name, "blpop") || STARTS_WITH(name, "brpop") || STARTS_WITH(name, "blm") ||
	    STARTS_WITH(name, "bz") || STARTS_WITH(name, "xread") || STARTS_WITH(name, "wait"))
		return EVENT_PATIENT;
	/* A server that is loading or out of memory still lets callers set up. */
	if (name == TEXT_WORD("client"))
		reader->flags = REDIS_WANTS_ARGUMENT;
	if (reader->flags || name == TEXT_WORD("auth") || name == TEXT_WORD("hello") ||
	    name == TEXT_WORD("select") || name == TEXT_WORD("command") ||
	    name == TEXT_WORD("quit"))
		return EVENT_MARKED;
	return EVENT_NONE;
}

/* `bytes` starts at the minus sign. The space keeps BUSYKEY and BUSYGROUP out. */
INLINE enum failure redis_error(const __u8 *bytes, __u32 len)
{
	__u64 word = word_at(bytes + 1);

	if (len < 9)
		return FAILURE_NONE;
	if (word == TEXT_WORD("ERR max "))
		return len > 16 && word_at(bytes + 9) == TEXT_WORD("number o")
			       ? FAILURE_REDIS_CLIENTS
			       : FAILURE_NONE;
	return word == TEXT_WORD("LOADING ")   ? FAILURE_REDIS_LOADING
	       : STARTS_WITH(word, "BUSY ")    ? FAILURE_REDIS_BUSY
	       : STARTS_WITH(word, "OOM ")     ? FAILURE_REDIS_OOM
	       : word == TEXT_WORD("MASTERDO") ? FAILURE_REDIS_MASTERDOWN
	       : word == TEXT_WORD("CLUSTERD") ? FAILURE_REDIS_CLUSTERDOWN
	       : word == TEXT_WORD("MISCONF ") ? FAILURE_REDIS_MISCONF
					       : FAILURE_NONE;
}

INLINE void redis_end_item(struct reader *reader, __u32 len_left, __u32 items_inside)
{
	__u64 items = (reader->number >> 32) - 1 + items_inside;

	reader->number = items << 32;
	reader_jump(reader, len_left, items ? REDIS_ITEM : READER_IDLE);
}

INLINE void redis_end_figure(struct reader *reader)
{
	__u32 figure = reader->number;
	__u8 type = reader->matched;

	if (reader->flags & REDIS_NULL) {
		reader->flags &= ~REDIS_NULL;
		redis_end_item(reader, 0, 0);
	} else if (type == '*' || type == '~' || type == '>') {
		redis_end_item(reader, 0, figure);
	} else if (type == '%' || type == '|') {
		/* Attributes come before the item that they describe. */
		redis_end_item(reader, 0, 2 * figure + (type == '|'));
	} else if (reader->flags & (REDIS_WANTS_NAME | REDIS_WANTS_ARGUMENT)) {
		reader->state = REDIS_WORD;
	} else {
		redis_end_item(reader, figure + 2, 0);
	}
}

INLINE void redis_figure(struct reader *reader, __u8 byte)
{
	__u8 digit = byte - '0';

	reader->at++;
	if (digit <= 9 && (__u32)reader->number < 1U << 27)
		reader->number += 9ULL * (__u32)reader->number + digit;
	else if (byte == '-')
		reader->flags |= REDIS_NULL;
	else if (byte == '\n')
		redis_end_figure(reader);
	else if (byte != '\r')
		reader->state = READER_LOST;
}

/* Most figures have a few digits and arrive whole: then this reads one to the end of its line. */
INLINE bool redis_short_figure(struct reader *reader, __u64 word, __u32 len)
{
	__u32 count = bytes_before_below(word, '0'), digits;

	if (count - 1 >= 4 || count + 2 > len || !STARTS_WITH(word >> 8 * count, "\r\n"))
		return false;
	digits = ((__u32)word ^ (__u32)EACH_BYTE('0')) << (32 - 8 * count);
	if ((digits | (digits + (__u32)EACH_BYTE(6))) & (__u32)EACH_BYTE(0xf0))
		return false;
	digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff;
	reader->number += (digits & 0xff) * 100 + (digits >> 16);
	reader->at += count + 2;
	return true;
}

INLINE void redis_item(struct reader *reader, __u64 word, __u32 len)
{
	__u8 type = word;

	reader->at++;
	reader->matched = type;
	if (type == '$' || type == '*' || type == '%' || type == '~' || type == '>' ||
	    type == '=' || type == '!' || type == '|') {
		reader->state = REDIS_FIGURE;
		if (redis_short_figure(reader, word >> 8, len - 1))
			redis_end_figure(reader);
	} else if (type == '+' || type == '-' || type == ':' || type == '_' || type == ',' ||
		   type == '#' || type == '(') {
		reader->state = REDIS_LINE;
		if (len >= 5 && STARTS_WITH(word, "+OK\r\n"))
			redis_end_item(reader, 4, 0);
	} else {
		reader->state = READER_LOST;
	}
}

INLINE enum event redis_begin(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	__u8 type = bytes[0];

	if (!answer && (type == '\r' || type == '\n')) {
		reader->at++;
		return EVENT_NONE;
	}
	reader->number = REDIS_ONE_ITEM;
	reader->flags = answer ? 0 : REDIS_WANTS_NAME;
	if (!answer && type != '*') {
		reader->state = REDIS_INLINE;
		return EVENT_REQUEST;
	}
	redis_item(reader, word_at(bytes), len);
	if (!answer)
		return EVENT_REQUEST;
	if (type == '>' || reader->state == READER_LOST) /* a push answers nothing */
		return EVENT_NONE;
	return EVENT_ANSWER | (type == '-' ? redis_error(bytes, len) : FAILURE_NONE);
}

INLINE enum event redis_step(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	__u64 word = word_at(bytes);
	__u32 word_len;

	switch (reader->state) {
	case READER_IDLE:
		return redis_begin(reader, bytes, len, answer);
	case REDIS_ITEM:
		redis_item(reader, word, len);
		return EVENT_NONE;
	case REDIS_FIGURE:
		redis_figure(reader, word);
		return EVENT_NONE;
	case REDIS_LINE:
		if (reader_find(reader, bytes, len, '\n', false) >= 0)
			redis_end_item(reader, 0, 0);
		return EVENT_NONE;
	case REDIS_INLINE:
		word_len = bytes_before_below(word, ' ' + 1);
		reader->state = REDIS_LINE;
		break;
	default:
		word_len = reader->number;
		redis_end_item(reader, word_len + 2, 0);
	}
	/* A name cut by the end of a segment might be one that blocks. */
	if (len < LESSER(word_len, 8)) {
		reader->flags = 0;
		return EVENT_PATIENT;
	}
	return redis_command(reader, first_bytes(word | EACH_BYTE(0x20), word_len));
}
