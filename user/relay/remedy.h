/* What follows a try that has failed: a retry, a stale answer, the standby, the fixed answer, and
 * last the failure itself. */
#pragma once

#include "relay/session.h"

bool remedy_is_set(const struct session *session);
/* Whether the request can go to a server again, and may. */
bool remedy_may_resend(const struct session *session);

/* `wants_rest`: the server has asked to be left alone for a while. */
void remedy_failure(struct session *session, struct answer *failure, bool wants_rest);
void remedy_refusal(struct session *session, struct answer *refusal, enum reason reason);
/* While RESTING. */
void remedy_step(struct session *session);
