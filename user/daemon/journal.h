/* Events: each goes to the log, to a bounded history and to whoever follows them. */
#pragma once

#include <sys/types.h>

#define JOURNAL_LENGTH 1000

struct journal;

/* Takes an event as compact JSON. */
typedef void journal_reader(void *context, const char *event);

struct journal *journal_new(void);
void journal_free(struct journal *journal);
/* For a replay, whose events did not happen. */
void journal_keep_from_log(struct journal *journal);

/* `endpoint` is NULL for a change of the whole circuit. */
void journal_state(struct journal *journal, const char *circuit, const char *endpoint,
		   const char *from, const char *to, const char *cause);
/* `circuit` may be NULL. `words` is the whole command, much as it was typed. */
void journal_command(struct journal *journal, uid_t uid, const char *command, const char *circuit,
		     const char *words);
void journal_notice(struct journal *journal, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Gives the history to `read`, oldest first. */
void journal_replay(const struct journal *journal, journal_reader *read, void *context);
/* Gives each later event to `read`, in place of any earlier reader. NULL is none. */
void journal_follow(struct journal *journal, journal_reader *read, void *context);
