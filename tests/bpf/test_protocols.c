/* Redis, PostgreSQL, MySQL, DNS, TLS and opaque streams: outcomes, refusals and `cut`. */
#include <stdlib.h>
#include <string.h>

#include "talk.h"

struct line {
	enum end end;
	const char *bytes;
	size_t len;
};

/* clang-format off */
#define C(bytes) {CALLER, bytes, sizeof(bytes) - 1}
#define S(bytes) {SERVER, bytes, sizeof(bytes) - 1}

#define REDIS_GET "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n"
#define PG_START C("\0\0\0\x10\0\3\0\0user\0a\0\0")
#define PG_READY "Z\0\0\0\5I"
#define PG_LOGIN PG_START, S("R\0\0\0\x08\0\0\0\0" PG_READY)
#define PG_QUERY C("Q\0\0\0\x0dselect 1\0")
#define PG_ERROR(code) "E\0\0\0\x18SERROR\0C" code "\0Mabc\0\0"
#define MY_GREETING S("\6\0\0\0\x0a" "10.1\0")
#define MY_OK(number) "\7\0\0" number "\0\0\0\2\0\0\0"
#define MY_LOGIN MY_GREETING, C("\x08\0\0\1\0\2\0\0\0\0\0\0"), S(MY_OK("\2"))
#define MY_QUERY C("\x09\0\0\0\3select 1")
#define DNS_QUESTION "\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"
#define DNS_QUERY C("\0\x13\x12\x34\1\0" DNS_QUESTION)
#define DNS_ANSWER(rcode) S("\0\x13\x12\x34\x81" rcode DNS_QUESTION)

