/* One healthy conversation under any segmentation, loss, duplication and reordering. */
#include <string.h>

#include "core/settings.h"
#include "network.h"

#define ROUNDS 1500
#define MAX_CALLS 8
#define MAX_STEPS 100000

struct text {
	const char *bytes;
	size_t len;
};

struct exchange {
	struct text request, answer;
};

/* clang-format off */
#define TEXT(bytes) {bytes, sizeof(bytes) - 1}
#define CALL(request, answer) {TEXT(request), TEXT(answer)}
#define REDIS_GET "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"
#define PG_READY "Z\0\0\0\5I"
#define PG_FULL "E\0\0\0\x18SERROR\0C53300\0Mabc\0\0"
#define MY_OK(number) "\7\0\0" number "\0\0\0\2\0\0\0"
#define DNS_QUESTION "\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"

/* Bodies hold what would be a request, or a failure, if a reader lost its place. */
static const struct dialect {
	const char *protocol;
	bool pipelines;
	struct exchange opening[2], calls[4];
	unsigned header_len; /* these bytes may pass before it shows whether they start a request */
} dialects[] = {
	{"http", true, .calls = {
	 CALL(GET, OK),
	 CALL("HEAD / HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 40\r\n\r\n"),
	 CALL("POST / HTTP/1.1\r\nContent-Length: 27\r\n\r\n" GET,
	      "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 404 No\r\nContent-Length: 40\r\n\r\n" ERROR),
	 CALL("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1B\r\n" GET "\r\n0\r\n\r\n",
	      "HTTP/1.1 201 Made\r\nTransfer-Encoding: chunked\r\n\r\n28\r\n" ERROR "\r\n0\r\n\r\n")}},
	{"redis", true, .calls = {
	 CALL(REDIS_GET, "$-1\r\n"),
	 CALL(REDIS_GET, "$15\r\n-OOM command \r\n\r\n"),
	 CALL("*2\r\n$4\r\nECHO\r\n$20\r\n" REDIS_GET "\r\n", "*2\r\n-LOADING Redis\r\n:1\r\n"),
	 CALL(REDIS_GET, "-WRONGTYPE Operation\r\n")}},
	{"postgres", false,
	 {CALL("\0\0\0\x10\0\3\0\0user\0a\0\0", "R\0\0\0\x08\0\0\0\0" PG_READY)}, {
	 CALL("Q\0\0\0\x0dselect 1\0", "D\0\0\0\x1d" PG_FULL PG_READY),
	 CALL("Q\0\0\0\x0dselect x\0", "E\0\0\0\x18SERROR\0C42601\0Mabc\0\0" PG_READY),
	 CALL("P\0\0\0\5\0B\0\0\0\5\0E\0\0\0\5\0S\0\0\0\4", "1\0\0\0\4" PG_READY)}, 0},
	{"mysql", false,
	 {CALL("", "\6\0\0\0\x0a" "10.1\0"), CALL("\x08\0\0\1\0\2\0\0\0\0\0\0", MY_OK("\2"))}, {
	 CALL("\x09\0\0\0\3select 1", "\1\0\0\1\1\5\0\0\2\xff\x10\x04To"),
	 CALL("\x09\0\0\0\3select x", "\5\0\0\1\xff\x28\x04no"),
	 CALL("\1\0\0\0\x0e", MY_OK("\1"))}, 4},
	{"dns", true, .calls = {
	 CALL("\0\x13\x12\x34\1\0" DNS_QUESTION, "\0\x13\x12\x34\x81\x80" DNS_QUESTION),
	 CALL("\0\x13\x81\x82\1\0" DNS_QUESTION, "\0\x13\x81\x82\x81\x83" DNS_QUESTION)}},
};
/* clang-format on */

static struct conversation {
	struct exchange exchanges[MAX_CALLS];
	/* Where each exchange starts in each end's stream, and then where the last one ends. */
	uint32_t starts[2][MAX_CALLS + 1];
	unsigned count, asked, answered;
	unsigned ahead; /* requests that may be unanswered when the caller sends another */
	unsigned impatience;
} conversation;

static struct peer *const caller = &network.peers[CALLER], *const server = &network.peers[SERVER];
static unsigned rounds_refused, rounds_whole;

static void add_exchange(struct exchange exchange)
{
	unsigned at = conversation.count++;

	conversation.exchanges[at] = exchange;
	conversation.starts[CALLER][at + 1] =
		conversation.starts[CALLER][at] + exchange.request.len;
	conversation.starts[SERVER][at + 1] = conversation.starts[SERVER][at] + exchange.answer.len;
}

static void compose(const struct dialect *dialect)
{
	conversation = (struct conversation){.ahead = dialect->pipelines && one_in(3) ? 3 : 0,
					     .impatience = one_in(4) ? 150 : 0};
	for (size_t i = 0; i < 2 && dialect->opening[i].answer.len; i++)
		add_exchange(dialect->opening[i]);
	while (conversation.count < MAX_CALLS) {
		struct exchange call = PICK(dialect->calls);

		if (call.answer.len)
			add_exchange(call);
	}
}

