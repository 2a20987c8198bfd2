/* How much of an endpoint's calls can be seen: what `status` gives as `sees`. */
#pragma once

#include "core/settings.h"

enum sight {
	SEES_CONNECTIONS,
	SEES_TURNS,
	SEES_REQUESTS,
};

/* Whether turns are calls on TLS and opaque connections. */
static inline bool turns_are_calls(const struct settings *settings)
{
	return settings->timeout_ns || settings->slow_after_ns || settings->cut >= CUT_IDLE;
}

/* What the endpoint is read as; PROTOCOL_AUTO while that is unknown. */
static inline enum protocol protocol_of(const struct settings *settings,
					const struct endpoint *endpoint)
{
	enum protocol protocol = settings->protocol ?: endpoint->protocol;

	if (endpoint->place.transport == IPPROTO_UDP && protocol && protocol != PROTOCOL_DNS)
		return PROTOCOL_OPAQUE;
	return protocol;
}

static inline enum sight sight_of(const struct settings *settings, const struct endpoint *endpoint)
{
	if (protocol_has_requests(protocol_of(settings, endpoint)))
		return SEES_REQUESTS;
	if (endpoint->place.transport == IPPROTO_TCP &&
	    (settings->timeout_ns || settings->slow_after_ns))
		return SEES_TURNS;
	return SEES_CONNECTIONS;
}

static inline const char *sight_name(enum sight sight)
{
	static const char *const names[] = {"connections", "turns", "requests"};

	return names[sight];
}
