/* Addresses, prefixes and places, to and from text. */
#include "base/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

bool ip_is_v4(const union ip *ip)
{
	return !ip->halves[0] && ip->words[2] == htonl(0xffff);
}

bool ip_equal(const union ip *a, const union ip *b)
{
	return a->halves[0] == b->halves[0] && a->halves[1] == b->halves[1];
}

bool ip_is_loopback(const union ip *ip)
{
	if (ip_is_v4(ip))
		return ip->bytes[12] == IN_LOOPBACKNET;
	return !memcmp(ip->bytes, &in6addr_loopback, sizeof(ip->bytes));
}

bool ip_is_any(const union ip *ip)
{
	return ip_is_v4(ip) ? !ip->words[3] : !ip->halves[0] && !ip->halves[1];
}

union ip ip_from_bytes(int family, const void *bytes)
{
	union ip ip = {.words = {0, 0, htonl(0xffff), 0}};

	if (family == AF_INET)
		memcpy(&ip.words[3], bytes, sizeof(ip.words[3]));
	else
		memcpy(ip.bytes, bytes, sizeof(ip.bytes));
	return ip;
}

bool ip_parse(const char *text, union ip *ip)
{
	int family = strchr(text, ':') ? AF_INET6 : AF_INET;
	struct in6_addr bytes;

	if (inet_pton(family, text, &bytes) != 1)
		return false;
	*ip = ip_from_bytes(family, &bytes);
	return true;
}

char *ip_format(const union ip *ip, char text[static ADDRESS_TEXT_SIZE])
{
	if (ip_is_v4(ip))
		inet_ntop(AF_INET, &ip->words[3], text, ADDRESS_TEXT_SIZE);
	else
		inet_ntop(AF_INET6, ip->bytes, text, ADDRESS_TEXT_SIZE);
	return text;
}

struct prefix prefix_make(const union ip *ip, uint32_t bits)
{
	struct prefix prefix = {.bits = bits};

	memcpy(prefix.ip.bytes, ip->bytes, bits / 8);
	if (bits % 8)
		prefix.ip.bytes[bits / 8] = ip->bytes[bits / 8] & (0xff00 >> bits % 8);
	return prefix;
}

bool prefix_contains(const struct prefix *prefix, const union ip *ip)
{
	struct prefix masked = prefix_make(ip, prefix->bits);

	return ip_equal(&masked.ip, &prefix->ip);
}

int prefix_compare(const void *a, const void *b)
{
	const struct prefix *left = a, *right = b;
	int order = memcmp(left->ip.bytes, right->ip.bytes, sizeof(left->ip.bytes));

	return order ? order : (int)left->bits - (int)right->bits;
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *error)
{
	const char *slash = strchrnul(text, '/');
	uint32_t max_bits = strchr(text, ':') ? IP_BITS : IP_BITS - IPV4_MAPPED_BITS;
	uint32_t bits = max_bits;
	char address[ADDRESS_TEXT_SIZE];
	union ip ip;

	snprintf(address, sizeof(address), "%.*s", (int)(slash - text), text);
	if (!ip_parse(address, &ip))
		return error_set(error, -EINVAL,
				 "\"%.80s\" is not an IP address or prefix; write it as 10.0.0.7, "
				 "10.0.0.0/24 or fd00::/64",
				 text);
	if (*slash && !text_to_number(slash + 1, max_bits, &bits))
		return error_set(error, -EINVAL, "\"%.80s\" has a bad prefix length; use 0 to %u",
				 text, max_bits);
	*prefix = prefix_make(&ip, IP_BITS - max_bits + bits);
	if (!ip_equal(&prefix->ip, &ip))
		return error_set(
			error, -EINVAL,
			"\"%.80s\" has bits set after its prefix; write %s for the network, "
			"or leave out /%u for the one address",
			text, prefix_format(prefix, address), bits);
	return 0;
}

static void append_length(char text[static ADDRESS_TEXT_SIZE], const union ip *ip, uint32_t bits)
{
	size_t used = strlen(text);

	if (bits < IP_BITS)
		snprintf(text + used, ADDRESS_TEXT_SIZE - used, "/%u",
			 ip_is_v4(ip) ? bits - IPV4_MAPPED_BITS : bits);
}

char *prefix_format(const struct prefix *prefix, char text[static ADDRESS_TEXT_SIZE])
{
	append_length(ip_format(&prefix->ip, text), &prefix->ip, prefix->bits);
	return text;
}

