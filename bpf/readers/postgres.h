/* PostgreSQL, protocol 3. Logging in is a request, and so is a query or a batch up to its Sync. An
 * ErrorResponse is the answer, or else ReadyForQuery. */
#pragma once

#include "reader.h"

#define POSTGRES_VERSION_3 3
#define POSTGRES_SPECIAL 1234 /* the "version" of the next three */
#define POSTGRES_CANCEL 5678
#define POSTGRES_SSL 5679
#define POSTGRES_GSS 5680
#define POSTGRES_MAX_STARTUP 10000

enum postgres_state {
	POSTGRES_STARTUP = READER_OWN,
	POSTGRES_BATCH, /* between two messages of one request */
	POSTGRES_HEADER,
	/* In an error, reader.number holds where it ends above the code being read. */
	POSTGRES_FIELD,
	POSTGRES_TEXT,
	POSTGRES_CODE,
};

enum postgres_flag {
	POSTGRES_ASKING = 1 << 0,  /* a request has begun and not ended */
	POSTGRES_ERRORED = 1 << 1, /* the next ReadyForQuery belongs to an error */
	POSTGRES_FATAL = 1 << 2,   /* the error being read ends the session */
};

INLINE bool postgres_recognise(struct sample sample)
{
	__u64 word = word_at(sample.bytes);
	__u8 type = word;

	if (sample.answer || sample.len < 8)
		return false;
	if (sample.fresh)
		return big32(word, 0) == sample.len &&
		       (big16(word, 4) == POSTGRES_VERSION_3 || big16(word, 4) == POSTGRES_SPECIAL);
	if (type == 'Q')
		return big32(word, 1) + 1 == sample.len;
	return (type == 'P' || type == 'B') && big32(word, 1) - 8 < sample.len - 8;
}

#define SQLSTATE_DIGIT(character) ((character) <= '9' ? (character) - '0' : (character) - 'A' + 10)
#define SQLSTATE(text) \
	((((SQLSTATE_DIGIT((text)[0]) * 36U + SQLSTATE_DIGIT((text)[1])) * 36 + \
	   SQLSTATE_DIGIT((text)[2])) * \
		  36 + \
	  SQLSTATE_DIGIT((text)[3])) * \
		 36 + \
	 SQLSTATE_DIGIT((text)[4]))

/* `code` is a SQLSTATE in base 36. */
INLINE __u32 postgres_failure(__u32 code, bool fatal)
{
	const __u32 class = code - code % SQLSTATE("01000");

	/* A query with too few parameters is a "protocol violation". So, but fatally, is nearly
	 * every error of PgBouncer's. */
	if (code == SQLSTATE("08P01") && !fatal)
		return FAILURE_NONE;
	/* Connection exception, insufficient resources, system error; 57P01 to 57P03. */
	if (class == SQLSTATE("08000") || class == SQLSTATE("53000") ||
	    class == SQLSTATE("58000") || code - SQLSTATE("57P01") < 3)
		return FAILURE_SQLSTATE | code;
	return FAILURE_NONE;
}

INLINE enum event postgres_startup(struct reader *reader)
{
	__u32 len = big32(reader->number, 0);
	bool special = big16(reader->number, 4) == POSTGRES_SPECIAL;

	if (special && big16(reader->number, 6) == POSTGRES_CANCEL)
		return EVENT_TUNNEL;
	reader_jump(reader, len - 8, len <= POSTGRES_MAX_STARTUP ? READER_IDLE : READER_LOST);
	if (!special)
		reader->flags = 0;
	return EVENT_NONE;
}

