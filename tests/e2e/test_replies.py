"""What a refused caller gets, and that the server gets nothing."""

import socket
import threading

import pytest
from clients import CLOSED, REFUSED, RESET, SILENCE, Connection, call, exchange, outcome, request
from counters import refusals
from lab import wait_for
from layouts import count_arrivals
from packets import ACK, RST, SYN, Segment, Wire
from servers import UdpServer, reply, reply_when


def test_a_503_says_why_and_when_to_come_back(net, agent, upstream):
    upstream.answer = reply(500)
    agent.start(f"--upstream api={upstream.address} --failures 1 --open-for 30s")
    connection = Connection(net.local, upstream.address)
    connection.get()
    agent.wait_for_state("api", "open")

    answer = connection.get()

    assert (answer.status, answer.reason) == (503, "open")
    assert 25 <= int(answer.headers["retry-after"]) <= 34
    assert answer.headers["connection"] == "close"
    assert outcome(connection.read) in (CLOSED, RESET)


def test_a_429_says_when_the_next_token_comes(layout, server):
    layout.start(server, "--rate 2/min --burst 1")
    connection = Connection(layout.caller, server.address)
    connection.get()

    answer = connection.get()

    assert (answer.status, answer.reason) == (429, "rate")
    assert 25 <= int(answer.headers["retry-after"]) <= 31
    assert answer.headers["connection"] == "close"


@pytest.mark.parametrize("offloads", [True, False], ids=["offloads", "no-offloads"])
@pytest.mark.parametrize("size", [1, 5000, 300_000, 20_000_000])
def test_no_byte_of_a_refused_post_reaches_the_server(layout, server, offloads, size):
    for host in layout.caller, layout.server_host:
        host.interfaces[0].set_offloads(offloads)
    agent = layout.start(server)
    connection = Connection(layout.caller, server.address)
    assert connection.get().status == 200
    agent.run("trip it")

    assert outcome(lambda: connection.send(request("/", "POST", bytes(size)))) != SILENCE

    assert connection.read().status == 503
    wait_for(lambda: server.peers[0].ended == "reset", "the server's end to be reset")
    assert server.received == request()
    assert refusals(agent, "it") == {"open": 1}


def test_the_rest_of_a_refused_request_is_held_back_after_a_reset(layout, server):
    agent = layout.start(server)
    connection = Connection(layout.caller, server.address)
    assert connection.get().status == 200
    agent.run("trip it")
    segments = count_arrivals(layout.server_host, "tcp flags & psh == psh")
    upload = request("/", "POST", request("/smuggled"))
    connection.send(upload.removesuffix(request("/smuggled")))
    assert connection.read().status == 503

    agent.run("reset it")
    outcome(lambda: connection.send(request("/smuggled")))

    assert call(layout.caller, server.address) == 200
    assert server.received == request() * 2
    assert segments() == 1  # the rest did not even reach the server's host


@pytest.mark.parametrize("offloads", [True, False], ids=["offloads", "no-offloads"])
@pytest.mark.parametrize("kind", ["service", "upstream"])
def test_replies_have_valid_checksums_at_a_remote_caller(lab, gateway, serve, family, offloads,
                                                         kind):
    client, router, server_host = gateway
    for interface in client.interfaces + router.interfaces + server_host.interfaces:
        interface.set_offloads(offloads)
    # The last hop finishes any checksum that was left to the hardware, and the caller checks it.
    router.run("ethtool -K eth0 tx off")
    client.run("ethtool -K eth0 rx off")
    http, udp = serve(server_host), serve(server_host, UdpServer)
    agent = lab.agent(server_host if kind == "service" else router)
    agent.start(f"--{kind} it={http.target},{udp.target}")
    pool = [Connection(client, http.address) for _ in range(4)]
    assert [connection.get().status for connection in pool] == [200] * 4
    agent.run("trip it")

    for length, connection in zip([1, 2, 1001, 4000], pool):
        assert connection.get("/" * length).status == 503
        if kind == "upstream":
            assert exchange(client, udp.address, b"x" * min(length, 1200)) == REFUSED
    assert call(client, http.address) == REFUSED

    wait_for(lambda: all(peer.ended == "reset" for peer in http.peers), "the server's resets")
    for counter in "TcpInCsumErrors", "IcmpInCsumErrors", "Icmp6InCsumErrors", "IpExtInCsumErrors":
        assert client.counter(counter) == server_host.counter(counter) == 0


