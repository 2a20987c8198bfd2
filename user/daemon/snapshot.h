/* The circuits at one moment. Taking one is quick; writing it out is done a piece at a time, as
 * the client reads, while the agent goes on changing. */
#pragma once

#include "core/sight.h"
#include "daemon/breakers.h"
#include "daemon/relaying.h"

/* How much text a writer makes before the loop gets a turn: a millisecond's work or so. */
#define SNAPSHOT_PIECE_SIZE (64 << 10)
#define NOT_COUNTED (-1)

struct percentiles {
	uint64_t p50_ns, p99_ns; /* 0: no recent answer */
};

struct endpoint_view {
	char address[ADDRESS_TEXT_SIZE];
	char cause[CAUSE_SIZE];
	enum breaker_state state;
	enum sight sees;
	uint64_t wait_ns;
	struct counts counts;
	struct percentiles latency;
};

struct circuit_view {
	struct circuit_config *config;
	const char *state;
	struct census census;
	uint32_t endpoint_count;
	enum sight sees;
	struct counts counts;
	struct refusals refusals; /* with those of its breakers */
	uint64_t untracked;
	uint64_t openings;
	int64_t connections, inflight, shed_limit; /* or NOT_COUNTED */
	struct percentiles latency;
	struct latency_totals latency_totals;
	struct relay_view relay;

	struct endpoint_view *listed;
	size_t listed_count;
};

struct snapshot {
	struct circuit_view *circuits;
	size_t circuit_count;

	/* How far its writer has got. */
	struct {
		size_t part, circuit, line;
	} at;
};

/* Of one circuit, or of all if `only` is NULL, with at most `max_endpoints` listed for each. */
struct snapshot *snapshot_take(struct agent *agent, struct live_circuit *only,
			       size_t max_endpoints);
void snapshot_free(struct snapshot *snapshot);

/* Moves on by one of the present circuit's `lines`, and returns whether that was its last. */
bool snapshot_advance(struct snapshot *snapshot, size_t lines);
