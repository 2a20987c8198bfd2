/* One try of a request: the connection to a server, and what comes back on it.
 *
 * The kernel judges these connections like any other's, so rates, bulkheads, the breaker and the
 * timeouts need nothing here. */
#pragma once

#include "relay/session.h"

/* Sends the request to exchange.target, now or when its turn comes. */
void call_try(struct session *session);
/* While QUEUEING, CALLING or STREAMING. */
void call_step(struct session *session);
/* Opens the session's connection to `target`. A failure shows as the connection's end. */
void call_dial(struct session *session, const struct place *target);
/* Drops the try in whatever state it is. */
void call_abandon(struct session *session);
