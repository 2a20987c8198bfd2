/* Any other protocol: whatever the caller sends is a request, and whatever follows its answer. */
#pragma once

#include "reader.h"

/* Shorter segments of HTTP/2 are pings, acknowledgements and window updates. */
#define HTTP2_SHORTEST_MESSAGE 31

enum opaque_flag {
	OPAQUE_HTTP2 = 1 << 0,
};

/* HTTP/2 is the one opaque protocol that is known from the caller's first bytes. */
INLINE bool opaque_recognise(struct sample sample)
{
	return sample.fresh && !sample.answer && sample.len >= 24 &&
	       word_at(sample.bytes) == TEXT_WORD("PRI * HT");
}

/* Here `len` is all the rest of the segment. */
INLINE enum event opaque_step(struct reader *reader, const __u8 *bytes, __u32 len, bool answer)
{
	reader->at += len;
	if (answer)
		return EVENT_ANSWER;
	if (reader->flags & READER_FRESH)
		reader->flags = word_at(bytes) == TEXT_WORD("PRI * HT") ? OPAQUE_HTTP2 : 0;
	return reader->flags & OPAQUE_HTTP2 && len < HTTP2_SHORTEST_MESSAGE ? EVENT_NONE
									    : EVENT_REQUEST;
}
