/* What the protocol readers share.
 *
 * A reader follows one direction of a connection and finds where requests and answers begin. It
 * keeps no bytes, so a message may be split anywhere, and it jumps over bodies without looking.
 * Each protocol has a step function, which reads some of the `len` (at least 1) bytes at
 * reader->at or changes state, and returns an event. */
#pragma once

#include "abi.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "text is compared as words");

/* A step is given fewer bytes than this only at the end of a segment. */
#define READER_LOOKAHEAD 64
/* It may look this far whatever it is given, and ignores what is not its to read. */
#define READER_REACH 144
#define READER_WINDOW 512

enum reader_state {
	READER_LOST, /* bytes went by unread, or were not the protocol's */
	READER_IDLE, /* the next message starts at `at` */
	READER_OWN,  /* the first of a protocol's own states */

	READER_SKIPPING = 0x80, /* `number` bytes more, and then the state in `matched` */
	READER_ENDLESS,		/* the rest of the connection is one body */
	READER_PAUSED,		/* nothing matters until the next request */
};

/* In reader.flags; the other bits are the protocol's. */
#define READER_FRESH 0x80 /* the connection's opening is not over */

/* A step of the caller's may have several. */
enum event {
	EVENT_NONE,
	/* From the caller. */
	EVENT_REQUEST = 1 << 0,
	EVENT_HELLO = 1 << 1,  /* a request that only opens the connection */
	EVENT_PROVEN = 1 << 2, /* the request is surely of this protocol */
	EVENT_MARKED =
		1 << 3, /* HTTP: its answer has no body. Others: its success proves nothing */
	EVENT_CONNECT = 1 << 4, /* its success makes the connection a tunnel */
	EVENT_PATIENT = 1 << 5, /* it may rightly wait for ever */
	EVENT_PING = 1 << 6,
	/* From either. */
	EVENT_TUNNEL = 1 << 7, /* nothing more can be read */
	EVENT_TLS = 1 << 8,    /* TLS starts here */
	/* From the server. */
	EVENT_PROGRESS = 1 << 9, /* the answer has begun, and its outcome comes later */
	EVENT_RECORD = 1 << 10,	 /* a TLS record, described by reader.number */
	EVENT_ANSWER = 1 << 30,	 /* or-ed with FAILURE_NONE, a failure or an HTTP status */
};

struct reader {
	__u64 number; /* the bytes or the figure being gathered */
	__u32 at;     /* sequence number of the next byte that it wants */
	__u8 state;
	__u8 matched; /* bytes gathered so far */
	__u8 flags;
};

/* A copy of some of the stream. READER_REACH bytes more can be read. */
struct window {
	__u8 bytes[READER_WINDOW + READER_REACH];
	__u32 seq; /* of the first */
	__u32 end;
};

INLINE const __u8 *window_bytes(const struct window *window, const struct reader *reader)
{
	return window->bytes + INDEX(reader->at - window->seq, READER_WINDOW);
}

/* Negative if the reader has jumped beyond it. */
INLINE __s32 window_len(const struct window *window, const struct reader *reader)
{
	return (__s32)(window->end - reader->at);
}

/* The start of a segment, from which a protocol may be recognised. */
struct sample {
	const __u8 *bytes; /* at least READER_LOOKAHEAD can be read */
	__u32 len;	   /* of the whole segment */
	bool answer;	   /* it is the server's */
	bool fresh;	   /* it is the first that its end has sent */
};

/* Up to eight characters as the word that holds them in memory, at compile time. */
#define TEXT_BYTE(text, i) ((__u64)(__u8)(text "\0\0\0\0\0\0\0\0")[i] << 8 * (i))
#define TEXT_WORD(text) \
	(TEXT_BYTE(text, 0) | TEXT_BYTE(text, 1) | TEXT_BYTE(text, 2) | TEXT_BYTE(text, 3) | \
	 TEXT_BYTE(text, 4) | TEXT_BYTE(text, 5) | TEXT_BYTE(text, 6) | TEXT_BYTE(text, 7))
#define TEXT(text) TEXT_WORD(text), sizeof(text) - 1
#define STARTS_WITH(word, text) (first_bytes(word, sizeof(text) - 1) == TEXT_WORD(text))
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

