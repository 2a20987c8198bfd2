/* However a packet is wrapped, both hooks find the same call in it. */
#include <arpa/inet.h>

#include "talk.h"

static const struct wrapping wrappings[] = {
	{0},
	{.vlan_tags = 1},
	{.vlan_tags = 2},
	{.options = 1},
	{.options = 10},
	{.vlan_tags = 2, .options = 3},
	{.padding = 18},
	{.first_fragment = true},
};

#define EACH_WRAPPING for (size_t i = 0; i < sizeof(wrappings) / sizeof(wrappings[0]); i++)

static void assert_fate_on_every_hook(const struct message *message, enum fate fate)
{
	for (enum hook hook = XDP; hook <= EGRESS; hook++)
		assert_int_equal(run(hook, message), fate);
}

static void trip(const char *settings)
{
	upstream(settings);
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
}

static void every_wrapping_of_a_refused_call_is_dropped(void **state UNUSED)
{
	for (int udp = 0; udp <= 1; udp++) {
		trip(udp ? "udp refuse=drop" : "refuse=drop");
		EACH_WRAPPING {
			struct talk talk = talk_from(0);
			struct message call =
				udp ? datagram_from(0, 9) : next_packet(&talk, CALLER, SYN, "");

			rig.wrapping = wrappings[i];
			assert_fate_on_every_hook(&call, DROPPED);
			assert_int_equal(refused(REASON_OPEN), 3 * (i + 1));
		}
	}
}

static void another_address_port_or_transport_is_untouched(void **state UNUSED)
{
	trip("udp refuse=drop");
	EACH_WRAPPING {
		struct message port = datagram_from(0, 9), address = port, transport = port;

		rig.wrapping = wrappings[i];
		port.to.port = htons(81);
		address.to.ip.bytes[15]++;
		transport.from.transport = IPPROTO_TCP;
		transport.flags = SYN;
		assert_fate_on_every_hook(&port, PASSED);
		port.to.port = htons(80 + 256); /* of the same port_group() */
		assert_fate_on_every_hook(&port, PASSED);
		assert_fate_on_every_hook(&address, PASSED);
		assert_fate_on_every_hook(&transport, PASSED);
	}
	assert_int_equal(rig.endpoint->called_s, 0);
}

static void no_chain_of_extension_headers_is_too_long(void **state UNUSED)
{
	struct message datagram;

	trip("udp refuse=drop");
	datagram = datagram_from(0, 9);
	rig.wrapping.options = rig.ipv6 ? 400 : 10;
	assert_fate_on_every_hook(&datagram, DROPPED);
}

static void a_later_fragment_is_never_read_as_ports(void **state UNUSED)
{
	struct message datagram;

	trip("udp refuse=drop");
	datagram = datagram_from(0, 9);
	rig.wrapping.later_fragment = true;
	assert_fate_on_every_hook(&datagram, PASSED);
}

static void a_tcp_header_split_over_fragments_is_no_way_round(void **state UNUSED)
{
	struct talk talk;
	struct message syn;
	struct frame frame;

	service("connect-rate=1/s");
	talk = talk_from(0);
	syn = next_packet(&talk, CALLER, SYN, "");
	frame = frame_build(&syn, &(struct wrapping){.first_fragment = true});
	frame.len -= 12;
	assert_int_equal(run_frame(INGRESS, &frame), DROPPED);
	assert_int_equal(refused(REASON_MALFORMED), 1);
}

static void arp_and_icmp_always_pass(void **state UNUSED)
{
	struct frame arp = {.len = 60, .bytes = {[12] = 0x08, 0x06}}, icmp;
	struct message datagram;

	trip("udp refuse=drop");
	datagram = datagram_from(0, 9);
	for (enum hook hook = XDP; hook <= EGRESS; hook++) {
		assert_int_equal(run_frame(hook, &arp), PASSED);
		for (int type = 0; type < 256; type++) {
			icmp = frame_icmp(&datagram, type, 4);
			assert_int_equal(run_frame(hook, &icmp), PASSED);
		}
	}
}

static void lengths_come_from_the_ip_header(void **state UNUSED)
{
	for (int big = 0; big <= 1; big++) {
		struct talk talk;

		upstream("");
		rig.wrapping = (struct wrapping){.padding = big ? 0 : 30, .no_length = big};
		talk = connect_from(0);
		exchange(&talk, GET, OK);
		exchange(&talk, GET, ERROR);
		assert_outcomes(1, 1);
		assert_int_equal(admitted(), 2);
	}
}

static void a_refused_syn_gets_its_reset_however_it_is_wrapped(void **state UNUSED)
{
	trip("");
	EACH_WRAPPING {
		struct talk talk = talk_from(0);
		struct message syn = next_packet(&talk, CALLER, SYN, i % 2 ? "odd" : "");

		/* The kernel takes options out only where it has already taken the tags off. */
		if (wrappings[i].vlan_tags && wrappings[i].options)
			continue;
		rig.wrapping = wrappings[i];
		assert_int_equal(run(XDP, &syn), PASSED);
		for (enum hook hook = INGRESS; hook <= EGRESS; hook++) {
			assert_int_equal(run(hook, &syn), REPLIED);
			assert_int_equal(place_compare(&rig.reply.to, &syn.from), 0);
			assert_int_equal(place_compare(&rig.reply.from, &syn.to), 0);
			assert_int_equal(rig.reply.flags, RST | ACK);
			assert_int_equal(rig.reply.ack, syn.seq + 1);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_wrapping_of_a_refused_call_is_dropped),
		cmocka_unit_test(another_address_port_or_transport_is_untouched),
		cmocka_unit_test(no_chain_of_extension_headers_is_too_long),
		cmocka_unit_test(a_later_fragment_is_never_read_as_ports),
		cmocka_unit_test(a_tcp_header_split_over_fragments_is_no_way_round),
		cmocka_unit_test(arp_and_icmp_always_pass),
		cmocka_unit_test(lengths_come_from_the_ip_header),
		cmocka_unit_test(a_refused_syn_gets_its_reset_however_it_is_wrapped),
	};

	return RUN_TESTS(tests);
}
