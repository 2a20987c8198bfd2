/* Buckets and bulkheads, on a clock that the test moves. */
#include <stdio.h>

#include "talk.h"

/* Sends a datagram as a device would: through XDP and, if that passes it, TC. */
static bool arrives(uint32_t caller, size_t len)
{
	struct message datagram = datagram_from(caller, len);

	return run(XDP, &datagram) == PASSED && run(INGRESS, &datagram) == PASSED;
}

static unsigned drain(uint32_t caller, size_t len)
{
	unsigned count = 0;

	while (arrives(caller, len))
		assert_true(++count < 100000);
	return count;
}

static void a_bucket_admits_rate_times_time_plus_burst_at_any_hz(void **state UNUSED)
{
	static const unsigned rates[] = {10, 333, 3000}, ticks_ms[] = {1, 4, 10};
	char settings[64];

	for (int i = 0; i < 9; i++) {
		unsigned rate = rates[i / 3], tick_ms = ticks_ms[i % 3], count = 0;

		snprintf(settings, sizeof(settings), "udp rate=%u/s burst=50", rate);
		service(settings);
		for (unsigned ms = 0; ms <= 1000; ms += tick_ms) {
			count += drain(0, 1);
			advance_without_daemon(tick_ms * MS);
		}
		assert_in_range(count, rate + 49, rate + 50);
		assert_int_equal(admitted(), count);
		assert_int_equal(refused(REASON_RATE), 1000 / tick_ms + 1);
	}
}

static void tokens_taken_in_advance_add_nothing_and_lose_little(void **state UNUSED)
{
	service("udp rate=10000000/s burst=6400");
	/* Each of these takes an advance if it can, and ten tokens come back. */
	for (int i = 0; i < 200; i++) {
		assert_true(arrives(0, 1));
		advance_without_daemon(MS / 1000);
	}
	assert_in_range(drain(0, 1), 6400 * 0.99, 6400 - 1);
	advance_without_daemon(MS / 25);
	assert_int_equal(drain(0, 1), 400);
}

static void tokens_taken_in_advance_outlast_neither_a_trip_nor_a_lower_rate(void **state UNUSED)
{
	service("udp rate=10000000/s burst=6400");
	assert_true(arrives(0, 1));
	rig.endpoint->gate = gate_make(STATE_FORCED_OPEN, 1, GATE_FOREVER);
	assert_int_equal(run(INGRESS, (struct message[]){datagram_from(0, 1)}), DROPPED);
	rig.endpoint->gate = gate_make(STATE_CLOSED, 2, 0);
	change("rate=5/s burst=5");
	assert_int_equal(drain(0, 1), 0);
}

static void xdp_drops_what_is_over_and_charges_nothing(void **state UNUSED)
{
	struct message datagram;

	service("udp packet-rate=3/s");
	datagram = datagram_from(0, 1);
	for (int i = 0; i < 10; i++)
		assert_int_equal(run(XDP, &datagram), PASSED);
	assert_int_equal(drain(0, 1), 3);
	assert_int_equal(run(XDP, &datagram), DROPPED);
}

static void neither_a_year_nor_a_step_back_in_time_overfills_a_bucket(void **state UNUSED)
{
	service("udp rate=5/s");
	assert_int_equal(drain(0, 1), 5);
	advance_without_daemon(-10 * MS);
	assert_int_equal(drain(0, 1), 0);
	advance_without_daemon(365ULL * 24 * 3600 * SECONDS);
	assert_int_equal(drain(0, 1), 5);
}

static void changing_settings_does_not_refill_a_bucket(void **state UNUSED)
{
	service("udp rate=10/s burst=10");
	assert_int_equal(drain(0, 1), 10);
	for (int i = 0; i < 10; i++) {
		change(i % 2 ? "rate=1/min burst=5" : "rate=1000/s burst=5000");
		assert_int_equal(drain(0, 1), 0);
	}
}

