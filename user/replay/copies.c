/* Knows a packet again when a capture of all devices shows it on a second one. */
#include "replay/copies.h"

#include <linux/ip.h>
#include <linux/ipv6.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>

#include "hash.h"

/* A copy may wait in a queue, but comes before TCP could send the packet again. */
#define COPY_WITHIN_NS (100 * MS_NS)
/* Stacked devices, which the older cooked header does not tell apart, have no queue between. */
#define TWIN_WITHIN_NS MS_NS
#define TCP_FLAGS_AT 13

/* Up to eight bytes; zeros where the capture has none. */
static uint64_t bytes_at(const struct sighting *sighting, uint32_t at, uint32_t len)
{
	uint64_t word = 0;

	if (at + len <= sighting->held)
		memcpy(&word, sighting->bytes + at, len);
	return word;
}

static uint64_t identification(const struct sighting *sighting)
{
	return sighting->ipv6 ? 0 : bytes_at(sighting, offsetof(struct iphdr, id), 2);
}

static struct original describe(const struct sighting *sighting, const struct native_layout *layout,
				uint64_t now_ns)
{
	uint32_t header = layout->transport_at;
	uint32_t addresses_end = sighting->ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
	struct original packet = {.where = sighting->where, .seen_ns = now_ns};
	uint64_t content;

	/* Not a segment's length: the second device may have to split it. */
	if (layout->transport == IPPROTO_TCP)
		content = bytes_at(sighting, header + offsetof(struct tcphdr, seq), 8);
	else
		content = bytes_at(sighting, layout->payload_at, MIN(layout->payload_len, 8)) +
			  layout->payload_len;
	memcpy(packet.ports, sighting->bytes + header, sizeof(packet.ports));
	packet.digest = hash_mix(hash_mix(layout->transport, identification(sighting)), content);
	packet.exact_digest = hash_mix(hash_mix(sighting->len, bytes_at(sighting, header, 4)),
				       bytes_at(sighting, addresses_end - 8, 8));
	if (layout->transport == IPPROTO_TCP)
		packet.exact_digest += bytes_at(sighting, header + TCP_FLAGS_AT, 1);
	return packet;
}

static bool is_copy(const struct original *packet, const struct original *of, bool may_be_twin)
{
	uint64_t after_ns = packet->seen_ns - of->seen_ns;

	if (packet->digest != of->digest || after_ns > COPY_WITHIN_NS)
		return false;
	if (packet->where != of->where)
		return packet->ports[0] == of->ports[0] || packet->ports[1] == of->ports[1];
	return may_be_twin && after_ns <= TWIN_WITHIN_NS &&
	       packet->exact_digest == of->exact_digest;
}

uint32_t *copies_mark(struct copies *copies, const struct sighting *sighting,
		      const struct native_layout *layout, uint64_t now_ns)
{
	struct original packet = describe(sighting, layout, now_ns);
	struct original *original = &copies->originals[packet.digest % COPIES_REMEMBERED];
	/* Datagrams with no identification may really be alike. */
	bool may_be_twin = sighting->where_is_vague &&
			   (layout->transport == IPPROTO_TCP || identification(sighting));

	if (!is_copy(&packet, original, may_be_twin))
		*original = packet;
	return &original->mark;
}
