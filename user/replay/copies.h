/* Knows a packet again when a capture of all devices shows it on a second one.
 *
 * In the kernel a judged packet carries a mark from device to device. This gives a copy the mark
 * of its original, so that it is charged once there too, through bridges, bonds and NAT. */
#pragma once

#include "native/programs.h"
#include "replay/link.h"

#define COPIES_REMEMBERED 16384

struct copies {
	struct original {
		uint64_t digest;       /* of what forwarding and NAT leave alone */
		uint64_t exact_digest; /* of that and of what they change */
		uint64_t where;
		uint64_t seen_ns;
		uint16_t ports[2];
		uint32_t mark;
	} originals[COPIES_REMEMBERED];
};

/* Where the packet's mark is kept, which is 0 unless it is a copy. */
uint32_t *copies_mark(struct copies *copies, const struct sighting *sighting,
		      const struct native_layout *layout, uint64_t now_ns);