static void a_packet_larger_than_the_burst_passes_and_is_paid_for(void **state UNUSED)
{
	size_t len = 1000 - (rig.ipv6 ? 48 : 28);
	unsigned count = 0;

	service("udp byte-rate=1000B/s byte-burst=100B");
	for (int i = 0; i < 1000; i++) {
		count += drain(0, len);
		advance_without_daemon(10 * MS);
	}
	assert_in_range(count, 10, 11);
}

static void a_gso_packet_costs_what_its_segments_would(void **state UNUSED)
{
	service("udp packet-rate=30/s");
	rig.gso_size = 100;
	assert_int_equal(drain(0, 950), 3);
}

static void a_call_that_one_stage_refuses_costs_the_others_nothing(void **state UNUSED)
{
	service("udp rate=4/s client-rate=3/s");
	assert_int_equal(drain(0, 1), 3);
	for (int i = 0; i < 20; i++)
		assert_false(arrives(0, 1));
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
	assert_false(arrives(1, 1));
	set_breaker(STATE_CLOSED, 0);
	assert_int_equal(drain(1, 1), 1);
	assert_int_equal(refused(REASON_CLIENT_RATE), 21);
}

static void a_heavy_source_stays_limited_among_more_than_the_table_holds(void **state UNUSED)
{
	unsigned heavy;

	service("udp client-rate=10/s");
	heavy = drain(0, 1);
	for (uint32_t source = 1; source <= 2 * CLIENT_SETS * CLIENT_WAYS; source++) {
		struct message datagram = datagram_from(source, 1);

		assert_int_equal(run(INGRESS, &datagram), PASSED);
		if (source % 1000 == 0)
			heavy += drain(0, 1);
	}
	assert_int_equal(heavy, 10);
}

static void a_retransmitted_syn_is_neither_refused_nor_charged(void **state UNUSED)
{
	for (int served = 0; served <= 1; served++) {
		struct talk first, second;
		struct message syn, other;

		(served ? service : upstream)("connect-rate=1/min refuse=drop");
		first = talk_from(0);
		second = talk_from(0);
		syn = next_packet(&first, CALLER, SYN, "");
		other = next_packet(&second, CALLER, SYN, "");
		for (int i = 0; i < 3; i++) {
			assert_int_equal(run(XDP, &syn), PASSED);
			assert_int_equal(deliver(&syn), PASSED);
			assert_int_equal(run(XDP, &other), DROPPED);
		}
	}
}

static void rate_counts_connections_where_requests_cannot_be_seen(void **state UNUSED)
{
	struct talk talk;

	upstream("rate=2/min burst=2");
	for (int i = 0; i < 2; i++) {
		talk = connect_from(0);
		for (int turn = 0; turn < 5; turn++)
			exchange(&talk, "\x16\x03\x01 hello", "\x16\x03\x03 hello");
	}
	talk = talk_from(0);
	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), REPLIED);
	assert_outcomes(2, 0);
}

static void forged_syns_fill_no_bulkhead(void **state UNUSED)
{
	struct talk talk, held;

	service("max-connections=1");
	for (uint32_t source = 0; source < 2 * DEFAULT_FLOWS; source++) {
		talk = talk_from(source);
		assert_int_equal(send_packet(&talk, CALLER, SYN, ""), PASSED);
	}
	assert_no_slots_held();
	held = connect_from(0);
	talk = talk_from(1);
	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), REPLIED);
	hang_up(&held);
	connect_from(1);
}

static void handshakes_that_race_for_the_last_slot_do_not_both_get_it(void **state UNUSED)
{
	struct talk talks[2];

	service("client-max-connections=1");
	for (int i = 0; i < 2; i++) {
		talks[i] = talk_from(0);
		assert_int_equal(send_packet(&talks[i], CALLER, SYN, ""), PASSED);
		assert_int_equal(send_packet(&talks[i], SERVER, SYN | ACK, ""), PASSED);
	}
	assert_int_equal(say(&talks[0], CALLER, ""), PASSED);
	assert_int_equal(say(&talks[1], CALLER, ""), REPLIED);
	assert_int_equal(refused(REASON_CLIENT_MAX_CONNECTIONS), 1);
	connect_from(1);
}

