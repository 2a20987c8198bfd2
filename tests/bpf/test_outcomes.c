/* What counts as a success, as a failure, and as nothing. */
#include <string.h>

#include "talk.h"

/* A conversation after the handshake: each line starts with who sends it, > for the caller and <
 * for the server, and F or R stands for a FIN or a reset. */
static const struct {
	const char *name;
	unsigned succeeded, failed;
	const char *lines[8];
} conversations[] = {
	{"a handshake and its request are one call", 0, 1, {">" GET, "<" ERROR, ">F", "<F"}},
	{"each kept-alive request is a call",
	 2,
	 1,
	 {">" GET, "<" OK, ">" GET, "<" ERROR, ">" GET, "<" OK}},
	{"404 and 501 are the caller's",
	 2,
	 0,
	 {">" GET, "<HTTP/1.1 404 No\r\ncontent-length: 0\r\n\r\n", ">" GET,
	  "<HTTP/1.0 501 No\r\n\r\n"}},
	{"100 and 103 are not the answer",
	 0,
	 1,
	 {">" GET, "<HTTP/1.1 100 Go\r\n\r\n", "<HTTP/1.1 103 Hint\r\nLink: x\r\n\r\n" ERROR}},
	{"a status line in a body",
	 2,
	 0,
	 {">" GET, "<HTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\n", ">" GET, "<" ERROR, "<" OK}},
	{"a status line in a chunk",
	 2,
	 0,
	 {">" GET GET, "<HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n28\r\n", "<" ERROR,
	  "<\r\n0\r\n\r\n" OK}},
	{"HEAD has no body",
	 1,
	 1,
	 {">HEAD / HTTP/1.1\r\n\r\n" GET, "<HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n" ERROR}},
	{"after 101",
	 1,
	 0,
	 {">" GET, "<HTTP/1.1 101 Go\r\n\r\n", ">" GET, "<" ERROR, ">" GET, "<R"}},
	{"after CONNECT",
	 1,
	 0,
	 {">CONNECT a:1 HTTP/1.1\r\n\r\n", "<HTTP/1.1 200 OK\r\n\r\n", ">" GET, "<" ERROR}},
	{"a reset in place of an answer", 0, 1, {">" GET, "<R"}},
	{"a close in place of an answer", 1, 1, {">" GET, "<" OK, ">" GET, "<F"}},
	{"a close before the first request could leave", 0, 1, {"<F", ">" GET, "<R"}},
	{"closing an idle connection", 1, 0, {">" GET, "<" OK, "<F", ">" GET, "<R"}},
	{"resetting an idle connection", 1, 0, {">" GET, "<" OK, "<R"}},
	{"a caller that gives up", 0, 0, {">" GET, ">F", "<" ERROR, ">R"}},
	{"a caller that closes only its half", 0, 1, {">" GET, ">F", "<" ERROR, ">"}},
	{"a caller that resets", 0, 0, {">" GET, ">R", "<" ERROR}},
	{"a caller that never finishes its request", 0, 0, {">GET / HTTP/1.1\r\n", "<F"}},
	{"a server that closes behind a pipeline", 1, 0, {">" GET GET, "<" OK, "<F"}},
	{"a server that speaks first",
	 1,
	 0,
	 {"<SSH-2.0-x\r\n", ">SSH-2.0-y\r\n", ">" GET, "<" ERROR}},
	{"an inline Redis command", 1, 0, {">GET key\r\n", "<$-1\r\n", ">GET key\r\n", "<R"}},
	{"HTTP/2", 1, 0, {">PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "<\x01\x01\x12\x04"}},
	{"one-way data", 1, 0, {">a line of a log\n", ">another\n"}},
	{"a connection that says nothing", 1, 0, {">F", "<F"}},
};

static void each_conversation_has_its_outcomes(void **state UNUSED)
{
	for (size_t i = 0; i < 2 * sizeof(conversations) / sizeof(conversations[0]); i++) {
		const __typeof__(conversations[0]) *conversation = &conversations[i / 2];
		struct talk talk;

		(i % 2 ? service : upstream)("");
		talk = connect_from(0);
		for (const char *const *line = conversation->lines; *line; line++) {
			const char *text = *line + 1;
			uint8_t flag = !strcmp(text, "F") ? FIN : !strcmp(text, "R") ? RST : 0;

			assert_int_equal(send_packet(&talk, **line == '>' ? CALLER : SERVER,
						     ACK | flag, flag ? "" : text),
					 PASSED);
		}
		advance(2 * SECONDS);
		if (succeeded() != conversation->succeeded || failed() != conversation->failed)
			fail_msg("%s: %d succeeded and %d failed", conversation->name,
				 (int)succeeded(), (int)failed());
	}
}

static void fail_on_chooses_the_statuses(void **state UNUSED)
{
	struct talk talk;

	upstream("fail-on=429");
	talk = connect_from(0);
	exchange(&talk, GET, ERROR);
	exchange(&talk, GET, "HTTP/1.1 429 Slow down\r\n\r\n");
	assert_outcomes(1, 1);
	assert_int_equal(rig.endpoint->last_failure, 429);
}

static void a_close_that_crosses_a_request_is_no_failure(void **state UNUSED)
{
	struct message close;
	struct talk talk;

	upstream("");
	talk = connect_from(0);
	exchange(&talk, GET, OK);
	close = next_packet(&talk, SERVER, FIN | ACK, "");
	talk.next[SERVER]--;
	assert_int_equal(say(&talk, CALLER, GET), PASSED);
	assert_int_equal(deliver(&close), PASSED);
	assert_outcomes(1, 0);
	assert_no_slots_held();
}

static void a_reset_or_status_with_wrong_numbers_is_not_believed(void **state UNUSED)
{
	static const uint32_t errors[] = {1, 1000, -1000U, 1U << 31};
	struct talk talk, forger;

	upstream("");
	talk = connect_from(0);
	assert_int_equal(say(&talk, CALLER, GET), PASSED);
	for (size_t i = 0; i < 8; i++) {
		forger = talk;
		forger.next[SERVER] += errors[i / 2];
		send_packet(&forger, SERVER, i % 2 ? ACK : RST | ACK, i % 2 ? ERROR : "");
	}
	assert_outcomes(0, 0);
	assert_int_equal(say(&talk, SERVER, OK), PASSED);
	assert_outcomes(1, 0);
}

static void a_refused_or_unreachable_connect_fails_only_with_its_own_number(void **state UNUSED)
{
	for (int icmp = 0; icmp <= 1; icmp++) {
		struct message syn, reset;
		struct frame error;
		struct talk talk;

		upstream("");
		talk = talk_from(0);
		syn = next_packet(&talk, CALLER, SYN, "");
		assert_int_equal(deliver(&syn), PASSED);
		reset = next_packet(&talk, SERVER, RST | ACK, "");
		error = frame_icmp(&syn, rig.ipv6 ? 2 : 3, rig.ipv6 ? 0 : 4); /* too big */
		assert_int_equal(run_frame(INGRESS, &error), PASSED);
		for (int wrong = 1; wrong >= 0; wrong--) {
			assert_outcomes(0, 0);
			reset.ack = talk.next[CALLER] + wrong;
			syn.seq = talk.next[CALLER] - 1 + wrong;
			error = frame_icmp(&syn, rig.ipv6 ? 1 : 3, 1);
			assert_int_equal(icmp ? run_frame(INGRESS, &error) : deliver(&reset),
					 PASSED);
		}
		assert_outcomes(0, 1);
		assert_int_equal(admitted(), 1);
		assert_no_slots_held();
	}
}

static void answers_that_return_by_another_path_fail_nothing(void **state UNUSED)
{
	struct talk talk;

	upstream("timeout=1s max-inflight=1");
	talk = talk_from(0);
	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), PASSED);
	next_packet(&talk, SERVER, SYN | ACK, "");
	for (int i = 0; i < 3; i++) {
		assert_int_equal(say(&talk, CALLER, GET), PASSED);
		next_packet(&talk, SERVER, ACK, OK);
		assert_int_equal(say(&talk, CALLER, ""), PASSED);
		advance(5 * SECONDS);
	}
	assert_int_equal(failed(), 0);
	assert_int_equal(rig.prompts, 0);
}

