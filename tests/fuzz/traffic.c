/* The start and the end of a run of packets through the native rig. */
#include "traffic.h"

#include "base/memory.h"

/* In the order of their enum. */
static const char *const protocols[] = {"auto",	    "http",  "redis", "dns",
					"postgres", "mysql", "tls",   "opaque"};

enum need {
	NEEDS_TCP = 1 << 0,
	NEEDS_SESSIONS = 1 << 1,
	NEEDS_HTTP_SERVICE = 1 << 2,
};

/* Each bit of a byte turns one on, if the circuit can have it. */
static const struct {
	const char *settings;
	unsigned needs;
} features[] = {
	{"rate=1/s burst=3", 0},
	{"max-connections=2 client-max-connections=1", NEEDS_TCP},
	{"timeout=2s slow-after=1s max-inflight=2", 0},
	{"breaker=on failures=2", 0},
	{"mode=observe", 0},
	{"refuse=drop client-packet-rate=20/s byte-rate=5kB/s", 0},
	{"cut=all", NEEDS_TCP | NEEDS_SESSIONS},
	{"exempt-paths=/health", NEEDS_TCP | NEEDS_HTTP_SERVICE},
};

void traffic_begin(struct input *input, bool udp)
{
	uint8_t layout = take_byte(input), chosen = take_byte(input);
	enum protocol protocol = layout / 4 % ARRAY_SIZE(protocols);
	bool served = layout & 1;
	unsigned has = (udp ? 0 : NEEDS_TCP) |
		       (!protocol || protocol > PROTOCOL_DNS ? NEEDS_SESSIONS : 0) |
		       (served && protocol <= PROTOCOL_HTTP ? NEEDS_HTTP_SERVICE : 0);
	char settings[400];
	int len = snprintf(settings, sizeof(settings), udp ? "udp" : "protocol=%s",
			   protocols[protocol]);

	for (size_t i = 0; i < ARRAY_SIZE(features); i++)
		if (chosen >> i & 1 && !(features[i].needs & ~has))
			len += snprintf(settings + len, sizeof(settings) - len, " %s",
					features[i].settings);
	rig.ipv6 = layout & 2;
	(served ? service : upstream)(settings);
}

void traffic_end(void)
{
	advance(600 * SECONDS);
	require(!rig.circuit->usage.connections && !rig.circuit->usage.inflight);
}
