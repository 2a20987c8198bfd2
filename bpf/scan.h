/* Feeds a segment's payload to an HTTP reader, a window at a time, wherever its bytes lie. */
#pragma once

#include "job.h"

#define SCAN_WINDOW 512
#define SCAN_STEPS (1 << 20) /* more than the largest segment can take */

struct scan {
	__u8 bytes[SCAN_WINDOW + HTTP_LOOKAHEAD + 8];
	struct http_reader reader; /* a copy, as a refused segment must leave no trace */
	__u32 seq;		   /* of the payload's first byte */
	__u32 end;
	__u32 payload_at;
	__u32 window_seq;
	__u32 window_len;

	/* What the caller's segment holds. */
	__u32 requests; /* how many begin in it */
	__u32 heads;	/* bit i + 1: the ith is a HEAD; bit 0: so is the one it continues */
	bool proven;
	bool connect;
};

_Static_assert(sizeof(struct scan) <= sizeof(struct scratch), "a scan lives in the scratch map");

INLINE struct scan *scan_begin(const struct packet *packet, const struct http_reader *reader)
{
	struct scan *scan = (void *)scratch_at(SCRATCH_PACKET);

	if (!scan)
		return NULL;
	scan->reader = *reader;
	if (reader->state == HTTP_LOST)
		http_restart(&scan->reader, packet->seq);
	scan->seq = packet->seq;
	scan->end = packet->seq + packet->payload_len;
	scan->payload_at = packet->payload_at;
	scan->window_len = 0;
	scan->requests = 0;
	scan->heads = 0;
	scan->proven = false;
	scan->connect = false;
	return scan;
}

/* Whether the segment holds the byte that the reader wants next. */
INLINE bool reader_wants(struct http_reader *reader, const struct packet *packet)
{
	http_skip_body(reader, packet->seq + packet->payload_len);
	return reader->at - packet->seq < packet->payload_len;
}

/* One step of the reader. Returns its event, or -1 at the end. */
INLINE int scan_step(struct __sk_buff *skb, struct scan *scan, bool answer)
{
	struct http_reader *reader = &scan->reader;
	__u64 offset, len;

	http_skip_body(reader, scan->end);
	if (reader->state == HTTP_LOST || reader->at == scan->end)
		return -1;
	offset = reader->at - scan->window_seq;
	if (offset >= scan->window_len) {
		/* Linux 6.1 sees that a length is not 0 only from arithmetic. */
		len = LESSER(scan->end - reader->at, SCAN_WINDOW) - 1;
		OPAQUE(len);
		len = len % SCAN_WINDOW + 1;
		if (bpf_skb_load_bytes(skb, scan->payload_at + reader->at - scan->seq, scan->bytes,
				       len))
			return -1;
		scan->window_seq = reader->at;
		scan->window_len = len;
		offset = 0;
	}
	OPAQUE(offset);
	offset &= SCAN_WINDOW - 1;
	return http_step(reader, scan->bytes + offset, scan->window_len - offset, answer);
}