static void a_connection_older_than_the_agent_goes_on_and_is_judged(void **state UNUSED)
{
	struct talk talk, ssh;

	upstream("");
	talk = talk_from(0);
	ssh = talk_from(1);
	exchange(&talk, "the rest of an upload", OK);
	exchange(&talk, GET, ERROR);
	assert_outcomes(0, 1);
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
	exchange(&ssh, "GET \x81\x92\x03", "\x84\x15\xa6");
	assert_int_equal(say(&talk, CALLER, GET), REPLIED);
}

static void a_datagram_succeeds_by_its_reply_and_fails_by_port_unreachable(void **state UNUSED)
{
	struct message datagram, reply, unsent;
	struct frame error;

	upstream("udp");
	datagram = datagram_from(0, 5);
	unsent = datagram_from(1, 5);
	reply = (struct message){.from = datagram.to, .to = datagram.from};
	for (int i = 0; i < 2; i++)
		assert_int_equal(deliver(&datagram), PASSED);
	assert_int_equal(deliver(&reply), PASSED);
	error = frame_icmp(&unsent, rig.ipv6 ? 1 : 3, rig.ipv6 ? 4 : 3);
	assert_int_equal(run_frame(INGRESS, &error), PASSED);
	assert_outcomes(1, 0);
	error = frame_icmp(&datagram, rig.ipv6 ? 1 : 3, rig.ipv6 ? 4 : 3);
	for (int i = 0; i < 2; i++)
		assert_int_equal(run_frame(INGRESS, &error), PASSED);
	assert_outcomes(1, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_conversation_has_its_outcomes),
		cmocka_unit_test(fail_on_chooses_the_statuses),
		cmocka_unit_test(a_close_that_crosses_a_request_is_no_failure),
		cmocka_unit_test(a_reset_or_status_with_wrong_numbers_is_not_believed),
		cmocka_unit_test(a_refused_or_unreachable_connect_fails_only_with_its_own_number),
		cmocka_unit_test(answers_that_return_by_another_path_fail_nothing),
		cmocka_unit_test(a_connection_older_than_the_agent_goes_on_and_is_judged),
		cmocka_unit_test(a_datagram_succeeds_by_its_reply_and_fails_by_port_unreachable),
	};

	return RUN_TESTS(tests);
}
