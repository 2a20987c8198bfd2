/* One HTTP/1 message, as llhttp reads it.
 *
 * What is passed on is written afresh from what was read, so the next reader cannot find other
 * boundaries in it than this one did. */
#pragma once

#include <llhttp.h>

#include "relay/bytes.h"

#define MAX_HEAD_SIZE (64 << 10)

enum progress {
	IN_HEAD,
	IN_BODY,
	WHOLE,
};

enum fault {
	FAULT_NONE,
	FAULT_FOREIGN, /* it starts like another protocol */
	FAULT_MALFORMED,
	FAULT_TOO_LARGE,
};

/* Places in a head. */
struct field {
	uint32_t at, name_size, size;
};

struct message {
	llhttp_t parser;
	enum progress progress;
	enum fault fault;
	/* In these two, a line break comes before each field and not after it. */
	struct bytes head, trailers;
	struct bytes body; /* without its framing; whoever passes it on empties it */
	struct bytes fields;
	uint32_t target_at, line_size;
	bool in_field;
	const char *due; /* what must come next */
	const char *input_end;
	llhttp_method_t method; /* of an answer: its request's */

	/* From IN_BODY on. */
	bool has_body, chunked, keep_alive, upgrade;
};

/* Each readies a zeroed or used message for the next. */
void message_expect_request(struct message *message);
void message_expect_answer(struct message *message, llhttp_method_t method);
void message_release(struct message *message);

/* Reads up to the message's end, and returns how many bytes that took. */
size_t message_read(struct message *message, struct slice input);
/* The connection has closed, which ends some answers. */
void message_end(struct message *message);

/* Moves the body that has come so far to `out`, framed as the head says. Once the message is
 * whole, that includes its end, so do it only once more. */
void message_move_body(struct message *message, struct bytes *out);

static inline int message_status(const struct message *message)
{
	return message->parser.status_code;
}

static inline bool message_is_http_1_0(const struct message *message)
{
	return !message->parser.http_minor;
}

struct slice message_target(const struct message *message);
/* The first value of a field, or none. */
struct slice message_get(const struct message *message, struct slice name);

#define FOR_EACH_FIELD(field, message) \
	for (const struct field *(field) = (const void *)(message)->fields.data; \
	     (field) && (const char *)(field) < (message)->fields.data + (message)->fields.size; \
	     (field)++)

static inline struct slice field_name(const struct message *message, const struct field *field)
{
	return (struct slice){message->head.data + field->at, field->name_size};
}

/* The whole field, with the line break before it. */
static inline struct slice field_line(const struct message *message, const struct field *field)
{
	return (struct slice){message->head.data + field->at - 2, field->size + 2};
}

static inline struct slice field_value(const struct message *message, const struct field *field)
{
	return slice_trim((struct slice){message->head.data + field->at + field->name_size + 1,
					 field->size - field->name_size - 1});
}

/* RFC 9110, 9.2.1. */
static inline bool message_is_safe(const struct message *request)
{
	return request->method == HTTP_GET || request->method == HTTP_HEAD ||
	       request->method == HTTP_OPTIONS || request->method == HTTP_TRACE;
}
