/* One try of a request: the connection to a server, and what comes back on it. */
#include "relay/call.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "core/reason.h"
#include "relay/queue.h"
#include "relay/recall.h"
#include "relay/remedy.h"

/* How long a failure's body may delay its remedy, and an answer's those who wait to share it. */
#define BODY_PATIENCE_NS SECOND_NS

/* ---- The connection ---- */

static struct relay_socket *kernel_record(const struct session *session)
{
	return &session->hub->shared->sockets[session->cookie % RELAY_SOCKETS];
}

static void announce(const struct session *session)
{
	*kernel_record(session) = (struct relay_socket){.cookie = session->cookie};
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

/* A caller on this host keeps its address, for the server and for the `client-` limits. */
static int bind_like_caller(const struct session *session, const struct place *target, int fd)
{
	const struct place source = {.ip = session->slot.caller};
	struct sockaddr_storage address;

	if (!session->slot.local || !ip_equal(&target->ip, &session->slot.server))
		return 0;
	return set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
		       ?: bind(fd, (struct sockaddr *)&address,
			       place_to_sockaddr(&source, &address));
}

void call_dial(struct session *session, const struct place *target)
{
	struct sockaddr_storage address;
	socklen_t length = place_to_sockaddr(target, &address), size = sizeof(session->cookie);
	AUTO_CLOSE int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK, 0);

	wire_close(&session->server);
	session->connected = *target;
	session->server_was_used = false;
	session->cookie = 0;
	if (fd < 0 || set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) ||
	    (ip_is_v4(&target->ip) ? set_option(fd, IPPROTO_IP, IP_TTL, RELAY_HOPS)
				   : set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, RELAY_HOPS)) ||
	    getsockopt(fd, SOL_SOCKET, SO_COOKIE, &session->cookie, &size) ||
	    bind_like_caller(session, target, fd))
		return;
	announce(session);
	if (!connect(fd, (struct sockaddr *)&address, length) || errno == EINPROGRESS)
		wire_open(&session->server, session->hub->base, take_fd(&fd), session_on_event,
			  session);
}

void call_abandon(struct session *session)
{
	wire_close(&session->server);
	queue_leave(session);
}

/* The standby is no endpoint of the circuit, so the kernel does not time it. */
static uint64_t standby_patience_ns(const struct session *session)
{
	const struct rules *rules = &hub_kernel_circuit(session->circuit)->rules;

	if (!session->exchange.on_standby)
		return 0;
	if (!session->exchange.has_begun)
		return rules->connect_timeout_ns;
	/* Time that the caller takes to ask is not the server's. */
	return session->exchange.passed_whole || wire_unsent(&session->server) ? rules->timeout_ns
									       : 0;
}

static void begin(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct wire *server = &session->server;

	exchange->has_begun = exchange->has_head = false;
	if (wire_is_open(server) && !server->ended && !server->mute && !wire_input(server).size &&
	    !place_compare(&session->connected, &exchange->target)) {
		server->sent = 0;
		server->written = 0;
		announce(session);
	} else {
		call_dial(session, &exchange->target);
	}
	exchange->is_reused = session->server_was_used;
	session->server_was_used = true;
	message_expect_answer(&session->answer, session->request.method);
	session_enter(session, CALLING, standby_patience_ns(session));
}

void call_try(struct session *session)
{
	if (queue_enter(session))
		begin(session);
}

/* ---- Failing ---- */

static void refuse(struct session *session, enum reason reason, uint32_t retry_s)
{
	AUTO_ANSWER struct answer *answer =
		answer_make(reason_is_rate(reason) ? 429 : 503, reason_name(reason));

	bytes_printf(&answer->head, "\r\nRetry-After: %u", retry_s);
	remedy_refusal(session, answer, reason);
}

/* Returns whether the kernel has refused the try, and if so ends it. */
static bool end_if_refused(struct session *session)
{
	struct relay_socket record = *kernel_record(session);

	if (record.cookie != session->cookie || !record.retry_s || record.reason >= REASON_COUNT)
		return false;
	call_abandon(session);
	session->exchange.has_begun = false;
	refuse(session, record.reason, record.retry_s);
	return true;
}

static void fail(struct session *session, int status, const char *reason)
{
	AUTO_ANSWER struct answer *answer = answer_make(status, reason);

	call_abandon(session);
	remedy_failure(session, answer, false);
}

static void end_without_answer(struct session *session)
{
	struct exchange *exchange = &session->exchange;

	if (end_if_refused(session))
		return;
	exchange->was_sent |= exchange->has_begun;
	/* A server may close an idle connection just as a request leaves (RFC 9112, 9.3.1). With
	 * `retries`, sending it again is one of those, and so within their budget. */
	if (exchange->is_reused && !exchange->settings.retries &&
	    session->answer.progress == IN_HEAD && !session->answer.fault &&
	    !session->caller.ended && remedy_may_resend(session)) {
		wire_close(&session->server);
		begin(session);
	} else {
		fail(session, 502, exchange->has_begun ? "no-answer" : "unreachable");
	}
}

/* ---- The answer ---- */

static void pass_interim_head(struct session *session)
{
	struct bytes *out = &session->caller.out;

	bytes_add_slice(out, bytes_view(&session->answer.head));
	bytes_add_slice(out, LITERAL("\r\n\r\n"));
}

/* Passes the head of a final answer. A relay that is ending says so in place of the server's own
 * word on the connection, or the caller would send its next request into the close. */
