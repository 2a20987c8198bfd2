/* What happens when packets stop coming. */
#include <string.h>

#include "talk.h"

static struct talk hung_call(const char *settings)
{
	struct talk talk;

	upstream(settings);
	talk = connect_from(0);
	exchange(&talk, GET, "");
	return talk;
}

static void an_unanswered_handshake_fails_only_if_its_syn_was_repeated(void **state UNUSED)
{
	for (int repeated = 0; repeated <= 1; repeated++) {
		struct message syn;
		struct talk talk;

		upstream("");
		talk = talk_from(0);
		syn = next_packet(&talk, CALLER, SYN, "");
		assert_int_equal(deliver(&syn), PASSED);
		advance(repeated ? 1 * SECONDS : 0);
		assert_int_equal(deliver(&syn), PASSED);
		advance((repeated ? 2499 : 3499) * MS);
		assert_outcomes(0, 0);
		advance(1 * MS);
		assert_outcomes(0, repeated);
		assert_int_equal(rig.prompts, repeated);
		assert_no_slots_held();
	}
	assert_int_equal(rig.reply.flags, RST | ACK);
}

static void a_timeout_gives_a_504_until_the_caller_has_it(void **state UNUSED)
{
	struct talk talk = hung_call("timeout=300ms max-inflight=1"), server;

	advance(299 * MS);
	assert_int_equal(rig.prompts, 0);
	advance(1 * MS);
	assert_non_null(strstr(rig.reply.payload, "504 Gateway Timeout\r\nShunt-Reason: timeout"));
	assert_null(strstr(rig.reply.payload, "Retry-After"));
	assert_int_equal(rig.reply.seq, talk.next[SERVER]);
	assert_int_equal(rig.onward.flags, RST);
	assert_int_equal(rig.onward.seq, talk.next[CALLER]);
	assert_no_slots_held();

	advance(200 * MS);
	server = talk;
	talk.next[SERVER] += rig.reply.len + 1;
	assert_int_equal(say(&talk, CALLER, ""), DROPPED);
	advance(10 * SECONDS);
	assert_int_equal(rig.prompts, 2);
	assert_int_equal(say(&server, SERVER, OK), REPLIED);
	assert_int_equal(rig.reply.flags, RST);
	assert_outcomes(0, 1);
	assert_int_equal(rig.endpoint->timed_out, 1);
}

static void a_service_times_out_too(void **state UNUSED)
{
	struct talk talk;

	service("timeout=1s");
	talk = connect_from(0);
	exchange(&talk, GET, "");
	advance(1 * SECONDS);
	assert_non_null(strstr(rig.onward.payload, "504"));
	assert_int_equal(place_compare(&rig.onward.to, &talk.caller), 0);
	assert_int_equal(rig.reply.flags, RST);
}

static void an_answer_that_has_begun_is_never_mixed_with_a_504(void **state UNUSED)
{
	struct talk talk = hung_call("timeout=1s");

	assert_int_equal(say(&talk, SERVER, "HTTP/1.1 200 OK\r\n"), PASSED);
	advance(5 * SECONDS);
	assert_int_equal(rig.prompts, 0);

	talk = hung_call("timeout=1s");
	assert_int_equal(say(&talk, SERVER, "HTTP/1.1 2"), PASSED);
	advance(1 * SECONDS);
	assert_int_equal(rig.reply.flags, RST | ACK);
}

static void neither_an_idle_connection_nor_a_slow_upload_times_out(void **state UNUSED)
{
	struct talk talk;

	upstream("timeout=100ms slow-after=50ms");
	talk = connect_from(0);
	advance(3 * SECONDS);
	exchange(&talk, "PUT / HTTP/1.1\r\nContent-Length: 2\r\n\r\na", "");
	advance(3 * SECONDS);
	exchange(&talk, "b", OK);
	advance(3 * SECONDS);
	assert_int_equal(rig.prompts, 0);
	assert_int_equal(failed() + rig.endpoint->deciding[OUTCOME_SLOW], 0);
}

static void a_call_is_slow_from_that_moment_even_if_its_caller_leaves(void **state UNUSED)
{
	struct talk talk = hung_call("slow-after=200ms");

	advance(199 * MS);
	assert_int_equal(rig.endpoint->deciding[OUTCOME_SLOW], 0);
	advance(1 * MS);
	assert_int_equal(rig.endpoint->deciding[OUTCOME_SLOW], 1);
	hang_up(&talk);
	assert_int_equal(rig.endpoint->deciding[OUTCOME_SLOW], 1);
	assert_outcomes(0, 0);
}

static void an_unanswered_request_with_no_deadline_is_noted(void **state UNUSED)
{
	hung_call("");
	advance(2 * SECONDS);
	assert_int_equal(rig.endpoint->stalled_s, 0);
	advance(2 * SECONDS);
	assert_int_not_equal(rig.endpoint->stalled_s, 0);
	assert_outcomes(0, 0);
}

static void slots_stay_while_both_ends_live_and_return_when_one_vanishes(void **state UNUSED)
{
	struct talk talk = hung_call("max-inflight=1 max-connections=1");

	for (int second = 0; second < 60; second++) {
		unsigned prompts = rig.prompts;

		advance(1 * SECONDS);
		if (rig.prompts == prompts)
			continue;
		assert_int_equal(rig.reply.seq, talk.next[SERVER] - 1);
		exchange(&talk, "", "");
	}
	assert_int_equal(rig.circuit->usage.inflight, 1);
	advance(15 * SECONDS);
	assert_no_slots_held();
	assert_outcomes(0, 0);
	exchange(&talk, "", OK);
	assert_int_equal(rig.circuit->usage.connections, 1);
}

static void observing_or_bypassing_cuts_no_call(void **state UNUSED)
{
	struct talk talk = hung_call("timeout=1s mode=observe");

	advance(2 * SECONDS);
	assert_int_equal(say(&talk, SERVER, OK), PASSED);
	assert_outcomes(0, 1);

	talk = hung_call("timeout=1s");
	set_breaker(STATE_FORCED_CLOSED, GATE_FOREVER);
	advance(2 * SECONDS);
	assert_int_equal(say(&talk, SERVER, OK), PASSED);
	assert_outcomes(1, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unanswered_handshake_fails_only_if_its_syn_was_repeated),
		cmocka_unit_test(a_timeout_gives_a_504_until_the_caller_has_it),
		cmocka_unit_test(a_service_times_out_too),
		cmocka_unit_test(an_answer_that_has_begun_is_never_mixed_with_a_504),
		cmocka_unit_test(neither_an_idle_connection_nor_a_slow_upload_times_out),
		cmocka_unit_test(a_call_is_slow_from_that_moment_even_if_its_caller_leaves),
		cmocka_unit_test(an_unanswered_request_with_no_deadline_is_noted),
		cmocka_unit_test(slots_stay_while_both_ends_live_and_return_when_one_vanishes),
		cmocka_unit_test(observing_or_bypassing_cuts_no_call),
	};

	return RUN_TESTS(tests);
}