@pytest.mark.parametrize("vlans", [(), (7,), (7, 8)], ids=["untagged", "one-tag", "two-tags"])
def test_a_reset_acknowledges_the_syn_and_keeps_its_tags(net, agent, service, family, vlans):
    agent.start(f"--service web={service.address}").run("trip web")
    wire = Wire(net)

    for port, (data, padding) in enumerate([(b"", 0), (b"", 13), (b"early", 0), (b"early", 6)], 1):
        caller = net.remote.address(port, family)
        wire.send(Segment(caller, service.address, SYN, 1000, data=data).packet(), vlans, padding)

        reset = wire.receive()
        assert reset == Segment(service.address, caller, RST | ACK, 0, reset.ack, vlans=vlans)
        assert 1001 <= reset.ack <= 1001 + len(data)  # what a caller accepts: RFC 9293, 3.10.7.3
    assert refusals(agent, "web") == {"open": 4}


def test_a_fast_open_connection_is_refused_with_its_data(net, agent, upstream, family):
    net.local.sysctl("net.ipv4.tcp_fastopen", 5)  # data in the SYN, without asking for a cookie
    agent.start(f"--upstream api={upstream.address}").run("trip api")
    sock = net.local.socket(family)

    with pytest.raises(ConnectionRefusedError):
        sock.sendto(request(), socket.MSG_FASTOPEN, upstream.address)

    assert net.local.counter("TcpExtTCPSynRetrans") == 0
    assert upstream.peers == []


def test_a_reset_is_never_answered(net, agent, service):
    agent.start(f"--service web={service.address}").run("trip web")
    wire = Wire(net)

    for port, flags in enumerate([RST, RST | ACK, RST | SYN, SYN], 1):
        wire.send(Segment(net.remote.address(port), service.address, flags).packet())

    assert wire.receive().destination.port == 4


def test_a_refusal_is_not_taken_for_the_answer_to_an_earlier_request(layout, server):
    answer = threading.Event()
    server.routes["/first"] = reply_when(answer, 201)
    agent = layout.start(server)
    connection = Connection(layout.caller, server.address)
    connection.send(request("/first"))
    server.wait_for_requests(1)
    agent.run("trip it")

    connection.send(request("/second"))
    answer.set()

    assert connection.read().status == 201
    second = connection.read().status
    assert (second, b"/second" in server.received) in [(200, True), (503, False)]


def test_a_refusal_does_not_cut_into_an_answer_that_is_under_way(layout, server):
    finish = threading.Event()

    def answer_in_two_parts(peer, request):
        peer.send(b"HTTP/1.1 200 OK\r\nContent-Length: 200\r\n\r\n" + b"a" * 100)
        finish.wait(10)
        peer.send(b"b" * 100)

    server.routes["/first"] = answer_in_two_parts
    agent = layout.start(server)
    connection = Connection(layout.caller, server.address)
    connection.send(request("/first"))
    connection.stream.peek(1)
    agent.run("trip it")

    connection.send(request("/second"))
    finish.set()

    assert connection.read().body == b"a" * 100 + b"b" * 100


def test_refuse_drop_sends_nothing_either_way(layout, server, serve, family):
    udp = serve(layout.server_host, UdpServer)
    agent = layout.agent.start(f"--{layout.kind} it={server.target},{udp.target} --refuse drop")
    connection = Connection(layout.caller, server.address, timeout_s=0.3)
    assert connection.get().status == 200

    agent.run("trip it")

    assert outcome(connection.get) == SILENCE
    assert call(layout.caller, server.address, timeout_s=0.1) == SILENCE
    assert exchange(layout.caller, udp.address, timeout_s=0.1) == SILENCE
    assert (server.received, len(server.peers), udp.datagrams) == (request(), 1, [])
