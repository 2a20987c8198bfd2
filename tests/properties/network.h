/* One TCP connection through the rig, between two small TCPs on a network that misbehaves. */
#pragma once

#include "chance.h"

#define STREAM_MAX 4096

/* Places in a stream count from its first byte. A FIN takes the place after the last. */
struct peer {
	char out[STREAM_MAX];
	uint32_t written, sent, acknowledged;
	bool closing;

	char in[STREAM_MAX];
	bool arrived[STREAM_MAX];
	uint32_t received; /* in order */
	uint32_t fin_at;
	bool heard_fin;

	bool gone; /* it has had a reset, or sent one */
};

/* Each is "one in", and 0 is never. */
struct weather {
	unsigned loss, duplication, reordering;
	unsigned longest_segment;
	bool gateway; /* the network is on both sides of shunt, and not only on the far one */
};

struct network {
	struct peer peers[2]; /* by enum end */
	struct weather weather;
	/* Where the caller's segment that drew the first refusal starts and ends. */
	uint32_t refused_from, refused_to;
};

extern struct network network;

/* Returns whether shunt let the handshake through. */
bool network_connect(struct weather weather);
/* Sends, repeats, loses or delivers one packet. */
void network_step(void);
/* Whether all that was written is acknowledged, and nothing is on its way. */
bool network_is_quiet(void);

void peer_write(enum end end, const char *bytes, size_t len);
void peer_abort(enum end end);
