/* `queue`: calls wait in line for one of the places that `max-inflight` has. */
#include "relay/queue.h"

#include "base/memory.h"
#include "base/unused.h"

static bool has_room(const struct relayed *circuit)
{
	const struct circuit *kernel = hub_kernel_circuit(circuit);
	uint32_t places = LOAD(kernel->rules.max_inflight);

	return !places ||
	       (circuit->calls < places && LOAD(kernel->usage.inflight) + circuit->unsent < places);
}

static void seat(struct session *session)
{
	session->exchange.has_place = session->exchange.is_unsent = true;
	session->circuit->calls++;
	session->circuit->unsent++;
}

static void advance(struct relayed *circuit);

static void on_poll(evutil_socket_t fd UNUSED, short what UNUSED, void *circuit)
{
	advance(circuit);
}

static void advance(struct relayed *circuit)
{
	/* Nothing tells of the end of a call that went direct, nor of a higher limit. */
	static const struct timeval poll_period = {.tv_usec = 2000};
	struct session *first;

	while ((first = TAILQ_FIRST(&circuit->queue)) && has_room(circuit)) {
		TAILQ_REMOVE(&circuit->queue, first, in_line);
		first->exchange.is_queued = false;
		seat(first);
		session_wake(first);
	}
	if (first && !circuit->queue_poll)
		circuit->queue_poll = must(evtimer_new(circuit->hub->base, on_poll, circuit));
	if (first && !evtimer_pending(circuit->queue_poll, NULL))
		evtimer_add(circuit->queue_poll, &poll_period);
}

bool queue_enter(struct session *session)
{
	struct relayed *circuit = session->circuit;
	uint64_t wait_ns = session->exchange.settings.queue_ns;

	if (!wait_ns || session->exchange.on_standby)
		return true;
	if (TAILQ_EMPTY(&circuit->queue) && has_room(circuit)) {
		seat(session);
		return true;
	}
	hub_count(circuit, RELAY_QUEUED);
	TAILQ_INSERT_TAIL(&circuit->queue, session, in_line);
	session->exchange.is_queued = true;
	session_enter(session, QUEUEING, wait_ns);
	advance(circuit);
	return false;
}

void queue_note_sent(struct session *session)
{
	session->circuit->unsent -= session->exchange.is_unsent;
	session->exchange.is_unsent = false;
}

void queue_leave(struct session *session)
{
	struct relayed *circuit = session->circuit;

	if (session->exchange.has_place) {
		queue_note_sent(session);
		session->exchange.has_place = false;
		circuit->calls--;
		advance(circuit);
	} else if (session->exchange.is_queued) {
		TAILQ_REMOVE(&circuit->queue, session, in_line);
		session->exchange.is_queued = false;
	}
}