static void act_as_caller(void)
{
	const uint32_t *answers = conversation.starts[SERVER];
	unsigned asked = conversation.asked;

	if (caller->gone || caller->closing)
		return;
	if (caller->heard_fin || caller->received == answers[MAX_CALLS]) {
		caller->closing = true;
	} else if (one_in(conversation.impatience)) {
		if (one_in(2))
			peer_abort(CALLER);
		caller->closing = true;
	} else if (asked < MAX_CALLS &&
		   caller->received >= answers[asked - LESSER(asked, conversation.ahead)]) {
		struct text request = conversation.exchanges[conversation.asked++].request;

		/* An idle connection is no stall, however long. */
		if (asked > 1 && caller->received == answers[asked] && network_is_quiet())
			advance(one_in(2) * 100 * SECONDS);
		peer_write(CALLER, request.bytes, request.len);
	}
}

static bool server_owes_an_answer(void)
{
	return !server->gone && conversation.answered < MAX_CALLS &&
	       server->received >= conversation.starts[CALLER][conversation.answered + 1];
}

static void act_as_server(void)
{
	if (server_owes_an_answer()) {
		struct text answer = conversation.exchanges[conversation.answered++].answer;

		peer_write(SERVER, answer.bytes, answer.len);
	} else {
		server->closing = server->heard_fin;
	}
}

static bool is_over(void)
{
	return network_is_quiet() && !server_owes_an_answer() &&
	       (caller->gone || (caller->closing && caller->heard_fin));
}

static void converse(unsigned trip_chance)
{
	for (int step = 0; !is_over(); step++) {
		check(step < MAX_STEPS);
		if (one_in(2))
			act_as_caller();
		if (one_in(2))
			act_as_server();
		if (one_in(trip_chance))
			set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
		network_step();
		advance(below(200) * MS / 1000);
	}
}

/* What shunt says in the server's name stands in for a whole answer, to a request never sent. */
static void check_what_the_caller_heard(void)
{
	uint32_t same = 0;
	unsigned at = 0;

	while (same < caller->received && same < server->written &&
	       caller->in[same] == server->out[same])
		same++;
	if (same == caller->received)
		return;
	while (conversation.starts[SERVER][at + 1] <= same && at < MAX_CALLS - 1)
		at++;
	check(network.refused_to);
	check(server->written == conversation.starts[SERVER][at]);
	check(server->received <= conversation.starts[CALLER][at]);
}

static void check_what_the_server_got(const struct dialect *dialect)
{
	uint32_t last_refused = UINT32_MAX;

	for (unsigned i = 0; i < MAX_CALLS; i++)
		if (conversation.starts[CALLER][i] - network.refused_from <
		    network.refused_to - network.refused_from)
			last_refused = conversation.starts[CALLER][i] + dialect->header_len;
	check(server->received <= last_refused);
	check(!memcmp(server->in, caller->out, server->received));
}

static struct weather choose_weather(void)
{
	static const unsigned odds[] = {0, 0, 4, 10, 40}, lengths[] = {3, 20, 60, 1000, 1000};
	struct weather weather;

	weather.loss = PICK(odds);
	weather.duplication = PICK(odds);
	weather.reordering = PICK(odds);
	weather.longest_segment = PICK(lengths);
	weather.gateway = !rig.service && one_in(3);
	return weather;
}

static void play(bool refusing)
{
	const struct dialect *dialect = &PICK(dialects);
	char settings[200];

	snprintf(settings, sizeof(settings), "protocol=%s max-connections=9 max-inflight=9 %s",
		 one_in(2) ? "auto" : dialect->protocol, one_in(2) ? "timeout=30s" : "");
	(one_in(2) ? service : upstream)(settings);
	if (refusing && one_in(2)) {
		snprintf(settings, sizeof(settings), "rate=1/h burst=%u", 1 + below(MAX_CALLS));
		change(settings);
	}
	compose(dialect);
	check(network_connect(choose_weather()));
	converse(refusing ? 200 : 0);
	check(!failed());
	if (!refusing && !conversation.impatience)
		check(caller->received == conversation.starts[SERVER][MAX_CALLS]);
	check_what_the_caller_heard();
	/* A first segment too short to be recognised leaves only turns to be seen. */
	if (rig.settings->protocol || rig.endpoint->protocol != PROTOCOL_OPAQUE)
		check_what_the_server_got(dialect);
	rounds_refused += network.refused_to > 0;
	rounds_whole += succeeded() >= MAX_CALLS - 1;

	advance(600 * SECONDS);
	check(!failed());
	check(!rig.circuit->usage.connections && !rig.circuit->usage.inflight);
}

static void play_unhindered(void)
{
	play(false);
}

static void play_refusing(void)
{
	play(true);
}

static void a_healthy_conversation_ends_with_no_failure_and_no_slot_held(void **state UNUSED)
{
	rounds_whole = 0;
	if (play_rounds(ROUNDS, play_unhindered))
		assert_true(rounds_whole > ROUNDS / 4);
}

static void no_byte_of_a_refused_request_reaches_the_server(void **state UNUSED)
{
	rounds_refused = 0;
	if (play_rounds(ROUNDS, play_refusing))
		assert_true(rounds_refused > ROUNDS / 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_healthy_conversation_ends_with_no_failure_and_no_slot_held),
		cmocka_unit_test(no_byte_of_a_refused_request_reaches_the_server),
	};

	return RUN_TESTS(tests);
}
