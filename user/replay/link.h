/* The link headers that captures have, and the IP packet behind each. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LINK_TYPES "Ethernet, Linux cooked, raw IP, BSD loopback and PPP"

/* One recorded IP packet. */
struct sighting {
	const uint8_t *bytes;
	uint32_t held; /* fewer than `len` if the snap length cut it */
	uint32_t len;
	bool ipv6;
	/* In a capture of all devices, not 0: the device and direction, as far as it tells. */
	uint64_t where;
	bool where_is_vague; /* two devices may have the same */
};

struct link_type;

/* `type` is one of libpcap's DLT_ numbers. NULL if it cannot be read. */
const struct link_type *link_type_find(int type);
/* Returns whether the frame, of which `held` bytes of `len` were recorded, carries IP. */
bool link_unwrap(const struct link_type *type, const uint8_t *frame, uint32_t held, uint32_t len,
		 struct sighting *sighting);
