/* The breaker's gate, and what a refused caller and its server are told. */
#include <arpa/inet.h>
#include <string.h>

#include "talk.h"

static bool connects(void)
{
	struct talk talk = talk_from(0);

	return send_packet(&talk, CALLER, SYN, "") == PASSED;
}

static void the_call_after_the_nth_failure_is_refused_before_the_daemon_acts(void **state UNUSED)
{
	struct talk talk;

	upstream("failures=3");
	talk = connect_from(0);
	exchange(&talk, GET, ERROR);
	exchange(&talk, GET, ERROR);
	exchange(&talk, GET, OK);
	for (int i = 0; i < 3; i++)
		exchange(&talk, GET, ERROR);
	assert_false(connects());
	assert_int_equal(say(&talk, CALLER, GET), REPLIED);
	assert_outcomes(1, 5);
	advance_without_daemon(HOLD_NS);
	assert_true(connects());
}

static void half_open_admits_exactly_its_probes_and_closes_on_their_answers(void **state UNUSED)
{
	struct talk old, probes[2];

	upstream("probes=2");
	old = connect_from(0);
	assert_int_equal(say(&old, CALLER, GET), PASSED);
	set_breaker(STATE_OPEN, 500 * MS);
	advance(500 * MS);
	for (int i = 0; i < 2; i++)
		probes[i] = connect_from(0);
	assert_int_equal(say(&old, SERVER, ERROR), PASSED); /* too late to have a say */
	for (int i = 0; i < 2; i++) {
		assert_false(connects());
		exchange(&probes[i], GET, OK);
	}
	for (int i = 0; i < 5; i++)
		assert_true(connects());
}

static void a_probe_without_an_outcome_frees_its_place(void **state UNUSED)
{
	struct talk talk;

	upstream("probes=1");
	warm_up();
	rig.endpoint->flags |= ENDPOINT_NEEDS_ANSWER;
	set_breaker(STATE_HALF_OPEN, 0);
	talk = connect_from(0);
	hang_up(&talk);
	connect_from(0); /* says nothing */
	advance(1 * SECONDS);
	talk = connect_from(0);
	assert_int_equal(say(&talk, CALLER, GET), PASSED); /* hangs */
	advance(4 * SECONDS);
	assert_false(connects());
	advance(2 * SECONDS);
	assert_true(connects());
	assert_false(connects());
}

static void silence_passes_a_datagram_probe(void **state UNUSED)
{
	struct message datagram;

	upstream("udp probes=2");
	datagram = datagram_from(0, 3);
	set_breaker(STATE_HALF_OPEN, 0);
	for (int i = 0; i < 3; i++)
		assert_int_equal(deliver(&datagram), i < 2 ? PASSED : REPLIED);
	assert_int_equal(ntohs(rig.reply.from.port), rig.ipv6 ? 0x0104 : 0x0303);
	assert_memory_equal(rig.reply.payload + rig.reply.len - 8, &datagram.from.port, 2);
	advance(1 * SECONDS);
	for (int i = 0; i < 5; i++)
		assert_int_equal(deliver(&datagram), PASSED);
}

static void a_refused_request_gets_one_whole_answer_and_the_server_a_reset(void **state UNUSED)
{
	struct message request;
	struct talk talk;

	upstream("");
	talk = connect_from(0);
	exchange(&talk, GET, OK);
	set_breaker(STATE_OPEN, 4200 * MS);
	request = next_packet(&talk, CALLER, ACK, "POST / HTTP/1.1\r\nContent-Length: 4\r\n\r\n");
	for (int i = 0; i < 2; i++) {
		assert_int_equal(deliver(&request), REPLIED);
		assert_string_equal(rig.reply.payload,
				    "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 5\r\n"
				    "Shunt-Reason: open\r\nContent-Length: 0\r\n"
				    "Connection: close\r\n\r\n");
		assert_int_equal(rig.reply.seq, request.ack);
		assert_int_equal(rig.reply.ack, talk.next[CALLER]);
		assert_int_equal(rig.onward.flags, i ? 0 : RST);
		assert_int_equal(rig.onward.seq, request.seq);
		set_breaker(STATE_CLOSED, 0);
	}
	talk.next[SERVER] += rig.reply.len + 1;
	assert_int_equal(say(&talk, CALLER, "body"), REPLIED);
	assert_int_equal(rig.reply.flags, ACK);
	assert_int_equal(rig.reply.ack, talk.next[CALLER]);
	assert_int_equal(send_packet(&talk, CALLER, RST, ""), DROPPED);
	assert_int_equal(refused(REASON_OPEN), 1);
	assert_outcomes(1, 0);
	assert_no_slots_held();
}