INLINE enum event postgres_ask(struct reader *reader, __u64 word, __u32 len)
{
	bool asking = reader->flags & POSTGRES_ASKING;
	__u8 type = word;

	if (reader->state == POSTGRES_STARTUP)
		return reader_gather(reader, word, len, 8) ? postgres_startup(reader) : EVENT_NONE;
	if (reader->state == POSTGRES_HEADER) {
		if (!reader_gather(reader, word, len, 5))
			return EVENT_NONE;
		type = reader->number;
		if (type == 'Q' || type == 'F' || type == 'S')
			reader->flags = 0;
		reader_jump(reader, big32(reader->number, 1) - 4,
			    reader->flags ? POSTGRES_BATCH : READER_IDLE);
		return EVENT_NONE;
	}
	reader->state = reader->flags & READER_FRESH ? POSTGRES_STARTUP : POSTGRES_HEADER;
	/* Passwords, COPY data, Terminate and a Sync by itself ask nothing new. */
	if (reader->state == POSTGRES_STARTUP || type == 'Q' || type == 'F' || type == 'P' ||
	    type == 'B' || type == 'E' || type == 'D' || type == 'C') {
		reader->flags |= POSTGRES_ASKING;
		return asking ? EVENT_NONE : EVENT_REQUEST;
	}
	return EVENT_NONE;
}

INLINE enum event postgres_message(struct reader *reader)
{
	__u32 len = big32(reader->number, 1) - 4;
	bool errored = reader->flags & POSTGRES_ERRORED;
	__u8 type = reader->number;

	reader_jump(reader, type == 'E' && len < 1 << 20 ? 0 : len,
		    type >= '1' && type <= 'z' ? READER_IDLE : READER_LOST);
	if (reader->state == READER_LOST)
		return EVENT_NONE;
	if (type == 'E' && len < 1 << 20) {
		reader->number = (__u64)(reader->at + len) << 32;
		reader->state = POSTGRES_FIELD;
	} else if (type == 'Z') {
		reader->flags = 0;
		return errored ? EVENT_NONE : EVENT_ANSWER;
	}
	if (type == 'W') /* replication */
		return EVENT_TUNNEL;
	return type == 'D' || type == 'd' || type == 'G' ? EVENT_PROGRESS : EVENT_NONE;
}

INLINE enum event postgres_error(struct reader *reader, const __u8 *bytes, __u32 len)
{
	__u32 code = reader->number, end = reader->number >> 32;
	bool fatal = reader->flags & POSTGRES_FATAL;
	__u8 byte = bytes[0];

	if (reader->state == POSTGRES_TEXT) {
		if (!reader_find(reader, bytes, len, 0, false))
			reader->state = POSTGRES_FIELD;
		return EVENT_NONE;
	}
	reader->at++;
	if (reader->state == POSTGRES_FIELD) {
		/* S is the severity, which may be translated, and V the same in English. */
		if ((byte == 'S' || byte == 'V') && len > 1 && bytes[1] == 'F')
			reader->flags |= POSTGRES_FATAL;
		reader->state = byte == 'C' ? POSTGRES_CODE : byte ? POSTGRES_TEXT : READER_LOST;
		return EVENT_NONE;
	}
	code = code * 36 + (__u8)SQLSTATE_DIGIT(byte) % 36U;
	reader->number = (__u64)end << 32 | code;
	if (++reader->matched < 5)
		return EVENT_NONE;
	reader_jump(reader, end - reader->at, READER_IDLE);
	reader->flags = POSTGRES_ERRORED;
	return EVENT_ANSWER | postgres_failure(code, fatal);
}

INLINE enum event postgres_step(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	__u64 word = word_at(bytes);
	__u8 byte = word;

	if (!answer)
		return postgres_ask(reader, word, len);
	if (reader->state >= POSTGRES_FIELD)
		return postgres_error(reader, bytes, len);
	/* A request for encryption is answered by one byte. */
	if (reader->flags & READER_FRESH && (byte == 'N' || byte == 'S' || byte == 'G')) {
		reader->at++;
		return byte == 'S' ? EVENT_TLS : byte == 'G' ? EVENT_TUNNEL : EVENT_NONE;
	}
	reader->flags &= ~READER_FRESH;
	reader->state = POSTGRES_HEADER;
	return reader_gather(reader, word, len, 5) ? postgres_message(reader) : EVENT_NONE;
}
