"""When a breaker opens, what it lets through, and how it closes again."""

import statistics
import threading
import time
from collections import Counter

import pytest
from clients import REFUSED, Connection, call, calls, in_background, outcome, request
from counters import counts, endpoint, refusals
from lab import wait_for
from servers import reply, reply_when


def open_breaker(net, agent, upstream, settings=""):
    """Starts the agent and makes one call fail, after which the server is healthy."""
    agent.start(f"--upstream api={upstream.address} --failures 1 {settings}")
    fail_once(net, upstream)


def fail_once(net, upstream):
    upstream.routes["/fail"] = reply(500)
    assert call(net.local, upstream.address, "/fail") == 500


def test_exactly_five_new_connections_reach_a_failing_server(net, agent, upstream, family):
    upstream.answer = reply(500)
    agent.start(f"--upstream api={upstream.address} --failures 5 --open-for 60s")

    assert calls(25, net.local, upstream.address) == [500] * 5 + [REFUSED] * 20

    assert len(upstream.peers) == 5
    assert upstream.received == request() * 5
    assert counts(agent, "api") == (5, 0, 5)
    assert refusals(agent, "api") == {"open": 20}


def test_exactly_five_kept_alive_requests_reach_a_failing_server(net, agent, upstream, family):
    agent.start(f"--upstream api={upstream.address} --failures 5 --open-for 60s")
    pool = [Connection(net.local, upstream.address) for _ in range(3)]
    assert [connection.get().status for connection in pool] == [200] * 3
    upstream.answer = reply(500)

    assert [pool[0].get().status for _ in range(5)] == [500] * 5
    answers = [connection.get("/refused") for connection in pool]

    assert [(answer.status, answer.reason) for answer in answers] == [(503, "open")] * 3
    wait_for(lambda: all(peer.ended == "reset" for peer in upstream.peers), "the server's resets")
    assert upstream.received == request() * 8
    assert counts(agent, "api") == (8, 3, 5)


@pytest.mark.alone
def test_refused_calls_fail_in_under_a_millisecond(net, agent, upstream, family):
    def seconds(action, expected):
        start = time.perf_counter()
        assert outcome(action) == expected
        return time.perf_counter() - start

    agent.start(f"--upstream api={upstream.address} --failures 1 --open-for 60s")
    pool = [Connection(net.local, upstream.address) for _ in range(50)]
    sockets = [net.local.socket(family) for _ in range(50)]
    fail_once(net, upstream)

    assert statistics.median(seconds(lambda: each.get().status, 503) for each in pool) < 0.001
    assert statistics.median(
        seconds(lambda: each.connect(upstream.address), REFUSED) for each in sockets) < 0.001


def test_the_operator_sees_why_it_opened_and_when_it_will_try_again(net, agent, upstream):
    upstream.answer = reply(503)
    agent.start(f"--upstream api={upstream.address} --open-for 20s")

    calls(5, net.local, upstream.address)

    agent.wait_for_state("api", "open")
    shown = endpoint(agent, "api")
    assert shown["cause"] == "5 failures in a row, last: HTTP 503"
    assert 15_000 < shown["retry_in_ms"] <= 22_000
    assert agent.circuit("api")["sees"] == "requests"
    assert shown["cause"] in agent.log()


def test_a_success_ends_a_run_of_failures(net, agent, upstream):
    upstream.routes["/fail"] = reply(500)
    agent.start(f"--upstream api={upstream.address} --failures 3")

    paths = ["/fail", "/fail", "/"] * 3 + ["/fail"] * 4
    outcomes = [call(net.local, upstream.address, path) for path in paths]

    assert outcomes == [500, 500, 200] * 3 + [500, 500, 500, REFUSED]