#ifdef __bpf__
typedef __u64 text_word; /* if told that it is unaligned, clang loads it byte by byte */
#else
typedef __u64 __attribute__((may_alias, aligned(1))) text_word;
#endif

INLINE __u64 word_at(const __u8 *bytes)
{
	return *(const text_word *)bytes;
}

INLINE __u64 first_bytes(__u64 word, __u32 count)
{
	return count >= 8 ? word : word & ((1ULL << 8 * count) - 1);
}

/* Big-endian numbers that start at byte `at` of a word. */
INLINE __u16 big16(__u64 word, int at)
{
	return __builtin_bswap16(word >> 8 * at);
}

INLINE __u32 big32(__u64 word, int at)
{
	return __builtin_bswap32(word >> 8 * at);
}

/* Sets the top bit of each byte that is below `limit`, which is at most 0x80, and no other bit. */
INLINE __u64 bytes_below(__u64 word, __u8 limit)
{
	return ~(((word | EACH_BYTE(0x80)) - EACH_BYTE(limit)) | word) & EACH_BYTE(0x80);
}

/* Sets those top bits in one instruction, and perhaps any other bit as well. */
INLINE __u64 maybe_below(__u64 word, __u8 limit)
{
	return word - EACH_BYTE(limit);
}

/* How many bytes come before the first of those hits; 8 if there is none. */
INLINE __u32 bytes_before(__u64 hits)
{
	return hits ? ((((hits - 1) & ~hits) >> 7 & EACH_BYTE(1)) * EACH_BYTE(1)) >> 56 : 8;
}

INLINE __u32 bytes_before_below(__u64 word, __u8 limit)
{
	return bytes_before(bytes_below(word, limit));
}

INLINE void reader_enter(struct reader *reader, __u8 state)
{
	reader->state = state;
	reader->matched = 0;
}

INLINE void reader_restart(struct reader *reader, __u32 at, __u8 flags)
{
	*reader = (struct reader){.at = at, .state = READER_IDLE, .flags = flags};
}

/* Leaves `len` bytes unread. A message ends within 2^30, so `at` stays comparable. */
INLINE void reader_jump(struct reader *reader, __u32 len, __u8 state)
{
	reader->at += len;
	reader_enter(reader, len >> 30 ? READER_LOST : state);
}

/* The same for a length of any size. */
INLINE void reader_skip(struct reader *reader, __u64 len, __u8 state)
{
	reader->number = len;
	reader->matched = state;
	reader->state = READER_SKIPPING;
}

/* Moves a reader that is not looking as far as sequence number `end`. Those bytes need not have
 * been seen, so a loss inside a body costs it nothing. */
INLINE void reader_coast(struct reader *reader, __u32 end)
{
	__u32 len = end - reader->at;

	if (reader->state < READER_SKIPPING || (__s32)len <= 0)
		return;
	if (reader->state != READER_SKIPPING || len < reader->number) {
		reader->number -= len;
		reader->at = end;
		return;
	}
	reader->at += reader->number;
	reader->number = 0;
	reader_enter(reader, reader->matched);
}

/* Collects `count` (at most 8) bytes in reader->number, and tells when it has them all. */
INLINE bool reader_gather(struct reader *reader, __u64 word, __u32 len, __u32 count)
{
	__u32 matched = reader->matched & 7, taken = LESSER(count - matched, len);

	reader->number = (matched ? reader->number : 0) | first_bytes(word, taken) << 8 * matched;
	reader->at += taken;
	reader->matched += taken;
	return reader->matched == count;
}

/* Moves past the next byte that is `byte`, or with `or_less` at most that; else past what it
 * searched. Returns that byte, or -1. */
INLINE int reader_find(struct reader *reader, const __u8 *bytes, __u32 len, __u8 byte, bool or_less)
{
	UNROLLED
	for (__u32 at = 0; at < READER_LOOKAHEAD; at += 8) {
		__u64 word = word_at(bytes + at);
		__u32 before = or_less ? bytes_before_below(word, byte + 1)
				       : bytes_before_below(word ^ EACH_BYTE(byte), 1);

		if (before == 8)
			continue;
		if (at + before >= len)
			break;
		reader->at += at + before + 1;
		return (__u8)(word >> 8 * (before & 7));
	}
	reader->at += LESSER(len, READER_LOOKAHEAD);
	return -1;
}