static void pass_final_head(struct session *session, bool is_last)
{
	const struct message *answer = &session->answer;
	struct bytes *out = &session->caller.out;

	if (is_last) {
		bytes_add(out, answer->head.data, answer->line_size);
		FOR_EACH_FIELD(field, answer)
			if (!slice_is(field_name(answer, field), LITERAL("connection")))
				bytes_add_slice(out, field_line(answer, field));
		bytes_add_slice(out, LITERAL("\r\nConnection: close"));
		session->exchange.last = true;
	} else {
		bytes_add_slice(out, bytes_view(&answer->head));
	}
	if (session->exchange.on_standby) {
		bytes_add_slice(out, LITERAL("\r\nShunt-Fallback: server"));
		hub_count(session->circuit, RELAY_FALLBACK);
	}
	bytes_add_slice(out, LITERAL("\r\n\r\n"));
}

static bool is_failure(const struct session *session)
{
	int status = message_status(&session->answer);

	if (status == 504 && message_get(&session->answer, LITERAL("shunt-reason")).at)
		return true;
	return status_is_failure(&hub_kernel_circuit(session->circuit)->rules, status);
}

/* Takes a failure whole, so that it can be given if no remedy works. Returns false if it cannot. */
static bool hold_failure(struct session *session)
{
	struct message *message = &session->answer;
	AUTO_ANSWER struct answer *answer = NULL;

	if (message->progress != WHOLE) {
		if (!session->deadline_ns)
			session_enter(session, CALLING, BODY_PATIENCE_NS);
		return message->body.size <= (hub_has_memory(session->hub) ? MAX_HELD_BODY : 0);
	}
	answer = answer_from_head(message, clock_now_ns());
	if (!answer)
		return false;
	bytes_add_slice(&answer->body, bytes_view(&message->body));
	if (!message->keep_alive || !session->request.keep_alive ||
	    !session->exchange.passed_whole || wire_unsent(&session->server))
		wire_close(&session->server);
	remedy_failure(session, answer, message_get(message, LITERAL("retry-after")).at);
	return true;
}

static void take_head(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct message *answer = &session->answer;
	int status = message_status(answer);
	bool tunnels = status == 101 || (answer->method == HTTP_CONNECT && status < 300);
	bool failed = is_failure(session);

	if (!exchange->has_head) {
		if (end_if_refused(session))
			return;
		exchange->has_head = exchange->was_sent = true;
		queue_leave(session);
		session_enter(session, CALLING, 0);
	}
	if (failed && remedy_is_set(session) && hold_failure(session))
		return;
	pass_final_head(session, session->hub->draining && !tunnels);
	if (tunnels) {
		session_enter(session, TUNNELLING, 0);
		return;
	}
	recall_head(session, failed);
	exchange->last |= !answer->keep_alive || !session->request.keep_alive;
	session_enter(session, STREAMING,
		      exchange->copy && answer->progress != WHOLE ? BODY_PATIENCE_NS : 0);
}

/* Returns whether the answer can never be whole. */
static bool read_answer(struct session *session)
{
	struct message *answer = &session->answer;
	struct wire *server = &session->server;

	server->taken += message_read(answer, wire_input(server));
	if (server->ended && !server->broken)
		message_end(answer);
	return answer->progress != WHOLE &&
	       (answer->fault || server->ended || !wire_is_open(server));
}

static bool is_interim(const struct message *answer)
{
	return answer->progress == WHOLE && message_status(answer) < 200 &&
	       message_status(answer) != 101;
}

static void send_request(struct session *session)
{
	size_t before = session->server.written;

	if (wire_is_open(&session->server))
		wire_flush(&session->server, (struct slice){0});
	if (session->server.written == before || session->exchange.has_head)
		return;
	session->exchange.has_begun = true;
	queue_note_sent(session);
	session_enter(session, CALLING, standby_patience_ns(session));
}

static void await_answer(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct message *answer = &session->answer;
	bool is_lost;

	send_request(session);
	if (wire_unsent(&session->caller) >= WIRE_WINDOW)
		return;
	while (is_lost = read_answer(session), is_interim(answer)) {
		pass_interim_head(session);
		message_expect_answer(answer, session->request.method);
	}
	if (is_lost) {
		end_without_answer(session);
		return;
	}
	if (answer->progress != IN_HEAD)
		take_head(session);
	if (session->phase == CALLING && session_is_late(session)) {
		exchange->was_sent |= exchange->has_begun;
		fail(session, 504, "timeout");
	}
}

static void stream_answer(struct session *session)
{
	struct message *answer = &session->answer;
	bool is_lost;

	wire_flush(&session->server, (struct slice){0});
	if (session_is_late(session)) {
		recall_dismiss(session);
		session_enter(session, STREAMING, 0);
	}
	/* A copy has its own bound, and others should not wait for this caller to read. */
	if (wire_unsent(&session->caller) >= WIRE_WINDOW && !session->exchange.copy)
		return;
	is_lost = read_answer(session);
	recall_body(session);
	message_move_body(answer, &session->caller.out);
	if (is_lost) {
		/* A plain close could pass for the answer's end. */
		session->exchange.last = session->must_reset = true;
		wire_close(&session->server);
	}
	if (is_lost || answer->progress == WHOLE)
		session_enter(session, FINISHING, 0);
}

static void await_place(struct session *session)
{
	if (session->exchange.has_place) {
		begin(session);
	} else if (session_is_late(session) ||
		   (session->caller.ended && !recall_is_awaited(session))) {
		queue_leave(session);
		hub_count(session->circuit, RELAY_QUEUE_EXPIRED);
		refuse(session, REASON_MAX_INFLIGHT, 1);
	}
}

void call_step(struct session *session)
{
	if (session->phase == QUEUEING)
		await_place(session);
	else if (session->phase == CALLING)
		await_answer(session);
	else
		stream_answer(session);
}
