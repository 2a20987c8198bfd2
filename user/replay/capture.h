/* Reads a capture: its IP packets, on a clock that never runs backwards. */
#pragma once

#include <jansson.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "replay/link.h"

/* The steady clock's time at the first packet. 0 means "never" in too many places. */
#define CAPTURE_START_NS (1000 * 1000000000ULL)

struct capture {
	const char *name;
	struct pcap *pcap;
	const struct link_type *link_type;

	uint64_t now_ns;       /* the steady clock */
	uint64_t wall_ns;      /* what the capture's own says to that */
	uint64_t abandoned_ns; /* what it said before it last stepped back; 0 if it has not */
	uint64_t first_wall_ns;
	uint64_t steps_back, longest_gap_ns;
	uint64_t packets, cut_packets;
};

/* `path` is "-" for stdin. `capture` starts as zero, and is closed even after a failure. */
int capture_open(struct capture *capture, const char *path, struct error *error);
/* The same for a stream, which it takes over. */
int capture_open_stream(struct capture *capture, FILE *file, const char *name, struct error *error);
void capture_close(struct capture *capture);

/* Returns 1 and a packet that lasts until the next call, 0 at the end, or a negative errno. */
int capture_next(struct capture *capture, struct sighting *sighting, struct error *error);

/* {"packets", "cut_packets", "start", "end", "duration_ms"} */
json_t *capture_describe(const struct capture *capture);
/* Appends a line of text for each way in which the recording falls short. */
void capture_warn(const struct capture *capture, json_t *warnings);
