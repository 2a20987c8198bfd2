/* Addresses, prefixes and places, to and from text. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "abi.h"
#include "base/error.h"

/* Holds the text of any address, prefix or place. */
#define ADDRESS_TEXT_SIZE 64

#define IP_BITS 128
#define IPV4_MAPPED_BITS 96

/* `bits` is in IPv6 terms: 10.0.0.0/8 has 104. The bits after those are zero. */
struct prefix {
	union ip ip;
	uint32_t bits;
};

bool ip_is_v4(const union ip *ip);
bool ip_equal(const union ip *a, const union ip *b);
bool ip_is_loopback(const union ip *ip);
/* 0.0.0.0 or :: */
bool ip_is_any(const union ip *ip);
/* `bytes` is a struct in_addr for AF_INET, and a struct in6_addr for AF_INET6. */
union ip ip_from_bytes(int family, const void *bytes);
bool ip_parse(const char *text, union ip *ip);

/* The *_format functions return `text`. */
char *ip_format(const union ip *ip, char text[static ADDRESS_TEXT_SIZE]);

struct prefix prefix_make(const union ip *ip, uint32_t bits);
bool prefix_contains(const struct prefix *prefix, const union ip *ip);
/* For qsort: by address and then length, so a prefix comes just before those that it contains. */
int prefix_compare(const void *a, const void *b);
/* 10.0.0.0/24, fd00::/64, or one address. */
int prefix_parse(const char *text, struct prefix *prefix, struct error *error);
char *prefix_format(const struct prefix *prefix, char text[static ADDRESS_TEXT_SIZE]);

/* Splits HOST:PORT[/tcp|/udp]. Sets the port and transport of `place`, zeroes the rest, and
 * copies the host, which may be empty, without its brackets. */
int place_split(const char *text, char *host, size_t host_size, struct place *place,
		struct error *error);
/* 10.0.0.7:8080 or [fd00::7]:53/udp. */
int place_parse(const char *text, struct place *place, struct error *error);
char *place_format(const struct place *place, char text[static ADDRESS_TEXT_SIZE]);
/* 10.0.0.0/24:8080 or [fd00::]/64:53/udp; as place_format() with IP_BITS. */
char *place_format_prefix(const struct place *place, uint32_t bits,
			  char text[static ADDRESS_TEXT_SIZE]);
/* For qsort and tsearch. */
int place_compare(const void *a, const void *b);
/* Returns the length of the address. */
socklen_t place_to_sockaddr(const struct place *place, struct sockaddr_storage *address);
struct place place_from_sockaddr(const struct sockaddr_storage *address);