static const struct conversation {
	const char *name;
	enum protocol protocol;
	unsigned succeeded, failed;
	struct line lines[12];
} conversations[] = {
	{"errors of a Redis server", PROTOCOL_REDIS, 0, 4,
	 {C(REDIS_GET REDIS_GET), S("-LOADING Redis is\r\n-OOM command not\r\n"), C(REDIS_GET),
	  S("-BUSY Redis is busy\r\n"), C(REDIS_GET), S("-CLUSTERDOWN Hash slot\r\n")}},
	{"errors of a Redis caller", PROTOCOL_REDIS, 3, 0,
	 {C(REDIS_GET REDIS_GET REDIS_GET), S("-BUSYKEY Target\r\n-MOVED 1 a:1\r\n-ERR max depth\r\n")}},
	{"Redis values that look like errors", PROTOCOL_REDIS, 4, 1,
	 {C(REDIS_GET), S("$15\r\n"), S("-OOM command \r\n\r\n"), C(REDIS_GET),
	  S("*3\r\n*1\r\n-OOM command not\r\n$-1\r\n%1\r\n+a\r\n:1\r\n"), C(REDIS_GET REDIS_GET),
	  S(">2\r\n+a\r\n+b\r\n*0\r\n_\r\n"), C(REDIS_GET), S("-MISCONF Redis is\r\n")}},
	{"too many Redis clients", PROTOCOL_REDIS, 0, 1, {S("-ERR max number of clients reached\r\n")}},
	{"setting up proves nothing of Redis", PROTOCOL_REDIS, 0, 1,
	 {C("*2\r\n$6\r\nselect\r\n$1\r\n1\r\n"), S("+OK\r\n"), C(REDIS_GET), S("-LOADING Redis\r\n")}},
	{"a Redis subscription", PROTOCOL_REDIS, 1, 0,
	 {C(REDIS_GET), S("$-1\r\n"), C("*2\r\n$9\r\nSUBSCRIBE\r\n$1\r\na\r\n"), S("-OOM command not\r\n")}},

	{"PostgreSQL is full", PROTOCOL_POSTGRES, 0, 1,
	 {C("\0\0\0\x08\x04\xd2\x16\x2f"), S("N"), PG_START, S(PG_ERROR("53300"))}},
	{"a bad PostgreSQL password", PROTOCOL_POSTGRES, 1, 0,
	 {PG_START, S("R\0\0\0\x08\0\0\0\3"), C("p\0\0\0\6a\0"), S(PG_ERROR("28P01"))}},
	{"errors of a PostgreSQL caller", PROTOCOL_POSTGRES, 4, 0,
	 {PG_LOGIN, PG_QUERY, S(PG_ERROR("42601") PG_READY), PG_QUERY, S(PG_ERROR("57014") PG_READY),
	  PG_QUERY, S(PG_ERROR("40P01") PG_READY)}},
	{"errors of a PostgreSQL server", PROTOCOL_POSTGRES, 2, 2,
	 {PG_LOGIN, PG_QUERY, S("D\0\0\0\x1d" PG_ERROR("58030") PG_READY), PG_QUERY,
	  S(PG_ERROR("58030") PG_READY), C("P\0\0\0\5\0B\0\0\0\5\0"), C("E\0\0\0\5\0S\0\0\0\4"),
	  S("1\0\0\0\4" PG_ERROR("57P01"))}},

	{"only a fatal protocol violation is the server's", PROTOCOL_POSTGRES, 2, 1,
	 {PG_LOGIN, PG_QUERY, S(PG_ERROR("08P01") PG_READY), PG_QUERY,
	  S("E\0\0\0\x18SFATAL\0C08P01\0Mabc\0\0")}},

	{"MySQL is full", PROTOCOL_MYSQL, 0, 1, {S("\5\0\0\0\xff\x10\x04To")}},
	{"a bad MySQL password", PROTOCOL_MYSQL, 1, 0,
	 {MY_GREETING, C("\x08\0\0\1\0\2\0\0\0\0\0\0"), S("\2\0\0\2\xfe\0"), C("\1\0\0\3a"),
	  S("\5\0\0\4\xff\x15\x04no")}},
	{"MySQL queries", PROTOCOL_MYSQL, 3, 1,
	 {MY_LOGIN, MY_QUERY, S("\1\0\0\1\1"), S("\5\0\0\2\xff\x10\x04To"), C("\5\0\0\0\x19\1\0\0\0"),
	  MY_QUERY, S("\5\0\0\1\xff\x28\x04no"), MY_QUERY, S("\5\0\0\1\xff\x1d\x04no")}},

	{"DNS over TCP", PROTOCOL_DNS, 2, 1,
	 {DNS_QUERY, DNS_ANSWER("\x80"), DNS_QUERY, DNS_ANSWER("\x83"), DNS_QUERY, DNS_ANSWER("\x82")}},
};
/* clang-format on */

static enum fate play(struct talk *talk, struct line line)
{
	struct message message = next_packet(talk, line.end, ACK, "");

	message.len = line.len;
	memcpy(message.payload, line.bytes, line.len);
	talk->next[line.end] += line.len;
	return deliver(&message);
}

static void play_all(struct talk *talk, const struct line *lines)
{
	for (; lines->bytes; lines++)
		assert_int_equal(play(talk, *lines), PASSED);
}

#define PLAY(talk, ...) play_all(talk, (const struct line[]){__VA_ARGS__, {0}})

static void each_conversation_is_recognised_and_has_its_outcomes(void **state UNUSED)
{
	for (size_t i = 0; i < 2 * sizeof(conversations) / sizeof(conversations[0]); i++) {
		const struct conversation *conversation = &conversations[i / 2];
		struct talk talk;

		(i % 2 ? service : upstream)("max-inflight=1");
		talk = connect_from(0);
		play_all(&talk, conversation->lines);
		hang_up(&talk);
		if (succeeded() != conversation->succeeded || failed() != conversation->failed ||
		    rig.endpoint->protocol != conversation->protocol)
			fail_msg("%s: protocol %d, %d succeeded and %d failed", conversation->name,
				 rig.endpoint->protocol, (int)succeeded(), (int)failed());
		assert_no_slots_held();
	}
}

