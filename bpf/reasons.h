/* Why a call is refused and how one fails: the tables behind every name that users see. */
#pragma once

#include <stdbool.h>

#include "portable.h"

/* X(constant, name in status, metrics and Shunt-Reason) */
#define REASONS(X) \
	X(RATE, "rate") \
	X(CONNECT_RATE, "connect-rate") \
	X(PACKET_RATE, "packet-rate") \
	X(BYTE_RATE, "byte-rate") \
	X(CLIENT_RATE, "client-rate") \
	X(CLIENT_CONNECT_RATE, "client-connect-rate") \
	X(CLIENT_PACKET_RATE, "client-packet-rate") \
	X(CLIENT_BYTE_RATE, "client-byte-rate") \
	X(CLIENT_MAX_CONNECTIONS, "client-max-connections") \
	X(MAX_CONNECTIONS, "max-connections") \
	X(MAX_INFLIGHT, "max-inflight") \
	X(SHED, "shed") \
	X(OPEN, "open") \
	X(RAMP, "ramp") \
	X(MALFORMED, "malformed")

#define AS_REASON(constant, name) REASON_##constant,
enum reason {
	REASONS(AS_REASON) REASON_COUNT,
	REASON_NONE = REASON_COUNT,
};

/* Such a refusal is a 429 in HTTP, and any other a 503. */
INLINE bool reason_is_rate(unsigned long reason)
{
	return reason <= REASON_CLIENT_BYTE_RATE;
}

/* X(constant, words for a breaker's cause). Those from RESET on happen to requests. */
#define FAILURES(X) \
	X(NONE, "none") \
	X(REFUSED, "connection refused") \
	X(UNREACHABLE, "unreachable") \
	X(PORT_UNREACHABLE, "port unreachable") \
	X(CONNECT_TIMEOUT, "connect timeout") \
	X(HELLO_TIMEOUT, "no answer to the TLS handshake") \
	X(HELLO_CLOSED, "closed during the TLS handshake") \
	X(RESET, "reset in place of an answer") \
	X(CLOSED, "closed in place of an answer") \
	X(TIMEOUT, "timeout") \
	X(SLOW, "slow answer") \
	X(REDIS_LOADING, "Redis LOADING") \
	X(REDIS_BUSY, "Redis BUSY") \
	X(REDIS_OOM, "Redis OOM") \
	X(REDIS_MASTERDOWN, "Redis MASTERDOWN") \
	X(REDIS_CLUSTERDOWN, "Redis CLUSTERDOWN") \
	X(REDIS_MISCONF, "Redis MISCONF") \
	X(REDIS_CLIENTS, "Redis has too many clients") \
	X(DNS_SERVFAIL, "DNS SERVFAIL") \
	X(DNS_REFUSED, "DNS REFUSED") \
	X(DNS_UNANSWERED, "no answer to a DNS query")

/* A failure is one of those, an HTTP status (100 to 999), or one of these two with its code. */
#define FAILURE_SQLSTATE (1U << 28) /* the five characters as a number in base 36 */
#define FAILURE_MYSQL (1U << 29)    /* the error's number */

#define AS_FAILURE(constant, words) FAILURE_##constant,
enum failure {
	FAILURES(AS_FAILURE) FAILURE_COUNT,
};
