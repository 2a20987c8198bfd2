"""Calls that take too long: `connect-timeout`, `timeout` and `slow-after`."""

import random
import threading
import time
from collections import Counter

import pytest
from clients import (CLOSED, REFUSED, RESET, SILENCE, Connection, call, calls, in_background,
                     outcome, request)
from counters import counts, endpoint, refusals
from lab import wait_for
from layouts import on_arrival
from servers import hang, reply, reply_when, response

TICK_S = 0.01  # the kernel's clock may be this far behind


def timed(action):
    start_s = time.monotonic()
    return action(), time.monotonic() - start_s


@pytest.mark.alone
def test_a_hung_upstream_holds_four_callers_and_only_until_the_timeout(net, agent, serve, family):
    hung, other = serve(net.remote), serve(net.remote)
    hung.answer = hang
    agent.start(f"--upstream hung={hung.address} --max-inflight 4 --timeout 300ms "
                f"--upstream other={other.address} --max-inflight 4")
    together = threading.Barrier(20)

    def get():
        connection = Connection(net.local, hung.address)
        together.wait()
        return timed(connection.get)

    callers = in_background(get, 20)
    hung.wait_for_requests(4)
    assert calls(10, net.local, other.address) == [200] * 10
    results = [caller.result() for caller in callers]

    assert Counter(answer.status for answer, _ in results) == {504: 4, 503: 16}
    for answer, seconds in results:
        if answer.status == 504:
            assert 0.3 - TICK_S < seconds < 0.35
            assert "retry-after" not in answer.headers
        else:
            assert seconds < 0.1
    assert hung.received == request() * 4
    assert agent.circuit("hung")["timed_out"] == 4
    assert refusals(agent, "hung") == {"max-inflight": 16}


@pytest.mark.alone
def test_an_answer_that_races_the_timeout_arrives_whole_or_not_at_all(layout, server):
    body = random.randbytes(5000)

    def race():
        with Connection(layout.caller, server.address) as connection:
            answer = connection.get()
            if answer.status == 200:
                assert answer.body == body
                connection.sock.settimeout(0.01)
            assert outcome(connection.read) in (CLOSED, RESET, SILENCE)
            return answer.status

    server.answer = lambda peer, request: reply(200, body, random.uniform(0.012, 0.028))(peer, None)
    agent = layout.start(server, "--timeout 20ms --breaker off")

    callers = in_background(lambda: [race() for _ in range(40)], 15)
    seen = Counter(status for caller in callers for status in caller.result())

    assert set(seen) == {200, 504}
    assert counts(agent, "it") == (600, seen[200], seen[504])


def test_timeouts_open_the_breaker(net, agent, upstream):
    upstream.answer = hang
    agent.start(f"--upstream api={upstream.address} --timeout 50ms --failures 3 --open-for 60s")

    assert calls(4, net.local, upstream.address) == [504, 504, 504, REFUSED]

    agent.wait_for_state("api", "open")
    assert "timeout" in endpoint(agent, "api")["cause"]


def test_an_answer_that_has_begun_may_take_its_time(layout, server):
    def answer_slowly(peer, request):
        peer.send(response(200)[:-1])
        time.sleep(0.9)
        peer.send(response(200)[-1:])

    server.answer = answer_slowly
    layout.start(server, "--timeout 300ms")

    assert call(layout.caller, server.address) == 200


def test_a_slow_upload_is_not_the_servers_delay(layout, server):
    agent = layout.start(server, "--timeout 400ms")
    connection, upload = Connection(layout.caller, server.address), request("/", "POST", b"x" * 9)

    connection.send(upload[:-9])
    for _ in range(9):
        time.sleep(0.1)
        connection.send(b"x")

    assert connection.read().status == 200
    assert counts(agent, "it") == (1, 1, 0)


def test_an_idle_connection_is_never_late(layout, server):
    agent = layout.start(server, "--timeout 300ms --slow-after 200ms --connect-timeout 200ms")
    used, unused = (Connection(layout.caller, server.address) for _ in range(2))
    assert used.get().status == 200

    time.sleep(0.8)

    assert [used.get().status, unused.get().status] == [200, 200]
    assert counts(agent, "it") == (3, 3, 0)
    assert agent.circuit("it")["slow"] == 0


def test_unanswered_handshakes_fail_by_default_and_open_the_breaker(net, agent, upstream):
    on_arrival(net.remote, "meta l4proto tcp drop")
    agent.start(f"--upstream api={upstream.address} --open-for 60s")

    callers = in_background(
        lambda: timed(lambda: call(net.local, upstream.address, timeout_s=10)), 5)

    for caller in callers:
        result, seconds = caller.result()
        assert result == REFUSED and 3.5 - TICK_S < seconds < 4
    agent.wait_for_state("api", "open")
    assert "connect timeout" in endpoint(agent, "api")["cause"]


def test_slow_answers_open_the_breaker(net, agent, upstream):
    upstream.routes["/slow"] = reply(200, after_s=0.3)
    agent.start(f"--upstream api={upstream.address} --slow-after 200ms --slow-rate 50% "
                "--min-calls 10 --open-for 60s")

    def call_slowly(count):
        callers = in_background(lambda: call(net.local, upstream.address, "/slow"), count)
        assert [caller.result() for caller in callers] == [200] * count

    assert calls(10, net.local, upstream.address) == [200] * 10
    call_slowly(8)
    assert agent.circuit("api")["state"] == "closed"
    call_slowly(3)

    agent.wait_for_state("api", "open")
    assert "slow" in endpoint(agent, "api")["cause"]
    assert agent.circuit("api")["slow"] == 11


def test_a_call_is_slow_before_it_ends(net, agent, upstream):
    answer = threading.Event()
    upstream.answer = reply_when(answer)
    agent.start(f"--upstream api={upstream.address} --slow-after 300ms --min-calls 5")

    callers = in_background(lambda: call(net.local, upstream.address, timeout_s=20), 5)

    agent.wait_for_state("api", "open")
    answer.set()
    assert [caller.result() for caller in callers] == [200] * 5


def test_status_shows_the_median_and_the_tail_of_latency(layout, server):
    server.answer = reply(200, after_s=0.05)
    server.routes["/tail"] = reply(200, after_s=0.5)
    agent = layout.start(server)

    callers = [in_background(lambda path=path: call(layout.caller, server.address, path))[0]
               for path in ["/"] * 18 + ["/tail"] * 2]

    assert {caller.result() for caller in callers} == {200}
    shown = endpoint(agent, "it")
    assert 40 < shown["p50_ms"] < 150
    assert 400 < shown["p99_ms"] < 800


def test_status_names_the_setting_when_requests_sit_unanswered(net, agent, upstream):
    def warned():
        return [warning for warning in agent.status()["warnings"] if "timeout" in warning]

    upstream.answer = hang
    agent.start(f"--upstream api={upstream.address}")
    connection = Connection(net.local, upstream.address)
    connection.send(request())
    assert not warned()

    wait_for(warned, "the warning", timeout_s=20)
