/* Sends UDP datagrams or SYNs as fast as it can, for a bounded time, from one source or many. */
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tool.h"

#define BATCH 32
#define MAX_PACKET 1500

struct flood {
	const struct addrinfo *from, *to;
	uint32_t sources;
	uint16_t port, bytes;
	uint8_t transport;
};

static uint32_t sum_words(const void *data, size_t bytes)
{
	const uint8_t *byte = data;
	uint32_t sum = 0;

	for (size_t i = 0; i < bytes; i++)
		sum += i % 2 ? byte[i] : byte[i] << 8;
	return sum;
}

static uint16_t checksum(uint32_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum == 0xffff ? sum : htons(~sum);
}

/* Each returns its header's length and sums its addresses. Sources count up from the first: by
 * address in IPv4, and by /64 in IPv6. */
static size_t write_ip4(const struct flood *flood, uint32_t source, void *packet, uint32_t *sum)
{
	struct iphdr ip = {.version = 4, .ihl = 5, .ttl = 64, .protocol = flood->transport};

	ip.saddr = ((struct sockaddr_in *)flood->from->ai_addr)->sin_addr.s_addr;
	ip.saddr = htonl(ntohl(ip.saddr) + source);
	ip.daddr = ((struct sockaddr_in *)flood->to->ai_addr)->sin_addr.s_addr;
	*sum = sum_words(&ip.saddr, sizeof(ip.saddr)) + sum_words(&ip.daddr, sizeof(ip.daddr));
	memcpy(packet, &ip, sizeof(ip)); /* the kernel fills in the length and checksum */
	return sizeof(ip);
}

static size_t write_ip6(const struct flood *flood, uint32_t source, void *packet, uint32_t *sum)
{
	struct ip6_hdr ip = {.ip6_flow = htonl(6 << 28),
			     .ip6_plen = htons(flood->bytes - sizeof(ip)),
			     .ip6_nxt = flood->transport,
			     .ip6_hlim = 64,
			     .ip6_src = ((struct sockaddr_in6 *)flood->from->ai_addr)->sin6_addr,
			     .ip6_dst = ((struct sockaddr_in6 *)flood->to->ai_addr)->sin6_addr};

	ip.ip6_src.s6_addr32[1] = htonl(ntohl(ip.ip6_src.s6_addr32[1]) + source);
	*sum = sum_words(&ip.ip6_src, sizeof(ip.ip6_src));
	*sum += sum_words(&ip.ip6_dst, sizeof(ip.ip6_dst));
	memcpy(packet, &ip, sizeof(ip));
	return sizeof(ip);
}

/* The payload stays zero, and so adds nothing to the checksum. */
static void write_packet(const struct flood *flood, uint32_t number, uint8_t *packet)
{
	uint32_t sum, source = number % flood->sources;
	size_t ip_bytes = flood->to->ai_family == AF_INET ? write_ip4(flood, source, packet, &sum)
							  : write_ip6(flood, source, packet, &sum);
	uint16_t length = flood->bytes - ip_bytes, from_port = htons(1024 + number % 30000);

	sum += flood->transport + length;
	if (flood->transport == IPPROTO_UDP) {
		struct udphdr udp = {
			.source = from_port, .dest = htons(flood->port), .len = htons(length)};

		udp.check = checksum(sum + sum_words(&udp, sizeof(udp)));
		memcpy(packet + ip_bytes, &udp, sizeof(udp));
	} else {
		struct tcphdr tcp = {.source = from_port,
				     .dest = htons(flood->port),
				     .seq = random(),
				     .doff = sizeof(tcp) / 4,
				     .syn = 1,
				     .window = UINT16_MAX};

		tcp.check = checksum(sum + sum_words(&tcp, sizeof(tcp)));
		memcpy(packet + ip_bytes, &tcp, sizeof(tcp));
	}
}

/* Returns how many went. */
static int send_batch(int fd, const struct flood *flood, uint32_t first, uint32_t count)
{
	static uint8_t packets[BATCH][MAX_PACKET];
	struct mmsghdr messages[BATCH];
	struct iovec parts[BATCH];
	int sent;

	for (uint32_t i = 0; i < count; i++) {
		write_packet(flood, first + i, packets[i]);
		parts[i] = (struct iovec){packets[i], flood->bytes};
		messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
	}
	sent = sendmmsg(fd, messages, count, 0);
	if (sent < 0)
		err(1, "cannot send");
	return sent;
}

int main(int argc, char **argv)
{
	if (argc != 9 || (strcmp(argv[1], "udp") && strcmp(argv[1], "syn")))
		errx(2, "usage: flood udp|syn FROM SOURCES TO PORT IP_BYTES SECONDS MOST_PACKETS");

	const struct flood flood = {.transport = strcmp(argv[1], "udp") ? IPPROTO_TCP : IPPROTO_UDP,
				    .from = address_argument(argv[2], "0"),
				    .sources = number_argument(argv[3], 1, 1e7),
				    .to = address_argument(argv[4], "0"),
				    .port = number_argument(argv[5], 1, UINT16_MAX),
				    .bytes = number_argument(argv[6], 60, MAX_PACKET)};
	double seconds = number_argument(argv[7], 0, 60);
	uint32_t sent = 0, most = number_argument(argv[8], 1, 1e9);
	int fd = socket(flood.to->ai_family, SOCK_RAW, IPPROTO_RAW);

	if (fd < 0 || connect(fd, flood.to->ai_addr, flood.to->ai_addrlen))
		err(1, "cannot open a raw socket to %s", argv[4]);
	if (flood.from->ai_family != flood.to->ai_family)
		errx(2, "FROM and TO must have the same IP version");

	/* Two senders' SYNs must not look like one's retransmissions. */
	srandom(getpid());

	double start_s = now_s();

	while (sent < most && now_s() < start_s + seconds)
		sent += send_batch(fd, &flood, sent, most - sent < BATCH ? most - sent : BATCH);
	printf("%u %f %f\n", sent, start_s, now_s());
	return 0;
}
