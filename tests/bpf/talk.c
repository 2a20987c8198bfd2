/* One TCP connection to the rig's server, played a packet at a time. */
#include "talk.h"

#include <string.h>

struct talk talk_from(uint32_t n)
{
	static uint16_t port = 1024;

	port = port == UINT16_MAX ? 1024 : port + 1;
	return (struct talk){.caller = caller_at(n, port), .next = {-20U, 0x7fffffe0U + port % 16}};
}

struct message next_packet(struct talk *talk, enum end end, uint8_t flags, const char *text)
{
	struct message message = {.from = end == CALLER ? talk->caller : rig.server,
				  .to = end == CALLER ? rig.server : talk->caller,
				  .seq = talk->next[end],
				  .ack = flags & ACK ? talk->next[!end] : 0,
				  .flags = flags,
				  .window = 500,
				  .len = strlen(text)};

	memcpy(message.payload, text, message.len);
	talk->next[end] += message.len + !!(flags & (SYN | FIN));
	return message;
}

enum fate deliver(const struct message *message)
{
	return place_compare(&message->to, &rig.server) ? run_from_server(message)
							: run_from_caller(message);
}

enum fate send_packet(struct talk *talk, enum end end, uint8_t flags, const char *text)
{
	struct message message = next_packet(talk, end, flags, text);

	return deliver(&message);
}

enum fate say(struct talk *talk, enum end end, const char *text)
{
	return send_packet(talk, end, ACK, text);
}

struct talk connect_from(uint32_t n)
{
	struct talk talk = talk_from(n);

	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), PASSED);
	assert_int_equal(send_packet(&talk, SERVER, SYN | ACK, ""), PASSED);
	assert_int_equal(say(&talk, CALLER, ""), PASSED);
	return talk;
}

void exchange(struct talk *talk, const char *request, const char *answer)
{
	assert_int_equal(say(talk, CALLER, request), PASSED);
	assert_int_equal(say(talk, SERVER, answer), PASSED);
}

void hang_up(struct talk *talk)
{
	assert_int_equal(send_packet(talk, CALLER, FIN | ACK, ""), PASSED);
	assert_int_equal(send_packet(talk, SERVER, FIN | ACK, ""), PASSED);
	assert_int_equal(say(talk, CALLER, ""), PASSED);
}

void warm_up(void)
{
	struct talk talk = connect_from(9999);

	exchange(&talk, GET, OK);
	hang_up(&talk);
}

struct message datagram_from(uint32_t n, size_t len)
{
	return (struct message){.from = caller_at(n, 5000), .to = rig.server, .len = len};
}
