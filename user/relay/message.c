/* One HTTP/1 message, as llhttp reads it. */
#include "relay/message.h"

#include <stdio.h>

/* The numbers are filled in once they are known. */
#define ANSWER_START "HTTP/1.1 000 "
#define REQUEST_LINE_END " HTTP/1.1"
#define SKIP_BODY 1

static int fail(struct message *message, enum fault fault)
{
	message->fault = fault;
	return -1;
}

static int on_text(llhttp_t *parser, const char *at, size_t size)
{
	struct message *message = parser->data;
	struct bytes *text = message->progress == IN_HEAD ? &message->head : &message->trailers;

	if (text->size + size > MAX_HEAD_SIZE)
		return fail(message, FAULT_TOO_LARGE);
	bytes_add(text, at, size);
	return 0;
}

static int on_method_complete(llhttp_t *parser)
{
	struct message *message = parser->data;

	bytes_add_slice(&message->head, LITERAL(" "));
	message->target_at = message->head.size;
	return 0;
}

static int on_url_complete(llhttp_t *parser)
{
	return on_text(parser, REQUEST_LINE_END, strlen(REQUEST_LINE_END));
}

static struct field *last_field(struct message *message)
{
	return (struct field *)(message->fields.data + message->fields.size) - 1;
}

static void end_line(struct message *message)
{
	if (message->fields.size)
		last_field(message)->size = message->head.size - last_field(message)->at;
	else
		message->line_size = message->head.size;
}

static int on_name(llhttp_t *parser, const char *at, size_t size)
{
	struct message *message = parser->data;

	/* "Content-Length : 5" is a length to some readers, and not to others (RFC 9112, 5.1). */
	if (memchr(at, ' ', size))
		return fail(message, FAULT_MALFORMED);
	if (!message->in_field && message->progress == IN_HEAD) {
		struct field field = {.at = message->head.size + strlen("\r\n")};

		end_line(message);
		bytes_add(&message->fields, &field, sizeof(field));
	}
	if (!message->in_field && on_text(parser, "\r\n", 2))
		return -1;
	message->in_field = true;
	return on_text(parser, at, size);
}

static int on_name_complete(llhttp_t *parser)
{
	struct message *message = parser->data;

	if (!message->in_field)
		return fail(message, FAULT_MALFORMED);
	message->in_field = false;
	if (message->progress == IN_HEAD)
		last_field(message)->name_size = message->head.size - last_field(message)->at;
	return on_text(parser, ": ", 2);
}

/* Whether the fields that are passed on say exactly what the parser took them to (RFC 9112, 6). */
static bool framing_is_plain(const struct message *message)
{
	const llhttp_t *parser = &message->parser;
	unsigned lengths = 0, codings = 0, hosts = 0;
	bool is_request = parser->type == HTTP_REQUEST;
	uint32_t length;

	FOR_EACH_FIELD(field, message) {
		struct slice name = field_name(message, field);

		if (slice_is(name, LITERAL("content-length"))) {
			lengths++;
			if (!slice_to_number(field_value(message, field), &length) ||
			    (length != parser->content_length && length != UINT32_MAX))
				return false;
		} else if (slice_is(name, LITERAL("transfer-encoding"))) {
			struct slice codes = field_value(message, field), last;

			codings++;
			do
				last = slice_split(&codes, ',');
			while (codes.at && !is_request);
			if (codes.at || slice_is(last, LITERAL("chunked")) != message->chunked ||
			    message_is_http_1_0(message) || (is_request && !message->chunked))
				return false;
		} else if (is_request && slice_is(name, LITERAL("host"))) {
			hosts++;
		}
	}
	return lengths + codings <= 1 && hosts <= 1 && codings >= message->chunked;
}

static bool answer_has_no_body(const struct message *message)
{
	int status = message_status(message);

	return message->method == HTTP_HEAD || status < 200 || status == 204 || status == 304 ||
	       (message->method == HTTP_CONNECT && status < 300);
}

static void complete_first_line(struct message *message)
{
	const llhttp_t *parser = &message->parser;
	char *line = message->head.data, minor = (char)('0' + parser->http_minor);

	if (parser->type == HTTP_REQUEST) {
		line[message->line_size - 1] = minor;
		return;
	}
	line[strlen("HTTP/1.")] = minor;
	line += strlen("HTTP/1.1 ");
	line[0] = (char)('0' + parser->status_code / 100);
	line[1] = (char)('0' + parser->status_code / 10 % 10);
	line[2] = (char)('0' + parser->status_code % 10);
}

