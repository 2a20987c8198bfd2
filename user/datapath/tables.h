/* The circuits and endpoints that the programs read: their ids, rules, index and port bits.
 *
 * This works on memory alone, so it makes no difference whether the kernel shares that memory.
 * Only the tables_add_*() functions can fail, and the matching removal undoes each. */
#pragma once

#include <stdint.h>

#include "abi.h"
#include "base/address.h"
#include "base/error.h"
#include "core/settings.h"
#include "datapath/counts.h"

/* In the keys of both tries, the bits that come before the address. */
#define TRIE_KEY_BITS 32

/* The ways to the maps that are not plain memory. */
struct table_hooks {
	void *context;
	int (*put_prefix)(void *context, const struct prefix_key *key, uint32_t endpoint_id);
	void (*delete_prefix)(void *context, const struct prefix_key *key);
	/* Called just before an endpoint goes. */
	void (*forget_endpoint)(void *context, uint32_t endpoint_id);
	/* Called before an id that may have been used is used again: it zeroes its latencies. */
	void (*clear_endpoint)(void *context, uint32_t endpoint_id);
};

/* Others may read all three arrays, and store whole words in: endpoint.gate, .woken and
 * ENDPOINT_NEEDS_ANSWER; rules.hold_after, .shed_above and .shed_preferred_above;
 * control.lease_until_ns. */
struct tables {
	struct control *control;
	struct circuit *circuits;   /* MAX_CIRCUITS */
	struct endpoint *endpoints; /* MAX_ENDPOINTS */
	struct call_counts counts;
	struct table_hooks hooks;
	struct ledger *ledger; /* what only tables.c needs to know */
};

static inline void tables_point_at(struct tables *tables, struct shared_tables *shared)
{
	tables->control = &shared->control;
	tables->circuits = shared->circuits;
	tables->endpoints = shared->endpoints;
}

enum endpoint_origin {
	ORIGIN_NONE,	  /* a free id, or a spare that the kernel has not taken */
	ORIGIN_NAMED,	  /* tables_add_endpoint() */
	ORIGIN_PREFIX,	  /* tables_add_prefix(): a catch-all */
	ORIGIN_DISCOVERY, /* tables_add_discovery(): a catch-all */
	ORIGIN_CALLED,	  /* made by the kernel from a spare, on a first call */
};

/* Both take `tables` with the first five members set. The first is for zeroed memory. The second
 * takes over what is there, but for spares; `key_bits` has each prefix's prefix_key.bits, by id. */
void tables_create(struct tables *tables, uint32_t flow_sets, uint64_t tick_ns,
		   const uint64_t seed[static 2]);
void tables_adopt(struct tables *tables, const uint8_t key_bits[static MAX_ENDPOINTS]);
void tables_release(struct tables *tables);

/* ---- Circuits. One exists while its rules.serial is not 0. ---- */

/* Returns the id of a circuit with full buckets, zero counters and no rules, or -ENOSPC. */
int tables_add_circuit(struct tables *tables, uint64_t now_ns, struct error *error);
/* Leaves buckets and counters alone. It sets hold_after to `failures`, and zeroes the two
 * shed_ words if there is no target latency. With the kernel, use datapath_set_rules(). */
void tables_set_rules(struct tables *tables, uint32_t id, enum circuit_kind kind,
		      const struct settings *settings, uint32_t caller_list);
/* Its endpoints must have been removed. */
void tables_remove_circuit(struct tables *tables, uint32_t id, uint64_t now_ns);

/* ---- Endpoints. Each add returns the id of one that is in force, with zero counters and a
 *      gate of 0 (closed), or -ENOSPC. ---- */

/* -EEXIST if tables_find() finds the place: name or remove that endpoint instead. */
int tables_add_endpoint(struct tables *tables, uint32_t circuit, const struct place *place,
			uint64_t now_ns, struct error *error);
/* `bits` is in IPv6 terms. No other prefix may have the same place and length. */
int tables_add_prefix(struct tables *tables, uint32_t circuit, const struct place *place,
		      uint32_t bits, uint64_t now_ns, struct error *error);
/* Turns discovery on, until the endpoint is removed. There is at most one. */
int tables_add_discovery(struct tables *tables, uint32_t circuit, uint64_t now_ns,
			 struct error *error);
/* Turns an ORIGIN_CALLED endpoint into an ORIGIN_NAMED one. */
void tables_name_endpoint(struct tables *tables, uint32_t id);
/* Any origin. A catch-all's ORIGIN_CALLED endpoints stay until they are removed too. */
void tables_remove_endpoint(struct tables *tables, uint32_t id, uint64_t now_ns);

/* The id of the named or called endpoint at `place`, or -ENOENT. */
int tables_find(const struct tables *tables, const struct place *place);
enum endpoint_origin tables_origin(const struct tables *tables, uint32_t id);
/* The length of a prefix; 0 for discovery, and IP_BITS for all others. */
uint32_t tables_bits(const struct tables *tables, uint32_t id);

/* Returns the id of a zeroed endpoint for shunt_spares, or -ENOSPC. Remove it like any other. */
int tables_add_spare(struct tables *tables, uint64_t now_ns);

/* ---- The whole ---- */

/* Has TC look at the packets of a new relay. It goes on doing so for the last few before it, whose
 * connections may still be closing. */
void tables_add_relay_port(struct tables *tables, __be16 port);
/* A number that is not 0 and has not been given out before, even by an agent that crashed. */
uint32_t tables_next_serial(struct tables *tables);
/* The key under which shunt_prefixes holds, or looks up, the first `bits` of a place. */
struct prefix_key tables_prefix_key(const struct place *place, uint32_t bits);
/* No id from these on is in use. */
uint32_t tables_circuit_limit(const struct tables *tables);
uint32_t tables_endpoint_limit(const struct tables *tables);
/* Never 0. It changes as named endpoints and catch-alls come and go, and with a circuit's kind. */
uint64_t tables_targets_version(const struct tables *tables);
