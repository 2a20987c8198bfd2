/* Builds frames for the programs, and takes apart and checks the ones that they make. */
#include "frame.h"

#include <arpa/inet.h>
#include <string.h>

#include "check.h"

const uint8_t sender_mac[6] = {2, 0, 0, 0, 0, 1}, receiver_mac[6] = {2, 0, 0, 0, 0, 2};

static void put(struct frame *frame, const void *bytes, size_t len)
{
	assert_true(frame->len + len <= FRAME_MAX);
	memcpy(frame->bytes + frame->len, bytes, len);
	frame->len += len;
}

static void put_number(struct frame *frame, uint64_t number, int len)
{
	while (len--)
		put(frame, &(uint8_t){len < 8 ? number >> 8 * len : 0}, 1);
}

static uint32_t get_number(const uint8_t *bytes, int len)
{
	uint32_t number = 0;

	while (len--)
		number = number << 8 | *bytes++;
	return number;
}

static uint32_t sum_of(const void *bytes, size_t len, uint32_t sum)
{
	for (size_t i = 0; i < len; i++)
		sum += ((const uint8_t *)bytes)[i] << (i % 2 ? 0 : 8);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static void put_ipv4(struct frame *frame, const struct message *message,
		     const struct wrapping *wrapping, size_t len)
{
	put_number(frame, 0x45 + wrapping->options, 1);
	put_number(frame, wrapping->no_length ? 0 : 20 + 4 * (size_t)wrapping->options + len, 3);
	put_number(frame,
		   wrapping->first_fragment   ? 0x2000
		   : wrapping->later_fragment ? 185
					      : 0,
		   4);
	put_number(frame, 64 << 24 | message->from.transport << 16, 4);
	put(frame, &message->from.ip.words[3], 4);
	put(frame, &message->to.ip.words[3], 4);
	for (int i = 0; i < wrapping->options; i++)
		put_number(frame, 0x01010101, 4);
}

static void put_ipv6(struct frame *frame, const struct message *message,
		     const struct wrapping *wrapping, size_t len)
{
	bool fragment = wrapping->first_fragment || wrapping->later_fragment;
	uint8_t last = fragment ? IPPROTO_FRAGMENT : message->from.transport;

	put_number(frame, 6U << 28, 4);
	put_number(frame,
		   wrapping->no_length ? 0 : 8 * (size_t)(wrapping->options + fragment) + len, 2);
	put_number(frame, (wrapping->options ? IPPROTO_DSTOPTS : last) << 8 | 64, 2);
	put(frame, &message->from.ip, 16);
	put(frame, &message->to.ip, 16);
	for (int i = wrapping->options; i--;)
		put_number(frame, (uint64_t)(i ? IPPROTO_DSTOPTS : last) << 56 | 0x0104ULL << 32,
			   8);
	if (fragment) {
		put_number(frame, message->from.transport << 8, 2);
		put_number(frame, wrapping->first_fragment ? 1 : 1448, 2);
		put_number(frame, 7, 4);
	}
}

struct frame frame_build(const struct message *message, const struct wrapping *wrapping)
{
	bool tcp = message->from.transport == IPPROTO_TCP, v4 = ip_is_v4(&message->to.ip);
	size_t len = (tcp ? 20 : 8) + message->len;
	struct frame frame = {0};

	if (!wrapping->headerless) {
		put(&frame, receiver_mac, 6);
		put(&frame, sender_mac, 6);
		for (int i = wrapping->vlan_tags; i; i--)
			put_number(&frame, (i == 2 ? 0x88a80000 : 0x81000000) + 100 + i, 4);
		put_number(&frame, v4 ? 0x0800 : 0x86dd, 2);
	}
	(v4 ? put_ipv4 : put_ipv6)(&frame, message, wrapping, len);
	put(&frame, &message->from.port, 2);
	put(&frame, &message->to.port, 2);
	if (tcp) {
		put_number(&frame, (uint64_t)message->seq << 32 | message->ack, 8);
		put_number(&frame, 0x5000 | message->flags, 2);
		put_number(&frame, (uint64_t)message->window << 32, 6);
	} else {
		put_number(&frame, message->from.transport == IPPROTO_UDP ? len << 16 : 0, 4);
	}
	put(&frame, message->payload, message->len);
	put_number(&frame, 0, wrapping->padding);
	return frame;
}

struct frame frame_icmp(const struct message *quoted, uint8_t type, uint8_t code)
{
	bool v4 = ip_is_v4(&quoted->to.ip);
	struct frame inner = frame_build(quoted, &(struct wrapping){.headerless = true});
	struct message icmp = {.from.ip = quoted->to.ip, .to.ip = quoted->from.ip};

	icmp.from.transport = v4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	icmp.from.port = htons(type << 8 | code);
	icmp.len = (v4 ? 20 : 40) + 8;
	memcpy(icmp.payload, inner.bytes, icmp.len);
	return frame_build(&icmp, &(struct wrapping){0});
}

struct message frame_parse(const struct frame *frame, const struct wrapping *wrapping)
{
	const uint8_t *at =
		frame->bytes + (wrapping->headerless ? 0 : 14 + 4 * wrapping->vlan_tags);
	const uint8_t *end = frame->bytes + frame->len;
	struct message message = {0};
	bool v4 = at[0] == 0x45;
	size_t address_len = v4 ? 4 : 16;
	uint32_t sum;

	message.from.transport = message.to.transport = at[v4 ? 9 : 6];
	message.from.ip = ip_from_bytes(v4 ? AF_INET : AF_INET6, at + (v4 ? 12 : 8));
	message.to.ip = ip_from_bytes(v4 ? AF_INET : AF_INET6, at + (v4 ? 16 : 24));
	assert_int_equal(end - at, v4 ? get_number(at + 2, 2) : get_number(at + 4, 2) + 40);
	if (v4)
		assert_int_equal(sum_of(at, 20, 0), 0xffff);
	at += v4 ? 20 : 40;
	sum = sum_of(at - 2 * address_len, 2 * address_len, message.from.transport + (end - at));
	assert_int_equal(sum_of(at, end - at, message.from.transport == IPPROTO_ICMP ? 0 : sum),
			 0xffff);

	memcpy(&message.from.port, at, 2);
	memcpy(&message.to.port, at + 2, 2);
	if (message.from.transport == IPPROTO_TCP) {
		message.seq = get_number(at + 4, 4);
		message.ack = get_number(at + 8, 4);
		message.flags = at[13];
		message.window = get_number(at + 14, 2);
	}
	at += message.from.transport == IPPROTO_TCP ? 20 : 8;
	message.len = end - at;
	memcpy(message.payload, at, message.len);
	return message;
}