static void no_split_of_a_conversation_adds_a_failure(void **state UNUSED)
{
	static const char *const declared[] = {[PROTOCOL_REDIS] = "protocol=redis",
					       [PROTOCOL_POSTGRES] = "protocol=postgres",
					       [PROTOCOL_MYSQL] = "protocol=mysql",
					       [PROTOCOL_DNS] = "protocol=dns"};

	for (size_t i = 0; i < 3 * sizeof(conversations) / sizeof(conversations[0]); i++) {
		const struct conversation *conversation = &conversations[i / 3];
		size_t piece = 1 + i % 3 * 3;
		struct talk talk;

		upstream(declared[conversation->protocol]);
		talk = connect_from(0);
		for (const struct line *line = conversation->lines; line->bytes; line++)
			for (size_t at = 0; at < line->len; at += piece)
				PLAY(&talk,
				     {line->end, line->bytes + at, LESSER(piece, line->len - at)});
		assert_in_range(failed(), 0, conversation->failed);
	}
}

static void
a_refused_redis_command_gets_an_error_and_a_blocking_read_no_deadline(void **state UNUSED)
{
	struct talk talk;

	upstream("timeout=1s");
	talk = connect_from(0);
	PLAY(&talk, C("*3\r\n$5\r\nBLPOP\r\n$1\r\nk\r\n$1\r\n0\r\n"), S(""));
	advance(10 * SECONDS);
	PLAY(&talk, S("*-1\r\n"));
	assert_outcomes(1, 0);
	set_breaker(STATE_OPEN, 2 * SECONDS);
	assert_int_equal(play(&talk, (struct line)C(REDIS_GET)), REPLIED);
	assert_string_equal(rig.reply.payload, "-ERR refused by shunt, retry after 2 s (open)\r\n");
}

static void sql_sessions_outlast_an_open_breaker_unless_cut(void **state UNUSED)
{
	struct talk talk, idle;

	upstream("");
	talk = connect_from(0);
	idle = connect_from(0);
	PLAY(&talk, PG_LOGIN);
	PLAY(&idle, PG_LOGIN);
	set_breaker(STATE_FORCED_OPEN, GATE_FOREVER);
	PLAY(&talk, PG_QUERY, S(PG_READY));
	change("cut=idle");
	assert_int_equal(play(&talk, (struct line)PG_QUERY), REPLIED);
	assert_int_equal(rig.reply.flags, RST | ACK);
	advance(61 * SECONDS);
	assert_int_equal(rig.prompts, 0);
	change("cut=all");
	advance(61 * SECONDS);
	assert_int_equal(rig.prompts, 1);
	assert_no_slots_held();
}

static void a_mysql_server_that_never_greets_times_out(void **state UNUSED)
{
	upstream("protocol=mysql timeout=1s");
	connect_from(0);
	advance(1 * SECONDS);
	assert_outcomes(0, 1);
	assert_int_equal(rig.reply.flags, RST | ACK);
}

static struct message query(uint16_t id, char name)
{
	struct message message = datagram_from(0, 19);

	memcpy(message.payload, "\0\0\1\0" DNS_QUESTION, message.len);
	memcpy(message.payload, &id, sizeof(id));
	message.payload[13] = name;
	return message;
}

static void ask(uint16_t id, char name, char rcode)
{
	struct message asked = query(id, name), answer = asked;

	answer.from = asked.to;
	answer.to = asked.from;
	answer.payload[2] |= (char)0x80;
	answer.payload[3] = rcode;
	assert_int_equal(deliver(&asked), PASSED);
	assert_int_equal(deliver(&answer), PASSED);
}

static void only_different_questions_trip_a_resolver(void **state UNUSED)
{
	struct message refused_query;

	upstream("udp failures=3");
	for (int i = 0; i < 20; i++)
		ask(i, i % 2 ? 'a' : 'A', 2);
	ask(20, 'b', 3);
	for (int i = 0; i < 3; i++)
		ask(30 + i, (char)('c' + i), i ? 2 : 5);
	assert_outcomes(1, 23);

	refused_query = query(0x4242, 'z');
	assert_int_equal(deliver(&refused_query), REPLIED);
	assert_int_equal(rig.reply.len, 19);
	assert_memory_equal(rig.reply.payload, "BB\x81\5\0\1\0\0\0\0\0\0\1z\0\0\1\0\1", 19);
}

