/* `queue`: calls wait in line for one of the places that `max-inflight` has.
 *
 * The limit stays the kernel's. This only holds a call back until the kernel would admit it. */
#pragma once

#include "relay/session.h"

/* Returns whether the session has its place. If not, it is woken when it does. */
bool queue_enter(struct session *session);
/* The kernel has seen the call, and now counts it. */
void queue_note_sent(struct session *session);
/* Gives up the session's place, or its turn in the line. */
void queue_leave(struct session *session);
