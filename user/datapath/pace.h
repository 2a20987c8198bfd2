/* Moves a circuit's limit on calls while calls go on, as a share of a fleet's rate does. */
#pragma once

#include "datapath/tables.h"

/* The circuit must have such a limit. The bucket keeps its tokens, or its debt, or stays full. */
void pace_set(struct tables *tables, uint32_t circuit, struct rate rate, uint64_t now_ns);

/* The limit that is in force; 0 if there is none. */
struct rate pace_get(const struct tables *tables, uint32_t circuit);

/* A mark for pace_taken_since(), good until the limit changes. */
uint64_t pace_mark(const struct tables *tables, uint32_t circuit, uint64_t now_ns);
/* At least the tokens that calls have taken: exact, unless the bucket has been full meanwhile. */
uint64_t pace_taken_since(const struct tables *tables, uint32_t circuit, uint64_t mark);
