/* A steered connection: reads its requests, moves each through its phases, and closes. */
#include "relay/session.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "relay/call.h"
#include "relay/recall.h"
#include "relay/remedy.h"

/* A caller of an unknown server that is silent for this long may be waiting for a greeting. */
#define GREETING_NS (200 * MS_NS)
/* Another protocol shows itself within this many bytes. */
#define FOREIGN_WITHIN 1024
/* Closing on unread input is a reset, which could overtake the last answer (RFC 9112, 9.6). */
#define LINGER_NS (2 * SECOND_NS)
/* A relay that is ending waits this long for a request, which a close would break on its way. */
#define LAST_REQUEST_NS SECOND_NS
#define PARTING_NS (60 * SECOND_NS)

void session_enter(struct session *session, enum phase_of_session phase, uint64_t for_ns)
{
	session->phase = phase;
	session->deadline_ns = for_ns ? clock_now_ns() + for_ns : 0;
	session->moves++;
}

bool session_is_late(const struct session *session)
{
	return session->deadline_ns && clock_now_ns() >= session->deadline_ns;
}

void session_wake(struct session *session)
{
	event_active(session->timer, EV_TIMEOUT, 0);
}

/* ---- Requests ---- */

static void begin_call(struct session *session)
{
	session->exchange.target = session_dialled(session);
	session->exchange.endpoint_id = session->slot.endpoint_id;
	if (session->exchange.settings.retries)
		budget_note_call(&session->circuit->budget, clock_now_ns());
	call_try(session);
}

static void begin_exchange(struct session *session)
{
	struct relayed *circuit = hub_circuit(session->hub, session->slot.circuit_id);
	const struct endpoint *endpoint =
		&session->hub->tables->endpoints[session->slot.endpoint_id];
	struct wire *server = &session->server;

	if (circuit->plan.serial == session->slot.circuit_serial &&
	    endpoint->serial == session->slot.endpoint_serial && endpoint->place.transport &&
	    hub_breaker(circuit, session->slot.endpoint_id) != STATE_FORCED_CLOSED)
		session->exchange.settings = circuit->plan.settings;
	hub_count(circuit, RELAY_REQUESTS);
	session->has_served = true;
	session->caller.keeps_input = false;
	server->keeps_output = true;
	bytes_add_slice(&server->out, bytes_view(&session->request.head));
	bytes_add_slice(&server->out, LITERAL("\r\n\r\n"));
	if (!recall_begin(session))
		begin_call(session);
}

static void end_exchange(struct session *session)
{
	recall_end(session);
	answer_unref(session->exchange.failure);
	answer_unref(session->exchange.giving);
	session->exchange = (struct exchange){0};
	session->server.out.size = session->server.sent = 0;
	wire_trim(&session->server);
	wire_trim(&session->caller);
	session->parting_ns = 0;
	message_expect_request(&session->request);
	bytes_clear(&session->answer.body);
}

static void reject_request(struct session *session)
{
	call_abandon(session);
	recall_end(session);
	if (session->phase == STREAMING || session->phase == FINISHING) {
		session->exchange.last = true;
		session->must_reset |= session->phase == STREAMING;
		session->exchange.passed_whole = true;
		session_enter(session, FINISHING, 0);
	} else {
		respond_reject(session, session->request.fault == FAULT_TOO_LARGE ? 431 : 400,
			       "malformed");
	}
}

/* Moves the request's body on, as fast as a server takes it. */
static void pass_body(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct wire *caller = &session->caller, *server = &session->server;
	bool is_repeat = session->phase == FOLLOWING && exchange->keyed;

	if (exchange->passed_whole || wire_unsent(server) >= WIRE_WINDOW)
		return;
	caller->taken += message_read(&session->request, wire_input(caller));
	if (session->request.fault) {
		reject_request(session);
		return;
	}
	recall_digest(session);
	message_move_body(&session->request, &server->out);
	exchange->passed_whole = session->request.progress == WHOLE;
	if (is_repeat)
		server->out.size = 0;
	else if (server->sent > WIRE_WINDOW &&
		 (server->out.size > MAX_HELD_BODY || !hub_has_memory(session->hub)))
		server->keeps_output = false;
	if (!exchange->passed_whole && caller->ended)
		session_enter(session, session->phase == FINISHING ? FINISHING : OVER, 0);
}

static void begin_tunnel(struct session *session)
{
	struct place dialled = session_dialled(session);

	if (!wire_is_open(&session->server))
		call_dial(session, &dialled);
	session->caller.taken = 0;
	session->caller.keeps_input = false;
	session_enter(session, TUNNELLING, 0);
}