static int on_head(llhttp_t *parser)
{
	struct message *message = parser->data;
	bool is_request = parser->type == HTTP_REQUEST;

	end_line(message);
	message->chunked = parser->flags & F_CHUNKED;
	message->upgrade = parser->upgrade;
	if (is_request)
		message->method = parser->method;
	message->has_body = is_request ? message->chunked || parser->content_length
				       : !answer_has_no_body(message);
	if (parser->http_major != 1 || !framing_is_plain(message) ||
	    (is_request ? message->method == HTTP_CONNECT && message->has_body
			: parser->status_code < 100))
		return fail(message, FAULT_MALFORMED);
	complete_first_line(message);
	message->progress = IN_BODY;
	if (!message->has_body)
		parser->flags |= F_SKIPBODY;
	message->keep_alive = llhttp_should_keep_alive(parser);
	return message->has_body ? 0 : SKIP_BODY;
}

/* Unless it is built to be strict, and so to refuse UTF-8 in a target, llhttp skips the two bytes
 * after a chunk without a look. */
static int check_chunk_end(struct message *message, const char *at)
{
	for (; *message->due && at < message->input_end; at++)
		if (*at != *message->due++)
			return fail(message, FAULT_MALFORMED);
	return 0;
}

static int on_body(llhttp_t *parser, const char *at, size_t size)
{
	struct message *message = parser->data;

	bytes_add(&message->body, at, size);
	if (size && message->chunked && !parser->content_length)
		message->due = "\r\n";
	return check_chunk_end(message, at + size);
}

static int on_end(llhttp_t *parser)
{
	struct message *message = parser->data;

	message->progress = WHOLE;
	return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
	.on_method = on_text,
	.on_method_complete = on_method_complete,
	.on_url = on_text,
	.on_url_complete = on_url_complete,
	.on_status = on_text,
	.on_header_field = on_name,
	.on_header_field_complete = on_name_complete,
	.on_header_value = on_text,
	.on_headers_complete = on_head,
	.on_body = on_body,
	.on_message_complete = on_end,
};

static void expect(struct message *message, llhttp_type_t type)
{
	llhttp_init(&message->parser, type, &callbacks);
	message->parser.data = message;
	message->progress = IN_HEAD;
	message->fault = FAULT_NONE;
	message->in_field = false;
	message->due = "";
	bytes_clear(&message->head);
	bytes_clear(&message->trailers);
	bytes_clear(&message->body);
	bytes_clear(&message->fields);
}

void message_expect_request(struct message *message)
{
	expect(message, HTTP_REQUEST);
}

void message_expect_answer(struct message *message, llhttp_method_t method)
{
	expect(message, HTTP_RESPONSE);
	message->method = method;
	bytes_add_slice(&message->head, LITERAL(ANSWER_START));
}

void message_release(struct message *message)
{
	bytes_release(&message->head);
	bytes_release(&message->trailers);
	bytes_release(&message->body);
	bytes_release(&message->fields);
}

size_t message_read(struct message *message, struct slice input)
{
	llhttp_errno_t result;

	if (!input.size || message->fault || message->progress == WHOLE)
		return 0;
	message->input_end = input.at + input.size;
	if (check_chunk_end(message, input.at))
		return 0;
	result = llhttp_execute(&message->parser, input.at, input.size);
	if (result == HPE_OK)
		return input.size;
	if (result == HPE_PAUSED)
		return llhttp_get_error_pos(&message->parser) - input.at;
	if (!message->fault)
		message->fault = result == HPE_INVALID_METHOD || result == HPE_PAUSED_H2_UPGRADE
					 ? FAULT_FOREIGN
					 : FAULT_MALFORMED;
	return 0;
}

void message_end(struct message *message)
{
	if (message->progress == IN_BODY && !message->fault)
		llhttp_finish(&message->parser);
}

void message_move_body(struct message *message, struct bytes *out)
{
	bool chunked = message->chunked && message->has_body;
	char size[sizeof("ffffffffffffffff\r\n")];

	if (chunked && message->body.size)
		bytes_add(out, size, snprintf(size, sizeof(size), "%zx\r\n", message->body.size));
	bytes_add_slice(out, bytes_view(&message->body));
	if (chunked && message->body.size)
		bytes_add_slice(out, LITERAL("\r\n"));
	message->body.size = 0;
	if (chunked && message->progress == WHOLE) {
		bytes_add_slice(out, LITERAL("0"));
		bytes_add_slice(out, bytes_view(&message->trailers));
		bytes_add_slice(out, LITERAL("\r\n\r\n"));
	}
}

struct slice message_target(const struct message *message)
{
	return (struct slice){message->head.data + message->target_at,
			      message->line_size - message->target_at - strlen(REQUEST_LINE_END)};
}

struct slice message_get(const struct message *message, struct slice name)
{
	FOR_EACH_FIELD(field, message)
		if (slice_is(field_name(message, field), name))
			return field_value(message, field);
	return (struct slice){0};
}
