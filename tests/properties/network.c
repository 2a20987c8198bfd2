/* One TCP connection through the rig, between two small TCPs on a network that misbehaves. */
#include "network.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define MAX_FLIGHTS 24
#define NO_FIN UINT32_MAX

struct flight {
	struct message message;
	enum end sender;
	bool judged; /* it is past shunt */
};

struct network network;

static struct talk talk; /* with the numbers of both streams' first bytes */
static struct flight flights[MAX_FLIGHTS];
static unsigned flight_count;

static void travel(struct flight flight);

static uint32_t stream_end(const struct peer *peer)
{
	return peer->written + peer->closing;
}

/* ---- The ends ---- */

static void transmit(enum end end, uint8_t flags, uint32_t from, uint32_t len)
{
	const struct peer *peer = &network.peers[end];
	struct talk at = talk;
	struct flight flight = {.sender = end};

	at.next[end] += from;
	at.next[!end] += peer->received + peer->heard_fin;
	flight.message = next_packet(&at, end, flags, "");
	flight.message.len = len;
	memcpy(flight.message.payload, peer->out + from, len);
	travel(flight);
}

/* A segment that is sent again may be cut differently. */
static void send_from(enum end end, uint32_t from)
{
	struct peer *peer = &network.peers[end];
	uint32_t left = peer->written - MIN(from, peer->written);
	uint32_t len = 1 + below(network.weather.longest_segment);
	bool fin = peer->closing && from <= peer->written && len >= left;

	len = MIN(len, left);
	peer->sent = MAX(peer->sent, from + len + fin);
	transmit(end, fin ? ACK | FIN : ACK, from, len);
}

static void take_data(struct peer *peer, const struct message *message, uint32_t at)
{
	check(at + message->len < STREAM_MAX);
	for (size_t i = 0; i < message->len; i++) {
		if (!peer->arrived[at + i])
			peer->in[at + i] = message->payload[i];
		peer->arrived[at + i] = true;
	}
	if (message->flags & FIN)
		peer->fin_at = at + message->len;
	while (peer->arrived[peer->received] && peer->received != peer->fin_at)
		peer->received++;
	peer->heard_fin = peer->received == peer->fin_at;
}

static void receive(enum end end, const struct message *message)
{
	struct peer *peer = &network.peers[end];
	uint32_t at = message->seq - talk.next[!end], acknowledged = message->ack - talk.next[end];

	if (message->flags & RST) {
		peer->gone |= at == peer->received + peer->heard_fin;
		if (!peer->gone) /* the challenge of RFC 5961 */
			transmit(end, ACK, peer->sent, 0);
		return;
	}
	if (peer->gone) {
		transmit(end, RST, acknowledged, 0);
		return;
	}
	check(acknowledged <= peer->sent);
	peer->acknowledged = MAX(peer->acknowledged, acknowledged);
	if (!message->len && !(message->flags & FIN))
		return;
	take_data(peer, message, at);
	if (one_in(2))
		transmit(end, ACK, peer->sent, 0);
}

void peer_write(enum end end, const char *bytes, size_t len)
{
	struct peer *peer = &network.peers[end];

	memcpy(peer->out + peer->written, bytes, len);
	peer->written += len;
}

void peer_abort(enum end end)
{
	network.peers[end].gone = true;
	transmit(end, RST | ACK, network.peers[end].sent, 0);
}

/* ---- The way between them ---- */

static uint64_t refusals(void)
{
	uint64_t count = 0;

	for (int reason = 0; reason < REASON_COUNT; reason++)
		count += refused(reason);
	return count;
}

static void trace(const struct flight *flight, enum fate fate)
{
	static const char *const fates[] = {"passed", "dropped", "replied"};
	const struct message *message = &flight->message;

	if (getenv("TRACE"))
		printf("%s %u+%zu ack %u flags %#x: %s; %" PRIu64 " succeeded, %" PRIu64
		       " failed\n",
		       flight->sender == CALLER ? "caller" : "server",
		       message->seq - talk.next[flight->sender], message->len,
		       message->ack - talk.next[!flight->sender], message->flags, fates[fate],
		       succeeded(), failed());
}

static void judge(struct flight flight)
{
	uint64_t before = refusals();
	enum fate fate = deliver(&flight.message);
	struct flight onward = {rig.onward, flight.sender, true};
	struct flight back = {rig.reply, !flight.sender, true};

	if (refusals() != before && !network.refused_to && flight.sender == CALLER) {
		network.refused_from = flight.message.seq - talk.next[CALLER];
		network.refused_to = network.refused_from + flight.message.len;
	}
	trace(&flight, fate);
	flight.judged = true;
	if (fate == PASSED)
		travel(flight);
	if (fate != PASSED && onward.message.flags)
		travel(onward);
	if (fate == REPLIED)
		travel(back);
}

static void arrive(struct flight flight)
{
	if (flight.judged)
		receive(!flight.sender, &flight.message);
	else
		judge(flight);
}

static void travel(struct flight flight)
{
	enum end near = rig.service ? SERVER : CALLER;

	if (!network.weather.gateway && (flight.sender == near) != flight.judged)
		arrive(flight);
	else if (flight_count < MAX_FLIGHTS)
		flights[flight_count++] = flight;
}

static void move_a_packet(void)
{
	unsigned which = one_in(network.weather.reordering) ? below(flight_count) : 0;
	struct flight flight = flights[which];

	if (!one_in(network.weather.duplication))
		memmove(&flights[which], &flights[which + 1],
			(--flight_count - which) * sizeof(flight));
	if (!one_in(network.weather.loss))
		arrive(flight);
}

void network_step(void)
{
	enum end end = below(2);
	struct peer *peer = &network.peers[end];

	if (flight_count && (peer->gone || !one_in(3)))
		move_a_packet();
	else if (!peer->gone && peer->sent < stream_end(peer) && !one_in(8))
		send_from(end, peer->sent);
	else if (!peer->gone && peer->acknowledged < peer->sent && (!flight_count || one_in(4)))
		send_from(end, peer->acknowledged);
	else if (!peer->gone && !flight_count && network.peers[!end].gone)
		transmit(end, ACK, peer->sent, 0); /* a keep-alive, in case a reset was lost */
}

bool network_is_quiet(void)
{
	for (enum end end = CALLER; end <= SERVER; end++)
		if (!network.peers[end].gone &&
		    network.peers[end].acknowledged < stream_end(&network.peers[end]))
			return false;
	return !flight_count;
}

bool network_connect(struct weather weather)
{
	struct message syn, accept;

	network = (struct network){.peers = {{.fin_at = NO_FIN}, {.fin_at = NO_FIN}},
				   .weather = weather};
	flight_count = 0;
	talk = talk_from(0);
	talk.next[CALLER] = -below(200);
	syn = next_packet(&talk, CALLER, SYN, "");
	accept = next_packet(&talk, SERVER, SYN | ACK, "");
	do {
		if (deliver(&syn) != PASSED)
			return false;
		check(deliver(&accept) == PASSED);
	} while (one_in(weather.loss));
	/* A server that speaks first does so only once it has this. */
	return say(&talk, CALLER, "") == PASSED;
}