static void a_full_flow_table_refuses_nothing_and_keeps_the_circuits_bucket(void **state UNUSED)
{
	const unsigned allowed = 2 * DEFAULT_FLOWS;
	struct talk talk;

	upstream("connect-rate=1/min connect-burst=65536");
	for (uint32_t source = 0; source < allowed; source++) {
		talk = talk_from(source);
		assert_int_equal(send_packet(&talk, CALLER, SYN, ""), PASSED);
	}
	assert_true(rig.circuit->usage.untracked >= allowed - DEFAULT_FLOWS);
	talk = talk_from(0);
	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), REPLIED);
	advance(4 * SECONDS);
	assert_outcomes(0, 0);
	assert_no_slots_held();
}

static void replies_to_other_hosts_are_capped(void **state UNUSED)
{
	unsigned replies = 0;
	struct message syn;

	service("");
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
	for (int i = 0; i < 5000; i++) {
		struct talk talk = talk_from(i);

		syn = next_packet(&talk, CALLER, SYN, "");
		replies += deliver(&syn) == REPLIED;
	}
	assert_int_equal(replies, 2000);
	assert_int_equal(run(XDP, &syn), DROPPED);
	assert_int_equal(run(EGRESS, &syn), REPLIED);
}

static void without_the_daemon_rates_and_trips_hold_and_the_rest_ends(void **state UNUSED)
{
	struct talk talk;

	upstream("max-connections=1 connect-rate=1/min connect-burst=3");
	connect_from(0);
	set_breaker(STATE_OPEN, 5 * SECONDS);
	advance_without_daemon(4 * SECONDS);
	talk = talk_from(0);
	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), REPLIED);
	advance_without_daemon(1 * SECONDS);
	connect_from(0);
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), REPLIED);
	assert_int_equal(refused(REASON_OPEN), 2);
	set_breaker(STATE_CLOSED, 0);
	connect_from(0);
	assert_int_equal(send_packet(&talk, CALLER, SYN, ""), REPLIED);
	assert_int_equal(refused(REASON_CONNECT_RATE), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_bucket_admits_rate_times_time_plus_burst_at_any_hz),
		cmocka_unit_test(tokens_taken_in_advance_add_nothing_and_lose_little),
		cmocka_unit_test(tokens_taken_in_advance_outlast_neither_a_trip_nor_a_lower_rate),
		cmocka_unit_test(xdp_drops_what_is_over_and_charges_nothing),
		cmocka_unit_test(neither_a_year_nor_a_step_back_in_time_overfills_a_bucket),
		cmocka_unit_test(changing_settings_does_not_refill_a_bucket),
		cmocka_unit_test(a_packet_larger_than_the_burst_passes_and_is_paid_for),
		cmocka_unit_test(a_gso_packet_costs_what_its_segments_would),
		cmocka_unit_test(a_call_that_one_stage_refuses_costs_the_others_nothing),
		cmocka_unit_test(a_heavy_source_stays_limited_among_more_than_the_table_holds),
		cmocka_unit_test(a_retransmitted_syn_is_neither_refused_nor_charged),
		cmocka_unit_test(rate_counts_connections_where_requests_cannot_be_seen),
		cmocka_unit_test(forged_syns_fill_no_bulkhead),
		cmocka_unit_test(handshakes_that_race_for_the_last_slot_do_not_both_get_it),
		cmocka_unit_test(a_full_flow_table_refuses_nothing_and_keeps_the_circuits_bucket),
		cmocka_unit_test(replies_to_other_hosts_are_capped),
		cmocka_unit_test(without_the_daemon_rates_and_trips_hold_and_the_rest_ends),
	};

	return RUN_TESTS(tests);
}