static void a_dropped_request_never_arrives_later(void **state UNUSED)
{
	struct message request;
	struct talk talk;

	upstream("refuse=drop");
	talk = connect_from(0);
	set_breaker(STATE_OPEN, 1 * SECONDS);
	request = next_packet(&talk, CALLER, ACK, GET);
	assert_int_equal(deliver(&request), DROPPED);
	assert_int_equal(rig.onward.flags, RST);
	set_breaker(STATE_CLOSED, 0);
	assert_int_equal(deliver(&request), DROPPED);
}

static void an_admitted_upload_runs_to_its_end_after_an_early_answer(void **state UNUSED)
{
	struct talk talk;

	service("rate=1/min");
	talk = connect_from(0);
	exchange(&talk, "PUT / HTTP/1.1\r\nContent-Length: 54\r\n\r\n", OK);
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
	assert_int_equal(say(&talk, CALLER, GET), PASSED);
	assert_int_equal(say(&talk, CALLER, GET), PASSED);
	assert_int_equal(say(&talk, CALLER, GET), REPLIED);
	assert_int_equal(admitted(), 1);
}

static void a_pipelined_request_is_refused_only_after_the_answers_before_it(void **state UNUSED)
{
	struct message second;
	struct talk talk;

	upstream("rate=1/min protocol=http");
	talk = connect_from(0);
	assert_int_equal(say(&talk, CALLER, GET), PASSED);
	second = next_packet(&talk, CALLER, ACK, GET);
	assert_int_equal(deliver(&second), DROPPED);
	assert_int_equal(say(&talk, CALLER, GET), DROPPED);
	talk.next[CALLER] = second.seq;
	assert_int_equal(say(&talk, SERVER, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no"),
			 PASSED);
	second.ack = talk.next[SERVER];
	assert_int_equal(deliver(&second), DROPPED);
	assert_int_equal(say(&talk, SERVER, "k"), PASSED);
	second.ack = talk.next[SERVER];
	assert_int_equal(deliver(&second), REPLIED);
	assert_non_null(strstr(rig.reply.payload, "429 Too Many Requests\r\nRetry-After: 60\r\n"));
	assert_int_equal(refused(REASON_RATE), 1);
}

static void a_split_method_is_no_way_round(void **state UNUSED)
{
	struct talk talk;

	service("rate=2/min burst=2");
	talk = connect_from(0);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(say(&talk, CALLER, "\r\nG"), PASSED);
		exchange(&talk, &GET[1], OK);
	}
	assert_int_equal(say(&talk, CALLER, "G"), REPLIED);
}

static void a_pipeline_larger_than_the_tokens_is_no_way_round(void **state UNUSED)
{
	struct talk talk;

	service("rate=1/min burst=3 protocol=http");
	talk = connect_from(0);
	assert_int_equal(say(&talk, CALLER, GET GET GET GET), REPLIED);
	talk = connect_from(0);
	assert_int_equal(say(&talk, CALLER, GET GET GET), PASSED);
	talk = connect_from(0);
	assert_int_equal(say(&talk, CALLER, GET), REPLIED);
}

static void requests_that_straddle_segments_are_no_way_round(void **state UNUSED)
{
	static const char straddling[] = "ET / HTTP/1.1\r\n\r\nG";
	struct talk talk;

	service("rate=1/min");
	talk = connect_from(0);
	assert_int_equal(say(&talk, CALLER, "G"), PASSED);
	exchange(&talk, straddling, OK);
	assert_int_equal(say(&talk, CALLER, straddling), REPLIED);
}

