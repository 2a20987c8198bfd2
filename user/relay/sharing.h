/* When one request may have another's answer: RFC 9111, and stricter where users could be mixed. */
#pragma once

#include <time.h>

#include "abi.h"
#include "relay/message.h"

#define NO_BOUND UINT64_MAX

/* What an answer allows. */
struct terms {
	bool shareable; /* with other requests that are the same */
	bool must_revalidate;
	uint64_t age_ns;      /* when it arrived */
	uint64_t lifetime_ns; /* or NO_BOUND, as the next */
	uint64_t stale_if_error_ns;
};

/* What a request allows. */
struct wishes {
	bool no_store;
	uint64_t max_age_ns; /* or NO_BOUND */
};

struct terms sharing_terms(const struct message *answer, time_t now);
struct wishes sharing_wishes(const struct message *request);

/* Whether an answer of this status is worth keeping. */
bool sharing_status_is_good(int status);

/* Whether an answer that has been kept for `kept_ns` may be given in place of a call, and in place
 * of a failure. The last arguments are the circuit's settings. */
bool sharing_is_fresh(const struct terms *terms, struct wishes wishes, uint64_t kept_ns,
		      uint64_t cache_ns);
bool sharing_may_be_stale(const struct terms *terms, struct wishes wishes, uint64_t kept_ns,
			  uint64_t cache_ns, uint64_t stale_ns);

/* Appends the host and path that `target` names, as the request's own or a Location. Returns false
 * if they are another host's. */
bool sharing_add_resource(struct bytes *key, const struct message *request, struct slice target);
/* Appends the method, the target, and every field that could tell users apart. `any_body` leaves
 * out those that describe the body. */
void sharing_add_identity(struct bytes *key, const struct message *request, bool any_body);
/* Whether the request logs its connection in, so that later ones on it show no credentials. */
bool sharing_binds_connection(const struct message *request);
