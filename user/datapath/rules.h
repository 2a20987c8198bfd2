/* Turns a circuit's settings into the rules that the programs read. */
#pragma once

#include "abi.h"
#include "core/settings.h"

/* Rewrites `rules` while packets are being judged by them. */
void rules_store(struct rules *rules, const struct control *control, enum circuit_kind kind,
		 const struct settings *settings, uint32_t caller_list);

/* The soonest that a call can run out of time, or UINT64_MAX. */
uint64_t rules_shortest_wait_ns(const struct rules *rules);
