/* Turns a circuit's settings into the rules that the programs read. */
#include "datapath/rules.h"

#include <string.h>

#include "base/memory.h"
#include "bucket.h"
#include "core/sight.h"
#include "hash.h"

typedef uint64_t __attribute__((may_alias)) word_t;

_Static_assert(offsetof(struct rules, flags) < sizeof(word_t),
	       "the first word must turn the others on and off");

static uint32_t flags_of(enum circuit_kind kind, const struct settings *settings,
			 uint32_t caller_list)
{
	bool turns = turns_are_calls(settings);

	return (kind == KIND_SERVICE ? RULE_SERVICE : 0) |
	       (settings->mode == MODE_OBSERVE ? RULE_OBSERVE : 0) |
	       (settings->refuse == REFUSE_DROP ? RULE_DROP : 0) |
	       (settings->breaker ? RULE_BREAKER : 0) |
	       (settings->callers.count ? RULE_ONLY_CALLERS : 0) | (turns ? RULE_TURNS : 0) |
	       (caller_list ? RULE_CALLER_LIST : 0) |
	       (settings->max_connections ? RULE_MAX_CONNECTIONS : 0) |
	       (settings->client_max_connections ? RULE_CLIENT_MAX_CONNECTIONS : 0) |
	       (settings->max_inflight ? RULE_MAX_INFLIGHT : 0) |
	       (settings->target_latency_ns ? RULE_TARGET_LATENCY : 0) |
	       (settings->ramp_ns ? RULE_RAMP : 0) |
	       (settings->exempt_paths.count ? RULE_EXEMPT_PATHS : 0);
}

static void set_limits(struct rules *rules, const struct settings *settings, uint64_t tick_ns)
{
	for (int meter = 0; meter < METER_COUNT; meter++) {
		const struct rate *rate = &settings->rates[meter];
		const struct rate *client = &settings->client_rates[meter];

		if (rate->per_second > 0) {
			rules->limits[meter] = limit_make(rate->per_second, rate->burst, tick_ns);
			rules->flags |= RULE_METER(meter);
		}
		if (client->per_second > 0) {
			rules->client_limits[meter] =
				limit_make(client->per_second, client->burst, tick_ns);
			rules->flags |= RULE_CLIENT_METER(meter);
		}
	}
}

/* A packet may meet some old words and some new, but never a meter that is on without its limit,
 * nor `callers` without its list. Words that stay the same are not written, which keeps them in
 * the other CPUs' caches. */
static void store_words(struct rules *rules, const struct rules *next)
{
	const uint32_t need_words = RULES_METERS | RULES_CLIENT_METERS | RULE_ONLY_CALLERS;
	word_t *to = (word_t *)rules;
	const word_t *from = (const word_t *)next;

	__atomic_store_n(&rules->flags, rules->flags & (next->flags | ~need_words),
			 __ATOMIC_RELEASE);
	for (size_t i = sizeof(*rules) / sizeof(*to); i-- > 0;)
		if (to[i] != from[i])
			__atomic_store_n(&to[i], from[i], __ATOMIC_RELEASE);
}

void rules_store(struct rules *rules, const struct control *control, enum circuit_kind kind,
		 const struct settings *settings, uint32_t caller_list)
{
	bool sheds = settings->target_latency_ns;
	struct rules next = {
		.serial = rules->serial,
		.flags = flags_of(kind, settings, caller_list),
		.protocol = settings->protocol,
		.cut = settings->cut,
		.caller_list = caller_list,
		.hold_after = settings->breaker ? settings->failures : 0,
		.probes = settings->probes,
		.max_connections = settings->max_connections,
		.max_inflight = settings->max_inflight,
		.client_max_connections = settings->client_max_connections,
		.shed_above = sheds ? rules->shed_above : 0,
		.shed_preferred_above = sheds ? rules->shed_preferred_above : 0,
		.connect_timeout_ns = settings->connect_timeout_ns,
		.timeout_ns = settings->timeout_ns,
		.slow_after_ns = settings->slow_after_ns,
		.target_latency_ns = settings->target_latency_ns,
		.ramp_ns = settings->ramp_ns,
		.window_ns = settings->window_ns,
	};

	set_limits(&next, settings, control->tick_ns);
	memcpy(next.fail_on, settings->fail_on, sizeof(next.fail_on));
	for (size_t i = 0; i < settings->exempt_paths.count && i < MAX_EXEMPT_PATHS; i++)
		next.exempt_paths[i] = path_hash(control, settings->exempt_paths.items[i]);
	store_words(rules, &next);
}

uint64_t rules_shortest_wait_ns(const struct rules *rules)
{
	const uint64_t waits_ns[] = {rules->connect_timeout_ns, rules->timeout_ns,
				     rules->slow_after_ns};
	uint64_t shortest_ns = UINT64_MAX;

	for (size_t i = 0; i < ARRAY_SIZE(waits_ns); i++)
		if (waits_ns[i] && waits_ns[i] < shortest_ns)
			shortest_ns = waits_ns[i];
	return shortest_ns;
}
