/* Settings as plain values, with every default filled in. 0 is off.
 * config/table.c has their keys, defaults and ranges. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi.h"
#include "base/address.h"

enum circuit_kind {
	KIND_UPSTREAM,
	KIND_SERVICE,
};

enum mode {
	MODE_ENFORCE,
	MODE_OBSERVE,
};

enum refuse {
	REFUSE_REJECT,
	REFUSE_DROP,
};

enum xdp_mode {
	XDP_MODE_AUTO,
	XDP_MODE_NATIVE,
	XDP_MODE_GENERIC,
	XDP_MODE_OFF,
};

enum tc_mode {
	TC_MODE_AUTO,
	TC_MODE_TCX,
	TC_MODE_CLSACT,
};

struct prefix_list {
	struct prefix *items;
	size_t count;
};

struct text_list {
	char **items;
	size_t count;
};

/* If per_second is not 0, both are within what limit_make() takes. */
struct rate {
	double per_second;
	double burst;
};

/* A number of hosts, or a share of them; the other is 0. */
struct quorum {
	uint32_t hosts;
	double share;
};

static inline bool quorum_is_set(struct quorum quorum)
{
	return quorum.hosts || quorum.share;
}

/* Those that the relay carries out. It gets a copy, so they hold no pointer. */
struct relay_settings {
	uint64_t queue_ns;
	uint64_t stale_ns;
	uint64_t cache_ns;
	uint64_t keys_ns;
	double retry_budget;
	uint32_t retries;
	bool coalesce;
	bool has_file;	       /* in the relay's copy alone */
	struct place fallback; /* transport 0: off */
};

/* A circuit's. Shares run from 0 to 1. */
struct settings {
	enum protocol protocol;
	enum mode mode;
	enum refuse refuse;
	struct prefix_list callers; /* empty: all */
	struct prefix_list exempt;
	struct prefix_list proxies;
	struct prefix_list prefer;
	struct text_list exempt_paths;

	struct rate rates[METER_COUNT];
	struct rate client_rates[METER_COUNT];
	uint32_t max_connections;
	uint32_t max_inflight;
	uint32_t client_max_connections;
	uint64_t target_latency_ns;

	bool breaker;
	uint32_t failures;
	double failure_rate;
	uint64_t window_ns; /* never 0 */
	uint32_t min_calls; /* never 0 */
	uint64_t slow_after_ns;
	double slow_rate;
	uint64_t fail_on[8];	  /* bit (status - 100) */
	uint64_t open_for_ns;	  /* never 0 */
	uint64_t max_open_for_ns; /* at least open_for_ns */
	uint32_t probes;	  /* never 0 */
	uint64_t ramp_ns;
	double max_open; /* never 0 */

	uint64_t connect_timeout_ns;
	uint64_t timeout_ns;
	enum cut cut;
	char *health_check; /* "tcp" or an HTTP path */

	struct relay_settings relay;
	char *fallback_file;

	struct rate fleet_rate;
	double fleet_start_rate; /* 0: a part of fleet_rate */
	struct quorum fleet_quorum;
};

#define MAX_LOGIN_LENGTH 4096

/* A Redis server: at `path`, or else at `place`, whose address `host` gives if it is set. */
struct fleet_server {
	char *text; /* its URL, with no user or password; NULL: there is no fleet */
	char *path, *host;
	struct place place;
	uint32_t database;
	char *user, *password; /* each may be NULL */
};

struct fleet_settings {
	struct fleet_server server;
	char *name;
	char *password_file; /* may be NULL */
};

static inline bool checks_by_http(const struct settings *settings)
{
	return settings->health_check && settings->health_check[0] == '/';
}

/* The agent's own: the top-level keys of the file. */
struct agent_settings {
	struct text_list interfaces; /* globs; empty: those that the targets' traffic uses */
	enum xdp_mode xdp;
	enum tc_mode tc;
	struct place metrics; /* transport 0: off */
	char *socket_group;   /* a name or number, not yet looked up; NULL: root alone */
	char *report_group;   /* the same for the report socket */
	uint32_t max_flows;   /* never 0 */
	struct fleet_settings fleet;
};
