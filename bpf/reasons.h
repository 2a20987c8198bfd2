/* Why a call is refused and how one fails: the tables behind every name that users see. */
#pragma once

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

/* X(constant, words for a breaker's cause). Those from RESET on happen to requests. */
#define FAILURES(X) \
	X(NONE, "none") \
	X(REFUSED, "connection refused") \
	X(UNREACHABLE, "unreachable") \
	X(PORT_UNREACHABLE, "port unreachable") \
	X(CONNECT_TIMEOUT, "connect timeout") \
	X(RESET, "reset in place of an answer") \
	X(CLOSED, "closed in place of an answer") \
	X(TIMEOUT, "timeout") \
	X(SLOW, "slow answer")

/* A value from 100 on is an HTTP status. */
#define AS_FAILURE(constant, words) FAILURE_##constant,
enum failure {
	FAILURES(AS_FAILURE) FAILURE_COUNT,
};
