"""Packets and HTTP in their less usual shapes give the same verdicts."""

import socket
import time

import pytest
from clients import REFUSED, Connection, call, calls, connect, exchange, outcome, request
from counters import counts, refusals
from lab import IPV4, IPV6, wait_for
from packets import Wire, udp_fragments
from servers import TcpServer, UdpServer, reply, response

UDP_SEGMENT = 103
BREAKER = "--breaker on --failures 2 --open-for 60s"


@pytest.mark.parametrize("interim", [100, 103])
@pytest.mark.parametrize("pause_s", [0, 0.02], ids=["one-segment", "two-segments"])
def test_an_interim_status_and_then_503_is_one_failure(layout, server, interim, pause_s):
    def answer(peer, request):
        early = b"HTTP/1.1 %d Interim\r\nLink: </style.css>; rel=preload\r\n\r\n" % interim
        for part in [early, response(503)] if pause_s else [early + response(503)]:
            peer.send(part)
            time.sleep(pause_s)

    server.answer = answer
    agent = layout.start(server)
    connection = Connection(layout.caller, server.address)

    assert (connection.get().status, connection.read().status) == (interim, 503)

    assert counts(agent, "it") == (1, 0, 1)


def test_a_body_sent_after_100_continue_is_part_of_the_same_call(layout, server):
    agent = layout.start(server, "--rate 1/min --burst 1")
    connection, body = Connection(layout.caller, server.address), request("/inside")

    connection.send(b"POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
                    % len(body))
    assert connection.read().status == 100
    connection.send(body)

    assert connection.read().status == 200
    assert counts(agent, "it") == (1, 1, 0)


@pytest.mark.parametrize("opening, status", [
    (b"GET /chat HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", 101),
    (b"CONNECT example.com:443 HTTP/1.1\r\n\r\n", 200),
], ids=["websocket", "connect"])
def test_nothing_is_read_or_refused_inside_a_tunnel(layout, server, opening, status):
    def switch_protocols(peer, request):
        peer.send(b"HTTP/1.1 %d Go ahead\r\n\r\n" % status)
        TcpServer.talk(server, peer)

    server.answer = switch_protocols
    agent = layout.start(server, f"{BREAKER} --rate 1/min --burst 1")
    connection = Connection(layout.caller, server.address)
    connection.send(opening)
    assert connection.read().status == status

    for message in [request(), response(500), b"\x81\x02hi"] * 3:
        connection.send(message)
        assert connection.stream.read(len(message)) == message

    assert counts(agent, "it") == (1, 1, 0)
    assert refusals(agent, "it") == {}


def test_a_status_line_in_a_body_is_not_an_outcome(layout, server):
    def answer(peer, request):
        peer.send(response(200, response(500) * 3).removesuffix(response(500) * 3))
        for _ in range(3):
            time.sleep(0.01)  # each starts a segment of its own
            peer.send(response(500))

    server.answer = answer
    agent = layout.start(server, BREAKER)

    assert calls(3, layout.caller, server.address) == [200] * 3

    assert counts(agent, "it") == (3, 3, 0)


def test_a_request_line_in_a_body_is_not_a_call(layout, server):
    agent = layout.start(server, "--rate 1/min --burst 2")
    connection = Connection(layout.caller, server.address)

    connection.send(request("/", "POST", request() * 3).removesuffix(request() * 3))
    for _ in range(3):
        time.sleep(0.01)  # each starts a segment of its own
        connection.send(request())

    assert [connection.read().status, connection.get().status] == [200, 200]
    assert counts(agent, "it") == (2, 2, 0)


def test_requests_and_answers_sent_with_sendfile_are_read(lab, layout, server, family):
    def send_from_file(sock, data):
        path = lab.folder / str(len(data))
        path.write_bytes(data)
        with path.open("rb") as file:
            sock.sendfile(file)

    server.answer = lambda peer, request: send_from_file(peer.sock, response(500, bytes(50_000)))
    agent = layout.start(server, BREAKER)
    connection, statuses = Connection(layout.caller, server.address), []

    for _ in range(3):
        send_from_file(connection.sock, request("/", "POST", bytes(9000)))
        statuses.append(connection.read().status)

    assert statuses == [500, 500, 503]
    assert counts(agent, "it") == (2, 0, 2)


