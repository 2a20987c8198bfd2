/* The protocol readers and the flow logic: any bytes, in well-formed segments in any order.
 *
 * After the circuit's two bytes come steps, with "@@" between them. A step's first byte says what
 * happens; the rest is the payload. */
#include <string.h>

#include "traffic.h"

enum step {
	STEP_CALLER, /* 'P' and 'Q', in the seeds */
	STEP_SERVER,
	STEP_CALLER_FLAGS, /* with a byte of TCP flags */
	STEP_SERVER_FLAGS,
	STEP_CALLER_SHIFTS, /* its numbers move by a signed byte: a loss, or a repeat */
	STEP_SERVER_SHIFTS,
	STEP_WAIT,
	STEP_OTHER, /* a change of the breaker, or a new connection */
	STEP_KINDS,
};

static struct talk open_talk(uint8_t caller)
{
	struct talk talk = talk_from(caller % 2);

	send_packet(&talk, CALLER, SYN, "");
	send_packet(&talk, SERVER, SYN | ACK, "");
	return talk;
}

static void send_bytes(struct talk *talk, enum end end, uint8_t flags, struct input payload)
{
	struct message message = next_packet(talk, end, flags, "");
	enum fate fate;

	payload = take_bytes(&payload, FRAME_MAX - 100);
	message.len = payload.len;
	memcpy(message.payload, payload.bytes, payload.len);
	talk->next[end] += payload.len;
	fate = deliver(&message);
	require(fate == PASSED || !(rig.circuit->rules.flags & RULE_OBSERVE));
}

static void take_step(struct talk *talk, struct input step)
{
	enum step kind = take_byte(&step) % STEP_KINDS;
	uint8_t detail = kind > STEP_SERVER ? take_byte(&step) : ACK;
	enum end end = kind % 2;

	if (kind <= STEP_SERVER_FLAGS)
		send_bytes(talk, end, detail, step);
	else if (kind <= STEP_SERVER_SHIFTS)
		talk->next[end] += (int8_t)detail;
	else if (kind == STEP_WAIT)
		advance(detail * 40 * MS);
	else if (detail % 8 <= STATE_FORCED_CLOSED)
		set_breaker(detail % 8, detail / 8 * SECONDS);
	else
		*talk = open_talk(detail);
}

void fuzz(struct input input)
{
	struct talk talk;

	traffic_begin(&input, false);
	talk = open_talk(0);
	while (input.len)
		take_step(&talk, take_until(&input, "@@"));
	traffic_end();
}
