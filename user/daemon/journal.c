/* Events: each goes to the log, to a bounded history and to whoever follows them. */
#include "daemon/journal.h"

#include <jansson.h>
#include <stdarg.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#define MESSAGE_SIZE 1024

struct journal {
	char *events[JOURNAL_LENGTH];
	size_t next; /* where the next one goes, in place of the oldest */
	journal_reader *follower;
	void *context;
	bool unlogged;
};

struct journal *journal_new(void)
{
	return must(calloc(1, sizeof(struct journal)));
}

void journal_free(struct journal *journal)
{
	for (size_t i = 0; i < JOURNAL_LENGTH; i++)
		free(journal->events[i]);
	free(journal);
}

void journal_keep_from_log(struct journal *journal)
{
	journal->unlogged = true;
}

static json_t *timestamp(void)
{
	char text[CLOCK_TEXT_SIZE];

	return json_string(clock_format(clock_wall_ns(), text));
}

/* Takes over `details`, which may be NULL. */
static void record(struct journal *journal, const char *type, json_t *details, const char *message)
{
	json_auto_t *event = must(json_pack("{s:o, s:s}", "time", timestamp(), "type", type));
	char **slot = &journal->events[journal->next];
	char escaped[MESSAGE_SIZE];

	if (!journal->unlogged)
		log_info("%s", message);
	text_escape(message, escaped, sizeof(escaped));
	json_object_update_new(event, details);
	json_object_set_new(event, "message", json_string(escaped));

	free(*slot);
	*slot = must(json_dumps(event, JSON_COMPACT));
	journal->next = (journal->next + 1) % JOURNAL_LENGTH;
	if (journal->follower)
		journal->follower(journal->context, *slot);
}

void journal_state(struct journal *journal, const char *circuit, const char *endpoint,
		   const char *from, const char *to, const char *cause)
{
	char message[MESSAGE_SIZE];

	snprintf(message, sizeof(message), "%s%s%s: %s -> %s: %s", circuit, endpoint ? " " : "",
		 endpoint ? endpoint : "", from, to, cause);
	record(journal, "state",
	       json_pack("{s:s, s:s?, s:s, s:s, s:s}", "circuit", circuit, "endpoint", endpoint,
			 "from", from, "to", to, "cause", cause),
	       message);
}

void journal_command(struct journal *journal, uid_t uid, const char *command, const char *circuit,
		     const char *words)
{
	char message[MESSAGE_SIZE];

	snprintf(message, sizeof(message), "uid %u: %s", uid, words);
	record(journal, "command",
	       json_pack("{s:s, s:s?, s:I}", "command", command, "circuit", circuit, "uid",
			 (json_int_t)uid),
	       message);
}

void journal_notice(struct journal *journal, const char *format, ...)
{
	char message[MESSAGE_SIZE];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	record(journal, "notice", NULL, message);
}

void journal_replay(const struct journal *journal, journal_reader *read, void *context)
{
	for (size_t i = 0; i < JOURNAL_LENGTH; i++) {
		const char *event = journal->events[(journal->next + i) % JOURNAL_LENGTH];

		if (event)
			read(context, event);
	}
}

void journal_follow(struct journal *journal, journal_reader *read, void *context)
{
	journal->follower = read;
	journal->context = context;
}