static void an_unanswered_query_fails_once_however_often_it_is_sent(void **state UNUSED)
{
	upstream("udp");
	for (int i = 0; i < 6; i++) {
		struct message message = query(i / 3, (char)('a' + i / 3));

		assert_int_equal(deliver(&message), PASSED);
	}
	advance(3 * SECONDS);
	assert_outcomes(0, 0);
	advance(1 * SECONDS);
	assert_outcomes(0, 2);
}

static void a_query_that_times_out_gets_servfail(void **state UNUSED)
{
	struct message message;

	upstream("udp timeout=1s");
	ask(1, 'a', 0);
	message = query(0x4242, 'z');
	assert_int_equal(deliver(&message), PASSED);
	advance(5 * SECONDS);
	assert_outcomes(1, 1);
	assert_int_equal(rig.prompts, 1);
	assert_int_equal(admitted(), 2);
	assert_memory_equal(rig.reply.payload, "BB\x81\2\0\1\0\0\0\0\0\0\1z\0\0\1\0\1", 19);
	assert_int_equal(deliver(&message), PASSED);
}

static void a_refused_query_over_tcp_gets_its_error(void **state UNUSED)
{
	struct talk talk;

	upstream("");
	talk = connect_from(0);
	set_breaker(STATE_OPEN, 1 * SECONDS);
	assert_int_equal(play(&talk, (struct line)DNS_QUERY), REPLIED);
	assert_int_equal(rig.reply.len, 21);
	assert_memory_equal(rig.reply.payload, "\0\x13\x12\x34\x81\5" DNS_QUESTION, 21);
}

static enum fate record(struct talk *talk, enum end end, char type, size_t size)
{
	char bytes[1000] = {type, 3, 3, (char)((size - 5) >> 8), (char)(size - 5)};

	return play(talk, (struct line){end, bytes, size});
}

/* `sizes` are those of records of data: the caller's if positive, the server's if negative. */
static struct talk tls_13(const int *sizes)
{
	struct talk talk = connect_from(0);

	assert_int_equal(record(&talk, CALLER, 22, 517), PASSED);
	record(&talk, SERVER, 22, 127);
	record(&talk, SERVER, 23, 900);
	record(&talk, CALLER, 20, 6);
	record(&talk, CALLER, 23, 74);
	for (; *sizes; sizes++)
		assert_int_equal(record(&talk, *sizes > 0 ? CALLER : SERVER, 23, abs(*sizes)),
				 PASSED);
	PLAY(&talk, S(""), C(""));
	return talk;
}

#define TLS_13(...) tls_13((const int[]){__VA_ARGS__, 0})

static void without_turns_only_the_tls_handshake_counts(void **state UNUSED)
{
	struct talk talk;

	upstream("");
	TLS_13(100, -200, 100);
	advance(10 * SECONDS);
	assert_outcomes(1, 0);
	talk = connect_from(0);
	record(&talk, CALLER, 22, 517);
	advance(3500 * MS);
	assert_outcomes(1, 1);
	assert_int_equal(rig.endpoint->last_failure, FAILURE_HELLO_TIMEOUT);
	assert_int_equal(rig.prompts, 1);
}

static void session_tickets_and_pings_answer_no_request(void **state UNUSED)
{
	upstream("timeout=1s");
	TLS_13(100, -287, -287, -400, 100, -400);
	assert_outcomes(2, 0);
	assert_int_equal(admitted(), 2);
	TLS_13(100, -287, -287, 39, -39);
	advance(1 * SECONDS);
	assert_outcomes(2, 1);
	assert_int_equal(rig.prompts, 1);
}

static void the_caller_shows_whether_a_short_record_was_a_ping_or_an_answer(void **state UNUSED)
{
	upstream("timeout=1s");
	TLS_13(100, -287, -287, -400, 100, -39, 100, -24, 100, -39);
	advance(5 * SECONDS);
	assert_outcomes(3, 0);
	TLS_13(100, -287, -287, -39, 39);
	TLS_13(100, 31, -287, -287, -52, 39);
	advance(1 * SECONDS);
	assert_outcomes(3, 2);
}