static bool server_is_known(const struct session *session)
{
	return hub_kernel_circuit(session->circuit)->rules.protocol == PROTOCOL_HTTP ||
	       session->hub->tables->endpoints[session->slot.endpoint_id].protocol == PROTOCOL_HTTP;
}

static void await_request(struct session *session)
{
	struct wire *caller = &session->caller, *server = &session->server;
	struct place dialled = session_dialled(session);
	bool is_dismissed;

	if (!session->has_served && wire_input(server).size) {
		begin_tunnel(session);
		return;
	}
	if (server->ended || wire_input(server).size)
		wire_close(server);
	caller->taken += message_read(&session->request, wire_input(caller));
	is_dismissed = session->hub->draining && session->has_served && !session->request.head.size;
	if (session->request.fault == FAULT_FOREIGN && caller->keeps_input) {
		begin_tunnel(session);
	} else if (session->request.fault) {
		reject_request(session);
	} else if (session->request.progress != IN_HEAD) {
		begin_exchange(session);
	} else if (caller->ended || (is_dismissed && session_is_late(session))) {
		session_enter(session, CLOSING, 0);
	} else if (is_dismissed) {
		if (!session->deadline_ns)
			session_enter(session, AWAITING_REQUEST, LAST_REQUEST_NS);
	} else if (session_is_late(session)) {
		if (!caller->in.size && !server_is_known(session))
			call_dial(session, &dialled);
		session_enter(session, AWAITING_REQUEST, 0);
	} else if (caller->in.size > FOREIGN_WITHIN) {
		caller->keeps_input = false;
	}
}

/* ---- Ends ---- */

static size_t left_to_give(const struct exchange *exchange)
{
	return exchange->giving ? exchange->giving->body.size - exchange->given : 0;
}

static void flush_caller(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct wire *caller = &session->caller;
	struct slice tail = {0};

	if (left_to_give(exchange))
		tail = (struct slice){exchange->giving->body.data + exchange->given,
				      left_to_give(exchange)};
	exchange->given += wire_flush(caller, tail);
	if (caller->mute) {
		caller->out.size = caller->sent = 0;
		answer_unref(TAKE(exchange->giving));
	}
}

static void finish(struct session *session)
{
	struct exchange *exchange = &session->exchange;
	struct wire *server = &session->server;
	bool is_asking = !exchange->passed_whole || wire_unsent(server);

	/* A server may answer before it has had all of the request, and then still want it. */
	if (is_asking && wire_is_open(server) && !server->ended && !server->mute &&
	    !session->caller.ended && !exchange->last) {
		wire_flush(server, (struct slice){0});
		if (!exchange->passed_whole || wire_unsent(server))
			return;
	} else if (is_asking) {
		wire_close(server);
		exchange->last |= !exchange->passed_whole;
		exchange->passed_whole = true;
		server->out.size = 0;
	}
	flush_caller(session);
	if (wire_unsent(&session->caller) || left_to_give(exchange))
		return;
	session_enter(session, exchange->last ? CLOSING : AWAITING_REQUEST, 0);
	end_exchange(session);
}

static void carry(struct wire *from, struct wire *to)
{
	if (wire_unsent(to) < WIRE_WINDOW) {
		bytes_add_slice(&to->out, wire_input(from));
		from->taken = from->in.size;
	}
	wire_flush(to, (struct slice){0});
	if (from->ended && !from->broken && !wire_input(from).size && !wire_unsent(to) &&
	    !to->blocked)
		wire_finish(to);
}

static bool is_spent(const struct wire *from, const struct wire *to)
{
	return from->ended && (to->mute || (!wire_input(from).size && !wire_unsent(to)));
}

static void tunnel(struct session *session)
{
	struct wire *caller = &session->caller, *server = &session->server;

	server->keeps_output = false;
	if (wire_is_open(server)) {
		carry(caller, server);
		carry(server, caller);
	}
	if (!wire_is_open(server) || (server->broken && is_spent(server, caller)) ||
	    (caller->broken && is_spent(caller, server))) {
		wire_spoil(caller);
		wire_spoil(server);
		session_enter(session, OVER, 0);
	} else if (is_spent(caller, server) && is_spent(server, caller)) {
		session_enter(session, OVER, 0);
	}
}

static void linger(struct session *session)
{
	struct wire *caller = &session->caller;

	wire_close(&session->server);
	if (session->must_reset)
		wire_spoil(caller);
	if (session->must_reset || caller->ended || session_is_late(session)) {
		session_enter(session, OVER, 0);
	} else if (!session->deadline_ns || wire_input(caller).size) {
		wire_finish(caller);
		caller->keeps_input = false;
		caller->taken = caller->in.size;
		session_enter(session, CLOSING, LINGER_NS);
	}
}

