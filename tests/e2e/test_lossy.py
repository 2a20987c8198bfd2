"""A lossy link changes nothing: retransmissions are neither refused nor charged twice."""

import random

import pytest
from clients import REFUSED, Connection, call, in_background, request
from counters import counts, refusals
from layouts import count_arrivals
from servers import reply, response

# Which end loses it, and how nftables knows it.
SEGMENTS = {
    "syn": ("server_host", "tcp flags == syn"),
    "syn-ack": ("caller", "tcp flags == (syn | ack)"),
    "ack": ("server_host", "tcp flags == ack"),
    "request": ("server_host", "tcp flags & psh == psh"),
    "answer": ("caller", "tcp flags & psh == psh"),
}


def lose_first(count, layout, segment):
    end, match = SEGMENTS[segment]
    return count_arrivals(getattr(layout, end), f"{match} numgen inc mod 1000000 < {count}", "drop")


@pytest.mark.parametrize("segment", SEGMENTS)
def test_a_repeated_segment_passes_an_empty_bucket_and_a_full_bulkhead(layout, server, segment):
    agent = layout.start(server, "--rate 1/min --burst 3 --connect-rate 1/min --connect-burst 3 "
                                 "--max-connections 3 --max-inflight 3")
    lost = lose_first(3, layout, segment)

    callers = in_background(lambda: call(layout.caller, server.address, timeout_s=10), 3)

    assert [caller.result() for caller in callers] == [200] * 3
    assert lost() == 3
    assert counts(agent, "it") == (3, 3, 0)
    assert refusals(agent, "it") == {}


def test_a_repeated_failure_counts_once(layout, server):
    server.answer = reply(500)
    agent = layout.start(server, "--breaker on --failures 2 --open-for 60s")
    lost = lose_first(2, layout, "answer")

    assert [call(layout.caller, server.address) for _ in range(3)] == [500, 500, REFUSED]

    assert lost() == 2
    assert counts(agent, "it") == (2, 0, 2)


def test_a_lost_refusal_is_repeated(layout, server, family):
    agent = layout.start(server)
    connection = Connection(layout.caller, server.address)
    assert connection.get().status == 200
    agent.run("trip it")
    lost = lose_first(1, layout, "answer")

    assert connection.get().status == 503

    assert lost() == 1
    assert server.received == request()
    assert refusals(agent, "it") == {"open": 1}


def test_random_loss_leaves_every_count_exact(layout, server, family):
    def converse():
        with Connection(layout.caller, server.address, timeout_s=60) as connection:
            for size in 10, 30_000, 1, 3000, 500:
                body = random.randbytes(size)
                connection.send(request("/", "POST", body))
                assert connection.read().body == body

    server.answer = lambda peer, request: peer.send(response(200, request.body))
    agent = layout.start(server, "--rate 1/min --burst 100 --breaker on --failures 1 "
                                 "--connect-timeout 60s")
    losses = []
    for host in layout.caller, layout.server_host:
        host.interfaces[0].set_offloads(False)
        losses.append(count_arrivals(host, "meta l4proto tcp numgen random mod 100 < 5", "drop"))

    for caller in in_background(converse, 20):
        caller.result()

    assert all(lost() > 10 for lost in losses)
    assert counts(agent, "it") == (100, 100, 0)
    assert refusals(agent, "it") == {}
