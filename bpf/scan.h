/* Feeds a segment's payload to its protocol's reader, a window at a time, wherever its bytes lie.
 */
#pragma once

#include "job.h"
#include "readers/dns.h"
#include "readers/http.h"
#include "readers/mysql.h"
#include "readers/opaque.h"
#include "readers/postgres.h"
#include "readers/redis.h"
#include "readers/tls.h"

/* X(protocol, prefix of its _recognise and _step functions). HTTP is not here: what none of these
 * recognises is read as HTTP until it turns out not to be. */
#define READERS(X) \
	X(PROTOCOL_TLS, tls) \
	X(PROTOCOL_REDIS, redis) \
	X(PROTOCOL_POSTGRES, postgres) \
	X(PROTOCOL_MYSQL, mysql) \
	X(PROTOCOL_DNS, dns) \
	X(PROTOCOL_OPAQUE, opaque)

#define SCAN_STEPS (1 << 20) /* more than the largest segment can take */
#define SCAN_OVER (-1)

#ifndef PAYLOAD_HELD /* a capture may hold only the start */
#define PAYLOAD_HELD(skb, packet) ((packet)->payload_len)
#endif

struct scan {
	struct window window;
	/* Copies, as a refused segment must leave no trace. */
	struct reader reader;
	__u8 protocol;

	__u32 seq; /* of the payload's first byte */
	__u32 end;
	__u32 payload_at;

	/* What the segment holds. */
	__u32 requests; /* how many begin in it; of a server's, answers to none that was seen */
	__u32 marks;	/* bit i + 1: EVENT_MARKED for the ith; bit 0: for the one it continues */
	__u32 events;	/* enum event */
};

_Static_assert(sizeof(struct scan) <= sizeof(struct scratch), "a scan lives in the scratch map");

INLINE bool scan_saw(const struct scan *scan, enum event event)
{
	return scan->events & event;
}

/* Whether the segment holds the byte that the reader wants next. */
INLINE bool reader_wants(struct reader *reader, const struct packet *packet)
{
	reader_coast(reader, packet->seq + packet->payload_len);
	return reader->at - packet->seq < packet->payload_len;
}

/* Moves the window to the reader. */
INLINE int scan_load(struct __sk_buff *skb, struct scan *scan)
{
	__u64 len;

	if (!scan)
		return -1;
	/* Linux 6.1 sees that a length is not 0 only from arithmetic. */
	len = LESSER(scan->end - scan->reader.at, READER_WINDOW) - 1;
	OPAQUE(len);
	len = len % READER_WINDOW + 1;
	scan->window.seq = scan->reader.at;
	scan->window.end = scan->reader.at + len;
	return (int)bpf_skb_load_bytes(skb, scan->payload_at + scan->reader.at - scan->seq,
				       scan->window.bytes, len);
}

/* A reader that is lost tries the segment's start. */
INLINE struct scan *scan_begin(struct __sk_buff *skb, const struct packet *packet,
			       const struct flow *flow, enum role sender)
{
	struct scan *scan = (void *)scratch_at(SCRATCH_PACKET);

	if (!scan)
		return NULL;
	scan->reader = flow->side[sender].reader;
	if (scan->reader.state == READER_LOST)
		reader_restart(&scan->reader, packet->seq, 0);
	scan->protocol = flow->protocol;
	scan->seq = packet->seq;
	scan->end = packet->seq + PAYLOAD_HELD(skb, packet);
	scan->payload_at = packet->payload_at;
	scan->requests = 0;
	scan->marks = 0;
	scan->events = 0;
	return scan_load(skb, scan) ? NULL : scan;
}

/* The protocol, other than HTTP, that the window surely starts a message of; else PROTOCOL_AUTO. */
FUNCTION scan_recognise(const struct scan *scan, bool answer)
{
	struct sample sample;

	if (!scan)
		return PROTOCOL_AUTO;
	sample = (struct sample){.bytes = scan->window.bytes,
				 .len = scan->end - scan->window.seq,
				 .answer = answer,
				 .fresh = scan->reader.flags & READER_FRESH};
#define RECOGNISE(protocol, prefix) \
	if (prefix##_recognise(sample)) \
		return protocol;
	READERS(RECOGNISE)
	return PROTOCOL_AUTO;
}

INLINE const __u8 *scan_bytes(const struct scan *scan)
{
	return window_bytes(&scan->window, &scan->reader);
}

INLINE __u32 scan_len(const struct scan *scan)
{
	return window_len(&scan->window, &scan->reader);
}

/* One step of a reader other than HTTP's. Returns its event, or SCAN_OVER. */
FUNCTION scan_step_other(struct scan *scan, bool answer)
{
	if (!scan)
		return SCAN_OVER;
#define STEP(name, prefix) \
	if (scan->protocol == (name)) \
		return prefix##_step(&scan->reader, scan_bytes(scan), \
				     (name) == PROTOCOL_OPAQUE ? scan->end - scan->reader.at \
							       : scan_len(scan), \
				     answer);
	READERS(STEP)
	return SCAN_OVER;
}

/* Linux 6.1 must see for itself that a loop's callback returns 0 or 1. */
INLINE long stop_if(long stop)
{
	OPAQUE(stop);
	return stop & 1;
}

INLINE bool scan_is_over(struct scan *scan)
{
	reader_coast(&scan->reader, scan->end);
	return scan->reader.state == READER_LOST || !seq_before(scan->reader.at, scan->end);
}

/* Moves the window on if the reader nears its end. Returns false if the bytes cannot be had. */
INLINE bool scan_refill(struct __sk_buff *skb, struct scan *scan)
{
	return LIKELY(scan->window.end == scan->end) || (__s32)scan_len(scan) >= READER_LOOKAHEAD ||
	       !scan_load(skb, scan);
}
