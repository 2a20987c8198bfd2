/* MySQL and MariaDB. Logging in is a request, and so is each command that has an answer. The
 * answer's first packet decides. */
#pragma once

#include "reader.h"

#define MYSQL_HEADER_LEN 4
#define MYSQL_OK 0x00
#define MYSQL_GREETING 0x0a
#define MYSQL_ERROR 0xff
#define MYSQL_PROGRESS 0xffff /* MariaDB reports it as an error number */
#define MYSQL_USES_SSL 0x800
#define MYSQL_USES_COMPRESSION (0x20 | 1 << 26) /* zlib, zstd */

enum mysql_command {
	MYSQL_QUIT = 0x01,
	MYSQL_QUERY = 0x03,
	MYSQL_BINLOG_DUMP = 0x12,
	MYSQL_PREPARE = 0x16,
	MYSQL_EXECUTE = 0x17,
	MYSQL_SEND_LONG_DATA = 0x18,
	MYSQL_CLOSE_STATEMENT = 0x19,
	MYSQL_BINLOG_DUMP_GTID = 0x1e,
};

enum mysql_state {
	MYSQL_LOGIN = READER_OWN,
	MYSQL_HEADER,
	MYSQL_BODY, /* with the header in reader.number */
};

enum mysql_flag {
	MYSQL_WRAPPING = 1 << 0, /* packet 0 comes next only because 255 came last */
};

INLINE __u32 mysql_len(__u64 header)
{
	return header & 0xffffff;
}

INLINE __u8 mysql_number(__u64 header)
{
	return header >> 24;
}

INLINE bool mysql_recognise(struct sample sample)
{
	__u64 word = word_at(sample.bytes);
	__u8 first = word >> 32;

	if (sample.len < 7 || sample.answer != sample.fresh || mysql_number(word) ||
	    mysql_len(word) + MYSQL_HEADER_LEN != sample.len)
		return false;
	if (sample.answer)
		return first == MYSQL_GREETING || first == MYSQL_ERROR;
	return first == MYSQL_QUERY || first == MYSQL_PREPARE || first == MYSQL_EXECUTE;
}

INLINE __u32 mysql_failure(__u16 error)
{
	switch (error) {
	case 3:	   /* EE_WRITE: the same as 1026 */
	case 5:	   /* EE_OUTOFMEMORY */
	case 1021: /* ER_DISK_FULL */
	case 1026: /* ER_ERROR_ON_WRITE: how a full disk fails a temporary file */
	case 1037: /* ER_OUTOFMEMORY */
	case 1040: /* ER_CON_COUNT_ERROR */
	case 1041: /* ER_OUT_OF_RESOURCES */
	case 1053: /* ER_SERVER_SHUTDOWN */
	case 1114: /* ER_RECORD_FILE_FULL: how InnoDB reports a full disk */
	case 1135: /* ER_CANT_CREATE_THREAD */
	case 1203: /* ER_TOO_MANY_USER_CONNECTIONS */
		return FAILURE_MYSQL | error;
	default:
		return FAILURE_NONE;
	}
}

/* reader.number holds the header and the capabilities of the caller's first packet. */
INLINE enum event mysql_login(struct reader *reader)
{
	__u32 uses = reader->number >> 32;

	reader->flags = 0;
	reader_jump(reader, mysql_len(reader->number) - 4, READER_IDLE);
	return uses & MYSQL_USES_SSL	       ? EVENT_TLS
	       : uses & MYSQL_USES_COMPRESSION ? EVENT_TUNNEL
					       : EVENT_NONE;
}

INLINE enum event mysql_command(struct reader *reader, __u8 command)
{
	bool begins = !mysql_number(reader->number) && !(reader->flags & MYSQL_WRAPPING);

	reader->flags = mysql_number(reader->number) == 0xff ? MYSQL_WRAPPING : 0;
	reader_jump(reader, mysql_len(reader->number), READER_IDLE);
	if (!begins || command == MYSQL_QUIT || command == MYSQL_SEND_LONG_DATA ||
	    command == MYSQL_CLOSE_STATEMENT)
		return EVENT_NONE;
	return command == MYSQL_BINLOG_DUMP || command == MYSQL_BINLOG_DUMP_GTID ? EVENT_TUNNEL
										 : EVENT_REQUEST;
}

INLINE enum event mysql_answer(struct reader *reader, __u64 word, __u32 len)
{
	__u16 error = (__u8)word == MYSQL_ERROR && len >= 3 ? word >> 8 : 0;
	bool logging_in =
		reader->flags & READER_FRESH && (__u8)word != MYSQL_ERROR && (__u8)word != MYSQL_OK;

	if (logging_in || error == MYSQL_PROGRESS) {
		reader_jump(reader, mysql_len(reader->number), READER_IDLE);
		return EVENT_NONE;
	}
	/* A command sent early restarts the reader inside the answer before its own. */
	if (mysql_number(reader->number) != 1 && (__u8)word != MYSQL_ERROR &&
	    (__u8)word != MYSQL_OK) {
		reader->state = READER_LOST;
		return EVENT_NONE;
	}
	reader->state = READER_PAUSED;
	return EVENT_ANSWER | mysql_failure(error);
}

INLINE enum event mysql_step(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	__u64 word = word_at(bytes);

	if (reader->state == MYSQL_LOGIN)
		return reader_gather(reader, word, len, 8) ? mysql_login(reader) : EVENT_NONE;
	if (reader->state == MYSQL_BODY)
		return answer ? mysql_answer(reader, word, len) : mysql_command(reader, word);
	if (!answer && reader->flags & READER_FRESH) {
		reader->state = MYSQL_LOGIN;
		return EVENT_REQUEST;
	}
	reader->state = MYSQL_HEADER;
	if (reader_gather(reader, word, len, MYSQL_HEADER_LEN))
		reader_enter(reader, mysql_len(reader->number) ? MYSQL_BODY : READER_IDLE);
	return EVENT_NONE;
}
