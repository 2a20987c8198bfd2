/* What `top` shows: rows of rates, worked out from one status after another. No I/O. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/address.h"

#define HISTORY_LENGTH 120

/* Those from COLUMN_CALLS on hold numbers. */
enum column {
	COLUMN_NAME,
	COLUMN_STATE,
	COLUMN_CALLS, /* admitted, per second */
	COLUMN_FAILED,
	COLUMN_REFUSED,
	COLUMN_P50, /* milliseconds; negative if unknown */
	COLUMN_P99,
	COLUMN_COUNT,
};

/* A circuit or an endpoint. */
struct row {
	char name[CIRCUIT_NAME_SIZE + ADDRESS_TEXT_SIZE];
	char state[sizeof("forced-closed")];
	bool observes;
	double values[COLUMN_COUNT];
	long long totals[COLUMN_COUNT];
	struct {
		float calls;	   /* per second, refused ones included */
		float bad;	   /* of those, the failed and the refused */
	} history[HISTORY_LENGTH]; /* newest first */
	size_t history_length;
};

struct board {
	struct row *rows;
	size_t count;
	uint64_t sampled_ns;
};

/* Replaces the rows with the circuits of `status`, or with their endpoints. */
void board_update(struct board *board, const json_t *status, bool of_endpoints, uint64_t now_ns);
/* Names ascend; states and numbers have the worst or largest first. */
void board_sort(struct board *board, enum column column, bool reversed);
void board_clear(struct board *board);
