/* Counts the fleet's votes on which endpoints are sick. No I/O. */
#pragma once

#include <jansson.h>
#include <math.h>

#include "core/settings.h"

/* The most endpoints that one host reports, which bounds the server's work in a wide outage. */
#define MAX_VOTES 256

#define TALLY_FIELD_SIZE (CIRCUIT_NAME_SIZE + ADDRESS_TEXT_SIZE)

/* The field under which an endpoint's votes are counted; with no address, the circuit's voters. */
static inline const char *tally_field(const char *circuit, const char *address,
				      char field[static TALLY_FIELD_SIZE])
{
	snprintf(field, TALLY_FIELD_SIZE, "%s %s", circuit, address ?: "");
	return field;
}

static inline uint32_t tally_count(const json_t *tally, const char *circuit, const char *address)
{
	char field[TALLY_FIELD_SIZE];

	return json_integer_value(json_object_get(tally, tally_field(circuit, address, field)));
}

/* Never fewer than two, so that one host's bad network opens nothing elsewhere. */
static inline uint32_t quorum_votes(struct quorum quorum, uint32_t voters)
{
	/* Less a little, as 10% of 30 is just over 3 in binary. */
	return (uint32_t)fmax(quorum.hosts ?: ceil(quorum.share * voters - 1e-9), 2);
}