static void http2_control_frames_neither_ask_nor_put_off_a_deadline(void **state UNUSED)
{
	struct talk talk;

	upstream("timeout=1s");
	talk = TLS_13(100, -287, -287, -400, 31, 22 + 26);
	advance(5 * SECONDS);
	assert_outcomes(1, 0);
	record(&talk, CALLER, 23, 100);
	advance(600 * MS);
	record(&talk, CALLER, 23, 39);
	record(&talk, SERVER, 23, 39);
	advance(400 * MS);
	assert_outcomes(1, 1);
}

static void an_idle_or_closing_tls_connection_never_fails(void **state UNUSED)
{
	upstream("timeout=1s");
	TLS_13(-287, -287);
	TLS_13(100, -287, -287, -27, 35, 31, 24);
	TLS_13(100, -287, -287, -24);
	advance(10 * SECONDS);
	assert_outcomes(1, 0);
	assert_int_equal(rig.prompts, 0);
}

static void
a_breaker_opened_by_turns_cuts_idle_connections_and_closes_on_answers(void **state UNUSED)
{
	struct talk talk;

	upstream("timeout=1s probes=1");
	talk = TLS_13(100, -287, -287, -400);
	rig.endpoint->flags |= ENDPOINT_NEEDS_ANSWER;
	set_breaker(STATE_OPEN, 100 * MS);
	assert_int_equal(record(&talk, CALLER, 23, 100), REPLIED);
	advance(100 * MS);
	TLS_13(-287, -287);
	advance(2 * SECONDS);
	assert_int_equal(rig.endpoint->probes_passed, 0);
	TLS_13(100, -287, -287, -400);
	assert_int_equal((uint32_t)rig.endpoint->probes_passed, 1);
}

static void an_opaque_greeting_answers_nothing_and_silence_times_out(void **state UNUSED)
{
	struct talk talk;

	upstream("timeout=1s");
	talk = connect_from(0);
	PLAY(&talk, S("220 hello\r\n"), C("helo\r\n"), S("250 ok\r\n"), S("more\r\n"));
	advance(5 * SECONDS);
	assert_outcomes(1, 0);
	PLAY(&talk, C("noop\r\n"));
	talk = connect_from(0);
	PLAY(&talk, C("\x80\x01 first"));
	advance(1 * SECONDS);
	assert_outcomes(1, 2);
	assert_int_equal(rig.prompts, 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_conversation_is_recognised_and_has_its_outcomes),
		cmocka_unit_test(no_split_of_a_conversation_adds_a_failure),
		cmocka_unit_test(
			a_refused_redis_command_gets_an_error_and_a_blocking_read_no_deadline),
		cmocka_unit_test(sql_sessions_outlast_an_open_breaker_unless_cut),
		cmocka_unit_test(a_mysql_server_that_never_greets_times_out),
		cmocka_unit_test(only_different_questions_trip_a_resolver),
		cmocka_unit_test(an_unanswered_query_fails_once_however_often_it_is_sent),
		cmocka_unit_test(a_query_that_times_out_gets_servfail),
		cmocka_unit_test(the_caller_shows_whether_a_short_record_was_a_ping_or_an_answer),
		cmocka_unit_test(http2_control_frames_neither_ask_nor_put_off_a_deadline),
		cmocka_unit_test(a_refused_query_over_tcp_gets_its_error),
		cmocka_unit_test(without_turns_only_the_tls_handshake_counts),
		cmocka_unit_test(session_tickets_and_pings_answer_no_request),
		cmocka_unit_test(an_idle_or_closing_tls_connection_never_fails),
		cmocka_unit_test(
			a_breaker_opened_by_turns_cuts_idle_connections_and_closes_on_answers),
		cmocka_unit_test(an_opaque_greeting_answers_nothing_and_silence_times_out),
	};

	return RUN_TESTS(tests);
}
