"""What counts as a failure, what counts as a success, and what counts as nothing."""

import threading
import time

import pytest
from clients import (CLOSED, REFUSED, RESET, SILENCE, Connection, call, calls, connect, exchange,
                     in_background, request)
from counters import counts, endpoint, refusals
from lab import IPV4, wait_for
from layouts import on_arrival
from packets import ACK, FIN, PSH, RST, Segment, Wire
from servers import TcpServer, UdpServer, abort, close, hang, reply, reply_when, reset, response

WATCHFUL = "--breaker on --failures 1 --open-for 60s"


def test_refused_connections_are_failures(layout, server, family):
    server.stop()
    agent = layout.start(server, "--breaker on --failures 3 --open-for 60s")

    assert calls(5, layout.caller, server.address) == [REFUSED] * 5

    assert counts(agent, "it")[1:] == (0, 3)
    assert refusals(agent, "it") == {"open": 2}
    agent.wait_for_state("it", "open")
    assert "connection refused" in endpoint(agent, "it")["cause"]


def test_an_unreachable_server_is_a_failure(lab, gateway, serve, family):
    server = serve(gateway.server)
    gateway.router.configure(f"route add unreachable {server.address.ip}")
    agent = lab.agent(gateway.client).start(f"--upstream api={server.address} {WATCHFUL}")

    with pytest.raises(OSError, match="unreachable|No route"):
        connect(gateway.client, server.address)

    assert call(gateway.client, server.address) == REFUSED
    agent.wait_for_state("api", "open")
    assert "unreachable" in endpoint(agent, "api")["cause"]


def test_port_unreachable_is_a_failure_of_a_udp_upstream(net, agent, serve, family):
    server = serve(net.remote, UdpServer)
    agent.start(f"--upstream dns={server.target} --failures 3 --open-for 60s")
    assert exchange(net.local, server.address) == b"ping"
    server.stop()

    assert [exchange(net.local, server.address) for _ in range(5)] == [REFUSED] * 5

    assert counts(agent, "dns")[2] == 3
    assert refusals(agent, "dns") == {"open": 2}


def test_a_udp_upstream_closes_again_once_it_answers(net, agent, serve):
    server = serve(net.remote, UdpServer)
    server.stop()
    agent.start(f"--upstream dns={server.target} --failures 1 --open-for 200ms --probes 2")
    assert exchange(net.local, server.address) == REFUSED
    serve(net.remote, UdpServer, port=server.address.port)
    agent.wait_for_state("dns", "half-open")

    assert [exchange(net.local, server.address) for _ in range(5)] == [b"ping"] * 5
    agent.wait_for_state("dns", "closed")


def test_an_opaque_upstream_closes_again_on_handshakes(net, agent, serve):
    server = serve(net.remote, TcpServer)
    server.stop()
    agent.start(f"--upstream db={server.target} --failures 1 --open-for 200ms --probes 2")
    assert call(net.local, server.address) == REFUSED
    serve(net.remote, TcpServer, port=server.address.port)
    agent.wait_for_state("db", "half-open")

    for _ in range(2):
        sock = connect(net.local, server.address)
        sock.send(b"\0\1binary")
        assert sock.recv(100) == b"\0\1binary"

    agent.wait_for_state("db", "closed")
    assert agent.circuit("db")["sees"] == "connections"


@pytest.mark.parametrize("answer, seen, cause",
                         [(reset, RESET, "reset"), (close, CLOSED, "closed")])
def test_hanging_up_in_place_of_an_answer_is_a_failure(layout, server, answer, seen, cause):
    server.answer = answer
    agent = layout.start(server, "--breaker on --failures 2 --open-for 60s")

    assert calls(3, layout.caller, server.address) == [seen, seen, REFUSED]

    agent.wait_for_state("it", "open")
    assert f"{cause} in place of an answer" in endpoint(agent, "it")["cause"]


@pytest.mark.parametrize("settings, failures", [
    ("", {500, 502, 503, 504, 599}),
    ("--fail-on 429,500-502", {429, 500, 501, 502}),
])
def test_fail_on_picks_the_statuses_that_are_failures(net, agent, upstream, settings, failures):
    agent.start(f"--upstream api={upstream.address} {settings}")
    connection, failed = Connection(net.local, upstream.address), set()

    for status in 200, 301, 400, 404, 429, 500, 501, 502, 503, 504, 505, 599:
        upstream.answer = reply(status)
        assert connection.get().status == status
        if agent.circuit("api")["failed"] > len(failed):
            failed.add(status)

    assert failed == failures


