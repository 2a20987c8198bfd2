/* Answers that need no call of their own: `cache`, `stale`, `coalesce` and `idempotency-keys`. */
#pragma once

#include "relay/session.h"

/* For a new request. Returns false if it has to be a call. */
bool recall_begin(struct session *session);
/* While FOLLOWING. Returns false if the request has to be a call after all. */
bool recall_follow(struct session *session);
/* Notes the part of the request's body that has just come. */
void recall_digest(struct session *session);

/* The server's answer is about to stream: decides whether to keep a copy. */
void recall_head(struct session *session, bool is_failure);
/* Adds the body that has just come to that copy, and ends the call if the answer is whole. */
void recall_body(struct session *session);
/* The call has ended in an answer that does not stream. */
void recall_settle(struct session *session, struct answer *answer, enum source source);

/* The last good answer, if it may stand in for a failure; or NULL. */
struct answer *recall_stale(const struct session *session);

/* Whether the call matters to others, even if its own caller has gone. */
bool recall_is_awaited(const struct session *session);
/* Lets those who wait for a GET make their own calls. */
void recall_dismiss(struct session *session);
/* The exchange is over, in whatever state. */
void recall_end(struct session *session);