def test_big_tcp_is_followed(layout, serve):
    for host in layout.caller, layout.server_host:
        host.configure("link set eth0 gso_max_size 185000 gro_max_size 185000")
    server, body = serve(layout.server_host, ip=layout.server_host.ip(IPV6)), bytes(5_000_000)
    server.answer = reply(500, body)
    agent = layout.start(server, "--breaker on --failures 3 --open-for 60s")
    connection = Connection(layout.caller, server.address)

    for _ in range(3):
        connection.send(request("/", "POST", body))
        assert connection.read().status == 500
    outcome(lambda: connection.send(request("/", "POST", body)))

    assert connection.read().status == 503
    assert counts(agent, "it") == (3, 0, 3)


def test_ip_options_and_extension_headers_are_no_way_round_a_limit(layout, server, family):
    def call_with_options():
        sock = layout.caller.socket(family)
        sock.settimeout(5)
        if family == IPV4:
            sock.setsockopt(socket.IPPROTO_IP, socket.IP_OPTIONS, b"\1" * 8)
        else:
            for header in socket.IPV6_HOPOPTS, socket.IPV6_DSTOPTS:
                sock.setsockopt(socket.IPPROTO_IPV6, header, b"\0\0\1\4\0\0\0\0")
        sock.connect(server.address)
        sock.send(request())
        return int(sock.recv(1000).split()[1])

    layout.start(server, "--rate 1/min --burst 2 --connect-rate 1/min --connect-burst 3")

    assert [outcome(call_with_options) for _ in range(4)] == [200, 200, 429, REFUSED]


def test_a_fragmented_datagram_is_one_call(layout, serve, family):
    server, datagram = serve(layout.server_host, UdpServer), bytes(range(250)) * 20
    agent = layout.start(server, "--rate 1/min --burst 2")

    replies = [exchange(layout.caller, server.address, datagram, timeout_s=0.5) for _ in range(3)]

    assert replies[:2] == server.datagrams == [datagram] * 2
    assert refusals(agent, "it") == {"rate": 1}


@pytest.mark.parametrize("xdp", ["off", "native"])
def test_later_fragments_are_not_read_as_ports_and_may_come_first(net, agent, serve, family, xdp):
    server, tripped = serve(net.local, UdpServer), serve(net.local, UdpServer)
    agent.start(f"--xdp {xdp} --service it={server.target} --rate 1/min --burst 1 "
                f"--service tripped={tripped.target}").run("trip tripped")
    wire, datagram = Wire(net), tripped.address.port.to_bytes(2, "big") * 1500

    for fragment in udp_fragments(net.remote.address(9, family), server.address, datagram, 1)[::-1]:
        wire.send(fragment)

    wait_for(lambda: server.datagrams == [datagram], "the datagram")
    assert refusals(agent, "tripped") == {}


def test_datagrams_sent_as_one_gso_packet_are_each_charged(layout, serve, family):
    server = serve(layout.server_host, UdpServer)
    agent = layout.start(server, "--packet-rate 1/min --packet-burst 30")
    sock = connect(layout.caller, server.address, socket.SOCK_DGRAM)
    sock.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 100)

    for _ in range(5):
        sock.send(bytes(1000))

    wait_for(lambda: refusals(agent, "it") and len(server.datagrams) >= 30, "the datagrams")
    assert len(server.datagrams) == 30


def test_a_split_method_is_no_way_round_a_limit(net, agent, service):
    def get_in_two_parts(connection):
        connection.send(request()[:1])
        time.sleep(0.01)  # each is a segment of its own
        outcome(lambda: connection.send(request()[1:]))
        return connection.read().status

    agent.start(f"--service web={service.address} --rate 1/min --burst 3")
    kept_alive = Connection(net.remote, service.address)

    assert [get_in_two_parts(kept_alive) for _ in range(4)] == [200, 200, 200, 429]
    assert outcome(lambda: get_in_two_parts(Connection(net.remote, service.address))) != 200
    assert len(service.requests) == 3


def test_a_pipeline_is_no_way_round_a_limit(net, agent, service):
    agent.start(f"--service web={service.address} --rate 1/min --burst 10")
    connection = Connection(net.remote, service.address)

    connection.send(request() * 10)
    assert [connection.read().status for _ in range(10)] == [200] * 10

    assert call(net.remote, service.address) == 429


def test_an_opaque_connection_is_one_call_whatever_it_carries(layout, serve):
    server = serve(layout.server_host, TcpServer)
    agent = layout.start(server, f"{BREAKER} --protocol opaque --rate 1/min --burst 1")
    sock = connect(layout.caller, server.address)

    for message in [request(), response(500)] * 3:
        sock.send(message)
        assert sock.recv(1000) == message

    assert call(layout.caller, server.address) == REFUSED
    assert counts(agent, "it") == (1, 1, 0)