def test_a_caller_that_gives_up_is_no_outcome(layout, server):
    server.answer = hang
    agent = layout.start(server, WATCHFUL)

    assert calls(3, layout.caller, server.address, timeout_s=0.05) == [SILENCE] * 3

    wait_for(lambda: all(peer.sock.fileno() < 0 for peer in server.peers), "the server to close")
    assert counts(agent, "it") == (3, 0, 0)


@pytest.mark.parametrize("end", [abort, lambda sock: sock.close()], ids=["reset", "close"])
def test_a_server_that_ends_an_idle_connection_has_not_failed(layout, server, end):
    idle = threading.Event()

    def answer_then_end(peer, request):
        peer.send(response(200))
        idle.wait(10)
        end(peer.sock)

    server.answer = answer_then_end
    agent = layout.start(server, WATCHFUL)
    connection = Connection(layout.caller, server.address)
    assert connection.get().status == 200

    idle.set()

    with pytest.raises((EOFError, ConnectionResetError)):
        connection.read()
    connection.close()
    assert counts(agent, "it") == (1, 1, 0)


def test_a_caller_that_half_closes_still_gets_its_answer(layout, server):
    server.answer = reply(200, after_s=0.05)
    agent = layout.start(server, WATCHFUL)
    connection = Connection(layout.caller, server.address)

    connection.send(request())
    connection.sock.shutdown(1)

    assert connection.read().status == 200
    assert counts(agent, "it")[2] == 0


def test_an_admitted_call_runs_to_its_end_after_a_trip(layout, server):
    body = bytes(range(256)) * 8192
    server.answer = lambda peer, request: peer.send(response(200, request.body))
    agent = layout.start(server, "--rate 1/min --burst 1")
    connection, upload = Connection(layout.caller, server.address), request("/", "POST", body)
    connection.send(upload[:1000])
    wait_for(lambda: server.received, "the start of the request to arrive")

    agent.run("trip it")

    connection.send(upload[1000:])
    assert connection.read().body == body
    assert refusals(agent, "it") == {}


def test_connections_older_than_the_agent_go_on_and_are_judged(layout, server, family):
    answer = threading.Event()
    server.routes["/old"] = reply_when(answer)
    connection = Connection(layout.caller, server.address)
    connection.send(request("/old"))
    server.wait_for_requests(1)

    layout.start(server, "--breaker on --failures 3 --open-for 60s")

    answer.set()
    assert connection.read().status == 200
    server.answer = reply(500)
    assert [connection.get().status for _ in range(4)] == [500, 500, 500, 503]
    assert len(server.requests) == 4


def test_answers_that_return_by_another_path_trip_nothing(lab, net, agent, upstream):
    back, _ = lab.link(*net)
    net.remote.configure(f"route add {net.local.ip()} via {back.ip(IPV4)}")
    agent.start(f"-i eth0 --upstream api={upstream.address} {WATCHFUL} --connect-timeout 300ms "
                "--timeout 400ms")
    pool = [Connection(net.local, upstream.address) for _ in range(5)]

    for _ in range(2):
        assert [connection.get().status for connection in pool] == [200] * 5
        time.sleep(0.6)  # past both timeouts

    admitted, _, failed = counts(agent, "api")
    assert (admitted, failed) == (10, 0)


@pytest.mark.parametrize("flags, data", [(RST, b""), (FIN | ACK, b""), (PSH | ACK, response(500))],
                         ids=["reset", "close", "status"])
def test_a_failure_with_wrong_sequence_numbers_is_not_believed(net, agent, upstream, flags, data):
    answer = threading.Event()
    upstream.answer = reply_when(answer)
    agent.start(f"--upstream api={upstream.address} {WATCHFUL}")
    wire = Wire(net)
    caller, = in_background(lambda: call(net.local, upstream.address))
    asked = wire.receive(lambda segment: segment.data)

    for off_by in -1000, 10**6, 2**31:
        wire.send(Segment(asked.destination, asked.source, flags, asked.ack + off_by,
                          asked.seq + len(asked.data), data).packet())
    answer.set()

    assert caller.result() == 200
    assert counts(agent, "api") == (1, 1, 0)


def test_a_reset_that_does_not_match_the_syn_is_not_believed(net, agent, upstream):
    on_arrival(net.remote, "tcp flags syn numgen inc mod 1000 0 drop")
    agent.start(f"--upstream api={upstream.address} {WATCHFUL}")
    wire = Wire(net)
    caller, = in_background(lambda: call(net.local, upstream.address))
    syn = wire.receive()

    wire.send(Segment(syn.destination, syn.source, RST | ACK, 0, syn.seq + 10**6).packet())

    assert caller.result() == 200
    assert counts(agent, "api") == (1, 1, 0)
