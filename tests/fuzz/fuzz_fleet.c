/* What the fleet's server says: answers to beats, and pages of the roster. */
#include <math.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/memory.h"
#include "base/text.h"
#include "fleet/answer.h"
#include "fuzz.h"

#define FLEET_RATE 1000

/* No grant gives a host more than its own file allows the whole fleet. */
static void check_grant(const struct answer *answer, const char *circuit)
{
	const struct settings settings = {.fleet_rate = {FLEET_RATE, FLEET_RATE}};
	struct lease lease = {0};
	struct rate rate;

	if (!answer_grant(answer, circuit, &lease.grant))
		return;
	rate = lease_rate(&lease, &settings);
	require(rate.per_second > 0 && rate.per_second <= FLEET_RATE);
	require(rate.burst >= 1 && isfinite(rate.burst));
}

static void check_order(const struct answer *answer, const char *circuit)
{
	struct order order;

	if (!answer_order(answer, circuit, &order))
		return;
	require(order.id && text_only(order.host, HOST_LABEL_CHARACTERS));
	require(order.state == STATE_CLOSED || order.state >= STATE_FORCED_OPEN);
}

void fuzz(struct input input)
{
	CLEANUP(answer_clear) struct answer answer = {0};
	json_auto_t *members = must(json_object());
	const char *text = (const char *)input.bytes, *circuit;
	char cursor[TOKEN_SIZE];
	struct error error;
	json_t *value;

	if (!roster_parse(text, input.len, members, cursor, &error))
		require(text_only(cursor, TEXT_DIGITS));
	if (answer_parse(text, input.len, &answer, &error))
		return;
	require(answer.hosts >= 1);
	json_object_foreach(answer.shares, circuit, value)
		check_grant(&answer, circuit);
	json_object_foreach(answer.orders, circuit, value)
		check_order(&answer, circuit);
}
