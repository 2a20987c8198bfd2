/* A whole answer in memory. */
#include "relay/answer.h"

#include "base/memory.h"

static const struct slice not_kept[] = {
	LITERAL("connection"),
	LITERAL("keep-alive"),
	LITERAL("proxy-connection"),
	LITERAL("upgrade"),
	LITERAL("transfer-encoding"),
	LITERAL("content-length"),
	LITERAL("trailer"),
	LITERAL("age"),
	{0},
};

static const char *phrase(int status)
{
	static const struct {
		int status;
		const char *words;
	} phrases[] = {
		{400, "Bad Request"},
		{409, "Conflict"},
		{422, "Unprocessable Content"},
		{429, "Too Many Requests"},
		{431, "Request Header Fields Too Large"},
		{502, "Bad Gateway"},
		{503, "Service Unavailable"},
		{504, "Gateway Timeout"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(phrases); i++)
		if (phrases[i].status == status)
			return phrases[i].words;
	return "OK";
}

static struct answer *answer_new(int status)
{
	struct answer *answer = must(calloc(1, sizeof(*answer)));

	answer->references = 1;
	answer->status = status;
	return answer;
}

/* RFC 9111, 3.1: nor are the fields kept that Connection names. */
static bool is_kept(struct slice name, struct slice connection)
{
	while (connection.at)
		if (slice_is(slice_split(&connection, ','), name))
			return false;
	return !slice_is_any(name, not_kept);
}

struct answer *answer_from_head(const struct message *message, uint64_t now_ns)
{
	struct slice coding = message_get(message, LITERAL("transfer-encoding"));
	struct slice connection = message_get(message, LITERAL("connection"));
	struct answer *answer;

	if (coding.at && !slice_is(coding, LITERAL("chunked")))
		return NULL;
	answer = answer_new(message_status(message));
	answer->terms = sharing_terms(message, time(NULL));
	answer->arrived_ns = now_ns;
	bytes_add(&answer->head, message->head.data, message->line_size);
	answer->head.data[strlen("HTTP/1.")] = '1';
	FOR_EACH_FIELD(field, message)
		if (is_kept(field_name(message, field), connection))
			bytes_add_slice(&answer->head, field_line(message, field));
	return answer;
}

struct answer *answer_make(int status, const char *reason)
{
	struct answer *answer = answer_new(status);

	answer->terms.shareable = true;
	bytes_printf(&answer->head, "HTTP/1.1 %d %s", status, phrase(status));
	if (reason)
		bytes_printf(&answer->head, "\r\nShunt-Reason: %s", reason);
	return answer;
}

struct answer *answer_ref(struct answer *answer)
{
	answer->references++;
	return answer;
}

void answer_unref(struct answer *answer)
{
	if (!answer || --answer->references)
		return;
	bytes_release(&answer->head);
	bytes_release(&answer->body);
	free(answer);
}
