/* Builds frames for the programs, and takes apart and checks the ones that they make. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/address.h"

#define FRAME_MAX 3500

enum {
	FIN = 0x01,
	SYN = 0x02,
	RST = 0x04,
	PSH = 0x08,
	ACK = 0x10,
};

/* The ways to wrap one and the same segment. */
struct wrapping {
	int vlan_tags;
	int options; /* words of IPv4 options, or IPv6 extension headers */
	int padding; /* bytes after the IP packet */
	bool headerless;
	bool first_fragment;
	bool later_fragment;
	bool no_length; /* BIG TCP */
};

struct message {
	struct place from, to; /* from.transport says which; ICMP has its type and code as port */
	uint32_t seq, ack;
	uint8_t flags;
	uint16_t window;
	size_t len;
	char payload[FRAME_MAX];
};

struct frame {
	size_t len;
	uint8_t bytes[FRAME_MAX];
};

extern const uint8_t sender_mac[6], receiver_mac[6];

struct frame frame_build(const struct message *message, const struct wrapping *wrapping);
/* An ICMP error from `quoted`'s receiver. */
struct frame frame_icmp(const struct message *quoted, uint8_t type, uint8_t code);
/* Fails the test unless the lengths and checksums are right. */
struct message frame_parse(const struct frame *frame, const struct wrapping *wrapping);