/* PORT[/tcp|/udp] */
static int parse_port(const char *text, struct place *place, struct error *error)
{
	const char *transport = strchrnul(text, '/');
	char digits[ADDRESS_TEXT_SIZE];
	uint32_t port;

	snprintf(digits, sizeof(digits), "%.*s", (int)(transport - text), text);
	if (!text_to_number(digits, UINT16_MAX, &port) || !port)
		return error_set(error, -EINVAL, "has a bad port; use a number from 1 to 65535");
	*place = (struct place){.port = htons(port), .transport = IPPROTO_TCP};
	if (!strcasecmp(transport, "/udp"))
		place->transport = IPPROTO_UDP;
	else if (*transport && strcasecmp(transport, "/tcp") != 0)
		return error_set(error, -EINVAL,
				 "may have only /tcp or /udp after its port; a prefix is written "
				 "10.0.0.0/24:8080");
	return 0;
}

/* Takes [fd00::7], [fd00::]/64 and [fd00::/64]. */
static int remove_brackets(char *host, struct error *error)
{
	char *close = strchr(host, ']');

	if (!strpbrk(host, "[]:"))
		return 0;
	if (host[0] != '[' || !close || (close[1] && close[1] != '/') || !strchr(host, ':'))
		return error_set(error, -EINVAL,
				 "is not HOST:PORT; an IPv6 address goes in brackets, as in "
				 "[fd00::7]:8080");
	memmove(close, close + 1, strlen(close));
	memmove(host, host + 1, strlen(host));
	return 0;
}

static int split(const char *text, char *host, size_t host_size, struct place *place,
		 struct error *error)
{
	const char *colon = strrchr(text, ':');
	int err;

	if (strstr(text, "://"))
		return error_set(error, -EINVAL, "is a URL; give only its HOST:PORT");
	if (!colon || strchr(colon, ']'))
		return error_set(error, -EINVAL,
				 "has no port; write HOST:PORT, as in 10.0.0.7:8080");
	if ((size_t)(colon - text) >= host_size)
		return error_set(error, -EINVAL, "is too long; write HOST:PORT");
	snprintf(host, host_size, "%.*s", (int)(colon - text), text);
	err = remove_brackets(host, error);
	return err ? err : parse_port(colon + 1, place, error);
}

int place_split(const char *text, char *host, size_t host_size, struct place *place,
		struct error *error)
{
	int err = split(text, host, host_size, place, error);

	return err ? error_prefix(error, err, "\"%.80s\" ", text) : 0;
}

int place_parse(const char *text, struct place *place, struct error *error)
{
	char host[ADDRESS_TEXT_SIZE];
	int err = place_split(text, host, sizeof(host), place, error);

	if (!err && !ip_parse(host, &place->ip))
		return error_set(error, -EINVAL,
				 "\"%.80s\" does not start with an IP address; write it as "
				 "10.0.0.7:8080 or [fd00::7]:8080",
				 text);
	return err;
}

char *place_format_prefix(const struct place *place, uint32_t bits,
			  char text[static ADDRESS_TEXT_SIZE])
{
	char ip[ADDRESS_TEXT_SIZE];
	size_t used;

	snprintf(text, ADDRESS_TEXT_SIZE, ip_is_v4(&place->ip) ? "%.45s" : "[%.45s]",
		 ip_format(&place->ip, ip));
	append_length(text, &place->ip, bits);
	used = strlen(text);
	snprintf(text + used, ADDRESS_TEXT_SIZE - used, ":%u%s", ntohs(place->port),
		 place->transport == IPPROTO_UDP ? "/udp" : "");
	return text;
}

char *place_format(const struct place *place, char text[static ADDRESS_TEXT_SIZE])
{
	return place_format_prefix(place, IP_BITS, text);
}

int place_compare(const void *a, const void *b)
{
	const struct place *left = a, *right = b;
	int order = memcmp(left->ip.bytes, right->ip.bytes, sizeof(left->ip.bytes));

	if (!order)
		order = ntohs(left->port) - ntohs(right->port);
	return order ? order : left->transport - right->transport;
}

socklen_t place_to_sockaddr(const struct place *place, struct sockaddr_storage *address)
{
	struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = place->port};
	struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = place->port};

	if (ip_is_v4(&place->ip)) {
		v4.sin_addr.s_addr = place->ip.words[3];
		memcpy(address, &v4, sizeof(v4));
		return sizeof(v4);
	}
	memcpy(&v6.sin6_addr, place->ip.bytes, sizeof(v6.sin6_addr));
	memcpy(address, &v6, sizeof(v6));
	return sizeof(v6);
}

struct place place_from_sockaddr(const struct sockaddr_storage *address)
{
	const struct sockaddr_in6 *v6 = (const void *)address;
	const struct sockaddr_in *v4 = (const void *)address;

	if (address->ss_family == AF_INET)
		return (struct place){.ip = ip_from_bytes(AF_INET, &v4->sin_addr),
				      .port = v4->sin_port};
	return (struct place){.ip = ip_from_bytes(AF_INET6, &v6->sin6_addr), .port = v6->sin6_port};
}
