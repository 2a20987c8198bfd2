/* A whole answer in memory, which any number of callers can be given. */
#pragma once

#include "base/cleanup.h"
#include "relay/sharing.h"

/* A larger body streams through, and is never kept, shared or sent again. */
#define MAX_HELD_BODY (1 << 20)

struct answer {
	unsigned references;
	int status;
	struct bytes head; /* as a message's, without Age or the fields about its connection */
	struct bytes body;
	struct terms terms;
	uint64_t arrived_ns;
	/* Under an Idempotency-Key, of the body that it answers; 0 if that had not all come. */
	uint64_t digest;
};

/* With no body yet. NULL if the body is in a transfer coding that would be lost. */
struct answer *answer_from_head(const struct message *message, uint64_t now_ns);
/* One of the relay's own, with no body. `reason` is for Shunt-Reason, and may be NULL. */
struct answer *answer_make(int status, const char *reason);

struct answer *answer_ref(struct answer *answer);
void answer_unref(struct answer *answer);
DEFINE_CLEANUP(answer_unref, struct answer)
#define AUTO_ANSWER CLEANUP(answer_unref_cleanup)
