/* One TCP connection to the rig's server, played a packet at a time. */
#pragma once

#include "rig.h"

#define GET "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define ERROR "HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n"

enum end {
	CALLER,
	SERVER,
};

struct talk {
	struct place caller;
	uint32_t next[2];
};

/* A connection of the nth caller that has sent nothing. Its numbers soon wrap. */
struct talk talk_from(uint32_t n);
/* The end's next packet, which moves its numbers on whether or not it is then run. */
struct message next_packet(struct talk *talk, enum end end, uint8_t flags, const char *text);
enum fate deliver(const struct message *message);
enum fate send_packet(struct talk *talk, enum end end, uint8_t flags, const char *text);
enum fate say(struct talk *talk, enum end end, const char *text);

/* These fail the test if any packet does not pass. */
struct talk connect_from(uint32_t n);
void exchange(struct talk *talk, const char *request, const char *answer);
void hang_up(struct talk *talk);
/* One whole healthy call, from which the endpoint is known to speak HTTP. */
void warm_up(void);

/* A datagram from the nth caller. */
struct message datagram_from(uint32_t n, size_t len);

#define assert_outcomes(successes, failures) \
	do { \
		assert_int_equal(succeeded(), successes); \
		assert_int_equal(failed(), failures); \
	} while (0)

#define assert_no_slots_held() \
	do { \
		assert_int_equal(rig.circuit->usage.connections, 0); \
		assert_int_equal(rig.circuit->usage.inflight, 0); \
	} while (0)