static void requests_sent_out_of_order_are_charged_by_their_answers(void **state UNUSED)
{
	struct message first;
	struct talk talk;

	service("rate=1/min");
	talk = connect_from(0);
	first = next_packet(&talk, CALLER, ACK, GET);
	assert_int_equal(say(&talk, CALLER, GET GET GET), PASSED);
	assert_int_equal(deliver(&first), PASSED);
	assert_int_equal(say(&talk, SERVER, OK OK), PASSED);
	assert_int_equal(say(&talk, SERVER, OK), REPLIED);
	assert_int_equal(rig.reply.flags, RST);
}

static void only_the_exact_exempt_path_passes_a_tripped_service(void **state UNUSED)
{
	static const char *const requests[] = {
		"GET /health HTTP/1.1\r\n\r\n",	      "HEAD /health?full HTTP/1.0\r\n\r\n",
		"GET /health/../x HTTP/1.1\r\n\r\n",  "GET /healt HTTP/1.1\r\n\r\n",
		("GET /health HTTP/1.1\r\n\r\n" GET), "GET /health",
	};

	service("exempt-paths=/ready,/health");
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
	for (int i = 0; i < 6; i++) {
		struct talk talk = connect_from(0);

		assert_int_equal(say(&talk, CALLER, requests[i]), i < 2 ? PASSED : REPLIED);
	}
}

static void observing_counts_a_call_once_and_refuses_nothing(void **state UNUSED)
{
	struct talk talk;

	upstream("mode=observe");
	set_breaker(STATE_OPEN, 5 * SECONDS);
	talk = connect_from(0);
	exchange(&talk, GET, OK);
	exchange(&talk, GET, ERROR);
	assert_int_equal(refused(REASON_OPEN), 2);
	assert_int_equal(admitted(), 0);
	assert_int_equal(rig.endpoint->late[OUTCOME_FAILED], 1);
}

static void a_ramp_admits_a_growing_share(void **state UNUSED)
{
	struct message datagram;

	upstream("udp ramp=10s");
	datagram = datagram_from(0, 1);
	set_breaker(STATE_CLOSED, 10 * SECONDS);
	for (int share = 10; share <= 100; share += 45) {
		int passed = 0;

		for (int i = 0; i < 4000; i++)
			passed += deliver(&datagram) == PASSED;
		assert_in_range(passed, share * 40 - 200, share == 100 ? 4000 : share * 40 + 200);
		advance(5 * SECONDS);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_call_after_the_nth_failure_is_refused_before_the_daemon_acts),
		cmocka_unit_test(half_open_admits_exactly_its_probes_and_closes_on_their_answers),
		cmocka_unit_test(a_probe_without_an_outcome_frees_its_place),
		cmocka_unit_test(silence_passes_a_datagram_probe),
		cmocka_unit_test(a_refused_request_gets_one_whole_answer_and_the_server_a_reset),
		cmocka_unit_test(a_dropped_request_never_arrives_later),
		cmocka_unit_test(an_admitted_upload_runs_to_its_end_after_an_early_answer),
		cmocka_unit_test(a_pipelined_request_is_refused_only_after_the_answers_before_it),
		cmocka_unit_test(a_split_method_is_no_way_round),
		cmocka_unit_test(a_pipeline_larger_than_the_tokens_is_no_way_round),
		cmocka_unit_test(requests_that_straddle_segments_are_no_way_round),
		cmocka_unit_test(requests_sent_out_of_order_are_charged_by_their_answers),
		cmocka_unit_test(only_the_exact_exempt_path_passes_a_tripped_service),
		cmocka_unit_test(observing_counts_a_call_once_and_refuses_nothing),
		cmocka_unit_test(a_ramp_admits_a_growing_share),
	};

	return RUN_TESTS(tests);
}