/* A caller that has closed has given up, or waits with its own half closed. The server is told as
 * it would have been, and its reaction settles which; but not if others need the call. */
static void notice_parting(struct session *session)
{
	struct wire *caller = &session->caller, *server = &session->server;
	bool is_calling = session->phase == CALLING || session->phase == STREAMING;

	if (!(caller->ended || caller->broken) || session->phase == AWAITING_REQUEST ||
	    session->phase >= FINISHING)
		return;
	if (recall_is_awaited(session) || (!is_calling && !caller->broken)) {
		session->parting_ns = session->parting_ns ?: clock_now_ns() + PARTING_NS;
		if (clock_now_ns() >= session->parting_ns)
			session_enter(session, OVER, 0);
	} else if (caller->broken) {
		session_enter(session, OVER, 0);
	} else if (session->exchange.passed_whole && !wire_input(caller).size &&
		   wire_is_open(server) && !wire_unsent(server)) {
		recall_dismiss(session);
		wire_finish(server);
	}
}

/* ---- Turns ---- */

static void act(struct session *session)
{
	if (session->phase > AWAITING_REQUEST && session->phase <= FINISHING)
		pass_body(session);
	switch (session->phase) {
	case AWAITING_REQUEST:
		await_request(session);
		break;
	case FOLLOWING:
		if (!recall_follow(session))
			begin_call(session);
		break;
	case QUEUEING:
	case CALLING:
	case STREAMING:
		call_step(session);
		break;
	case RESTING:
		remedy_step(session);
		break;
	case FINISHING:
		finish(session);
		break;
	case TUNNELLING:
		tunnel(session);
		break;
	case CLOSING:
		linger(session);
		break;
	case OVER:
		return;
	}
	notice_parting(session);
}

static void session_free(struct session *session)
{
	call_abandon(session);
	session->exchange.was_sent |= session->exchange.has_begun;
	end_exchange(session);
	wire_release(&session->caller);
	wire_release(&session->server);
	message_release(&session->request);
	message_release(&session->answer);
	event_free(session->timer);
	TAILQ_REMOVE(&session->hub->sessions, session, in_hub);
	if (!--session->hub->session_count && session->hub->draining)
		event_base_loopbreak(session->hub->base);
	free(session);
}

static void set_timer(struct session *session)
{
	uint64_t at_ns = LESSER(session->deadline_ns - 1, session->parting_ns - 1) + 1;
	uint64_t now_ns, wait_us;

	if (!at_ns || at_ns == session->timer_ns)
		return;
	now_ns = clock_now_ns();
	wait_us = at_ns > now_ns ? (at_ns - now_ns) / 1000 + 1 : 0;
	session->timer_ns = at_ns;
	evtimer_add(session->timer, (&(struct timeval){wait_us / 1000000, wait_us % 1000000}));
}

/* All that a further look could depend on. Some counts restart, so a sum could hide a change. */
struct mileage {
	size_t counts[5];
};

static struct mileage mileage(const struct session *session)
{
	return (struct mileage){{session->moves, session->caller.taken, session->server.taken,
				 session->caller.written, session->server.written}};
}

static void take_turn(struct session *session)
{
	struct mileage before, after;

	do {
		unsigned moves = session->moves;

		before = mileage(session);
		act(session);
		/* Not between phases, so that a head and its body leave together. */
		if (moves == session->moves)
			flush_caller(session);
		after = mileage(session);
	} while (session->phase != OVER && memcmp(&before, &after, sizeof(after)) != 0);
	if (session->phase == OVER) {
		session_free(session);
		return;
	}
	wire_watch(&session->caller);
	wire_watch(&session->server);
	set_timer(session);
}

void session_on_event(evutil_socket_t fd, short what, void *context)
{
	struct session *session = context;

	if (what & EV_TIMEOUT)
		session->timer_ns = 0;
	else
		wire_handle(fd == session->caller.fd ? &session->caller : &session->server, what);
	take_turn(session);
}

void session_start(struct hub *hub, int fd, const struct steered *slot)
{
	struct session *session = must(calloc(1, sizeof(*session)));

	session->hub = hub;
	session->slot = *slot;
	session->circuit = hub_circuit(hub, slot->circuit_id);
	session->timer = must(evtimer_new(hub->base, session_on_event, session));
	TAILQ_INSERT_TAIL(&hub->sessions, session, in_hub);
	hub->session_count++;
	wire_open(&session->caller, hub->base, fd, session_on_event, session);
	session->caller.keeps_input = true;
	message_expect_request(&session->request);
	session_enter(session, AWAITING_REQUEST, server_is_known(session) ? 0 : GREETING_NS);
	session_on_event(fd, EV_READ, session);
}