def test_failure_rate_opens_only_once_there_are_enough_calls(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --failure-rate 50% --min-calls 20")
    for _ in range(9):
        assert call(net.local, upstream.address) == 200
        fail_once(net, upstream)
    time.sleep(0.3)  # the daemon has looked by now
    assert call(net.local, upstream.address) == 200

    fail_once(net, upstream)

    agent.wait_for_state("api", "open")
    assert call(net.local, upstream.address) == REFUSED


def test_failures_leave_the_window(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --failures off --window 1s --min-calls 10")

    for _ in range(2):
        for _ in range(8):
            fail_once(net, upstream)
        time.sleep(1.3)
        assert agent.circuit("api")["state"] == "closed"


@pytest.mark.parametrize("callers", ["new", "kept-alive", "connected-early"])
def test_half_open_admits_exactly_the_probes_of_64_callers(net, agent, upstream, family, callers):
    agent.start(f"--upstream api={upstream.address} --failures 1 --open-for 200ms --probes 3")
    pool = [] if callers == "new" else [Connection(net.local, upstream.address) for _ in range(64)]
    if callers == "kept-alive":
        assert {connection.get().status for connection in pool} == {200}
    fail_once(net, upstream)
    agent.wait_for_state("api", "half-open")
    together, answer = threading.Barrier(64), threading.Event()
    upstream.routes["/probe"] = reply_when(answer)

    def probe():
        together.wait()
        if callers == "new":
            return call(net.local, upstream.address, "/probe")
        return pool.pop().get("/probe").status

    probes = in_background(probe, 64)
    wait_for(lambda: sum(probe.done() for probe in probes) >= 61, "all but the probes to fail")
    answer.set()

    refusal = REFUSED if callers == "new" else 503
    assert Counter(probe.result() for probe in probes) == {200: 3, refusal: 61}
    assert upstream.received.count(b"/probe") == 3
    agent.wait_for_state("api", "closed")


def test_it_closes_when_every_probe_has_succeeded(net, agent, upstream):
    open_breaker(net, agent, upstream, "--open-for 200ms --probes 3")
    agent.wait_for_state("api", "half-open")

    assert calls(2, net.local, upstream.address) == [200] * 2
    assert agent.circuit("api")["state"] == "half-open"
    assert calls(20, net.local, upstream.address) == [200] * 20
    agent.wait_for_state("api", "closed")


def test_each_failed_probe_doubles_the_wait_up_to_its_limit(net, agent, upstream):
    upstream.answer = reply(500)
    agent.start(f"--upstream api={upstream.address} --failures 1 --open-for 300ms "
                "--max-open-for 1s")

    def next_admitted_s():
        wait_for(lambda: call(net.local, upstream.address) == 500, "a probe")
        return time.monotonic()

    times = [next_admitted_s() for _ in range(5)]

    for before, after, wait_s in zip(times, times[1:], [0.3, 0.6, 1, 1]):
        assert wait_s - 0.1 < after - before < wait_s * 1.1 + 0.25


def test_handshakes_do_not_close_a_breaker_that_requests_opened(net, agent, upstream):
    open_breaker(net, agent, upstream, "--open-for 200ms --probes 1")
    agent.wait_for_state("api", "half-open")

    with Connection(net.local, upstream.address) as probe:
        assert call(net.local, upstream.address) == REFUSED
        assert agent.circuit("api")["state"] == "half-open"
        assert probe.get().status == 200
    agent.wait_for_state("api", "closed")


@pytest.mark.parametrize("caller", ["leaves", "stays"])
def test_a_probe_without_an_outcome_frees_its_place(net, agent, upstream, caller):
    open_breaker(net, agent, upstream, "--open-for 200ms --probes 1")
    agent.wait_for_state("api", "half-open")

    probe = Connection(net.local, upstream.address)
    if caller == "leaves":
        probe.close()

    wait_for(lambda: call(net.local, upstream.address) == 200, "another probe", timeout_s=20)
    agent.wait_for_state("api", "closed")


@pytest.mark.parametrize("status", [200, 500])
def test_a_call_from_before_the_trip_does_not_decide_half_open(net, agent, upstream, status):
    answer = threading.Event()
    upstream.routes["/old"] = reply_when(answer, status)
    agent.start(f"--upstream api={upstream.address} --failures 1 --open-for 200ms --probes 1")
    old, = in_background(lambda: call(net.local, upstream.address, "/old"))
    upstream.wait_for_requests(1)
    fail_once(net, upstream)
    agent.wait_for_state("api", "half-open")

    answer.set()

    assert old.result() == status
    time.sleep(0.15)  # the daemon has looked by now
    assert agent.circuit("api")["state"] == "half-open"
    assert agent.log().count("-> open") == 1


def test_each_endpoint_has_its_own_breaker(net, agent, serve):
    sick, healthy = serve(net.remote), serve(net.remote)
    sick.answer = reply(500)
    agent.start(f"--upstream api={sick.address},{healthy.address} --failures 2 --open-for 60s")

    assert calls(3, net.local, sick.address) == [500, 500, REFUSED]
    assert calls(3, net.local, healthy.address) == [200] * 3
    agent.wait_for_state("api", "degraded")


def test_max_open_keeps_part_of_a_failing_pool_in_use(net, agent, serve):
    pool = [serve(net.remote) for _ in range(4)]
    agent.start(f"--upstream api={','.join(server.target for server in pool)} --failures 2 "
                "--open-for 60s --max-open 50%")

    def open_endpoints():
        return [shown["state"] for shown in agent.circuit("api")["endpoints"]].count("open")

    for opened, server in enumerate(pool[:2], 1):
        server.answer = reply(500)
        assert calls(3, net.local, server.address) == [500, 500, REFUSED]
        wait_for(lambda: open_endpoints() == opened, "the endpoint to open")
    for server in pool[2:]:
        server.answer = reply(500)
        assert calls(30, net.local, server.address) == [500] * 30
    assert open_endpoints() == 2


def test_ramp_admits_a_growing_share_after_closing(net, agent, upstream):
    open_breaker(net, agent, upstream, "--open-for 200ms --probes 1 --ramp 3s")
    wait_for(lambda: call(net.local, upstream.address) == 200, "the probe")
    closed_s, thirds = time.monotonic(), [[], [], []]

    while (elapsed_s := time.monotonic() - closed_s) < 3:
        thirds[int(elapsed_s)].append(call(net.local, upstream.address) == 200)
        time.sleep(0.002)

    assert [statistics.mean(third) for third in thirds] == \
        pytest.approx([1 / 6, 3 / 6, 5 / 6], abs=0.15)
    time.sleep(0.1)
    assert calls(100, net.local, upstream.address) == [200] * 100
    assert refusals(agent, "api")["ramp"] == sum(third.count(False) for third in thirds)


def test_a_service_has_no_breaker_unless_asked(net, agent, service):
    service.answer = reply(500)
    agent.start(f"--service web=:{service.address.port}")
    assert calls(30, net.remote, service.address) == [500] * 30

    agent.run("set web --breaker on")

    wait_for(lambda: call(net.remote, service.address) == REFUSED, "the breaker to open")


def test_trip_refuses_a_healthy_upstream_until_reset(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --open-for 100ms")

    agent.run("trip api")
    assert call(net.local, upstream.address) == REFUSED
    time.sleep(0.3)  # well past open-for
    assert call(net.local, upstream.address) == REFUSED
    assert agent.circuit("api")["state"] == "forced-open"

    agent.run("reset api")
    assert call(net.local, upstream.address) == 200


def test_a_trip_with_a_time_ends_by_itself(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address}")

    agent.run("trip api --for 1s")

    assert call(net.local, upstream.address) == REFUSED
    agent.wait_for_state("api", "closed")
    assert call(net.local, upstream.address) == 200


def test_bypass_suspends_the_breaker_and_the_limits(net, agent, upstream):
    open_breaker(net, agent, upstream, "--open-for 60s --rate 1/min --max-connections 1")
    upstream.answer = reply(500)

    agent.run("bypass api")

    pool = [Connection(net.local, upstream.address) for _ in range(10)]
    assert [connection.get().status for connection in pool] == [500] * 10
    assert agent.circuit("api")["state"] == "forced-closed"


def test_refusals_by_a_limit_do_not_open_the_breaker(net, agent, upstream):
    agent.start(f"--upstream api={upstream.address} --failures 1 --rate 1/min --burst 1 "
                "--fail-on 429,500-599")

    assert calls(40, net.local, upstream.address) == [200] + [429] * 39

    assert agent.circuit("api")["state"] == "closed"
    assert counts(agent, "api")[1:] == (1, 0)


def test_changing_settings_does_not_reset_a_breaker(net, agent, upstream):
    open_breaker(net, agent, upstream, "--open-for 60s")

    for probes in range(1, 31):
        agent.run(f"set api --probes {probes}")
        assert call(net.local, upstream.address) == REFUSED
