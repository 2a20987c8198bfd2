"""HTTP through the relay as it would be without: framing, streaming, tunnels and closing."""

import os
import socket
import threading

import pytest
from clients import RESET, Connection, connect, outcome
from lab import wait_for
from lab.nginx import Nginx
from relayed import ask, message, relay_pid, resident_mb, start, tally
from servers import TcpServer, hang, reply

SETTINGS = "--cache 1min --coalesce on --retries 1"
POST = b"POST / HTTP/1.1\r\nHost: test\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"
AMBIGUOUS = [
    POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    POST + b"Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
    POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    POST + b"Content-Length: 1, 2\r\n\r\nab",
    POST + b"Content-Length: +1\r\n\r\na",
    POST + b"Content-Length: 1\r\n 1\r\n\r\na",
    POST + b"Content-Length:\r\n\r\n",
    POST + b"Content-Length : 1\r\n\r\na",
    POST + b"Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
    POST + b"Transfer-Encoding: xchunked\r\n\r\n0\r\n\r\n",
    POST + b"Transfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
    POST + b"Transfer-Encoding: identity\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    POST + b"Transfer-Encoding:\r\n\r\n",
    POST + b"X: a\rTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    POST + b"X: a\x00b\r\n\r\n",
    POST + b"Host: other\r\n\r\n",
    b"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    CHUNKED + b"0x1\r\na\r\n0\r\n\r\n",
    CHUNKED + b"1\r\nabc0\r\n\r\n",
    CHUNKED + b"ffffffffffffffffff\r\na",
]


def test_ambiguous_framing_is_a_400_and_reaches_no_server(agent, net, upstream):
    start(agent, upstream, SETTINGS)
    for bad in AMBIGUOUS:
        with Connection(net.local, upstream.address) as connection:
            connection.send(bad + message("/smuggled"))
            assert (connection.read().status, connection.stream.read()) == (400, b""), bad
    assert ask(net.local, upstream, "/", "X: " + "a" * 70_000).status == 431
    assert upstream.received == b""


def test_an_ambiguous_answer_is_a_502(agent, net, upstream):
    start(agent, upstream, "--coalesce on")
    for bad in b"Content-Length: 5\r\nTransfer-Encoding: chunked", \
            b"Content-Length: 1\r\nContent-Length: 2":
        upstream.answer = lambda peer, request: peer.send(
            b"HTTP/1.1 200 OK\r\n" + bad + b"\r\n\r\n0\r\n\r\n")
        assert ask(net.local, upstream).status == 502


@pytest.mark.parametrize("piece", [1, 1 << 20], ids=["bytewise", "pipelined"])
def test_messages_arrive_as_they_were_sent(agent, net, serve, piece):
    talks = [
        (message("/\xe9?q", "X-Empty: ", "x-UP: 1"),
         b"HTTP/1.1 200 \r\nContent-Length: 1\r\n\r\na"),
        (message(method="HEAD"), b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n"),
        (message("/b"), b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n"),
        (message("/c"), b"HTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\nHTTP/1.1 204 None\r\n\r\n"),
        (CHUNKED + b"1\r\na\r\n0\r\nSum: 1\r\n\r\n",
         b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n0\r\nSum: 2\r\n\r\n"),
        (b"GET /d HTTP/1.0\r\n\r\n", b"HTTP/1.0 200 OK\r\n\r\nuntil the end")]
    server = serve(net.remote, TcpServer)
    server.talk = lambda peer: [peer.read(len(asked)) and peer.send(said) for asked, said in talks]
    start(agent, server, SETTINGS)
    asked, said = (b"".join(side) for side in zip(*talks))
    with Connection(net.local, server.address) as connection:
        for at in range(0, len(asked), piece):
            connection.send(asked[at:at + piece])
        assert connection.stream.read() == said
    assert (server.received, tally(agent)) == (asked, {"requests": len(talks)})


def test_requests_of_any_two_lengths_follow_each_other(agent, net, upstream):
    start(agent, upstream, "--retries 1")
    lengths = [length for other in range(10, 31) for length in (20, other)]
    with Connection(net.local, upstream.address) as connection:
        assert {connection.get("/" * length).status for length in lengths} == {200}
    assert tally(agent) == {"requests": len(lengths)}


def test_curl_uploads_to_and_downloads_from_nginx(agent, net, lab):
    nginx = Nginx(lab, net.remote, net.remote.address(80),
                  "dav_methods PUT; client_max_body_size 0;")
    sent, fetched = lab.folder / "sent", lab.folder / "fetched"
    sent.write_bytes(os.urandom(20 << 20))
    agent.start(f"--upstream it={nginx.address} {SETTINGS}")
    relay_pid(agent)
    curl = f"curl --silent --fail --noproxy * --expect100-timeout 30 --max-time 20 {nginx.url}"
    for name, how in ("plain", ""), ("chunked", "--header Transfer-Encoding:chunked"):
        net.local.run(f"{curl}{name} --upload-file {sent} {how}")
        net.local.run(f"{curl}{name} --output {fetched}")
        assert fetched.read_bytes() == sent.read_bytes()
    assert tally(agent) == {"requests": 4}


def push(sock):
    """Sends until the other end takes no more, and returns how much."""
    sock.settimeout(0.5)
    total = 0
    while total < 200 << 20 and isinstance(sent := outcome(lambda: sock.send(bytes(1 << 20))), int):
        total += sent
    return total


@pytest.mark.alone
def test_slow_readers_push_back_both_ways(agent, net, serve):
    server, pushed, done = serve(net.remote, TcpServer), [], threading.Event()
    start(agent, server, SETTINGS)
    server.talk = lambda peer: (peer.receive(), peer.send(b"HTTP/1.1 200 OK\r\n\r\n"),
                                pushed.append(push(peer.sock)))
    with connect(net.local, server.address) as sock:
        sock.sendall(message())
        wait_for(lambda: pushed, "the server to be held back")
    server.talk = lambda peer: done.wait(30)
    with connect(net.local, server.address) as sock:
        sock.sendall(message("/", "Content-Length: 999999999", method="PUT"))
        pushed.append(push(sock))
    done.set()
    assert all(1 << 16 < size < 100 << 20 for size in pushed)
    assert resident_mb(relay_pid(agent)) < 20


@pytest.mark.parametrize("asked, said", [
    (message("/", "Connection: Upgrade", "Upgrade: websocket"),
     b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"),
    (message("test:443", method="CONNECT"), b"HTTP/1.1 200 OK\r\n\r\n")
], ids=["upgrade", "connect"])
def test_upgrades_are_tunnelled(agent, net, upstream, asked, said):
    def echo(peer, request):
        peer.send(said + b"first")
        TcpServer.talk(upstream, peer)
        raise EOFError

    upstream.answer = echo
    start(agent, upstream, SETTINGS)
    data = os.urandom(2 << 20)
    with Connection(net.local, upstream.address) as connection:
        connection.send(asked)
        assert connection.stream.read(len(said) + 5) == said + b"first"
        threading.Thread(target=lambda: (connection.send(data),
                                         connection.sock.shutdown(socket.SHUT_WR))).start()
        assert connection.stream.read() == data


def test_an_answer_that_is_cut_short_shows_it_and_is_not_kept(agent, net, upstream):
    begun = threading.Event()
    upstream.answer = lambda peer, request: (
        peer.send(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"), begun.wait(30),
        peer.sock.close())
    start(agent, upstream, SETTINGS)
    with Connection(net.local, upstream.address) as connection:
        connection.send(message())
        connection.stream.peek()
        begun.set()
        assert outcome(connection.read) == RESET
    upstream.answer = reply(200)
    assert ask(net.local, upstream).body == b"ok"


def test_closing_passes_through(agent, net, upstream):
    start(agent, upstream, "--max-inflight 1 --queue 30s --retries 1")
    upstream.routes["/hang"] = hang
    descriptors = f"/proc/{relay_pid(agent)}/fd"
    at_rest = len(os.listdir(descriptors))
    with Connection(net.local, upstream.address) as connection:
        connection.send(message("/hang"))
        upstream.wait_for_requests(1)
    wait_for(lambda: upstream.peers[0].ended, "the server to hear that its caller has gone")
    wait_for(lambda: len(os.listdir(descriptors)) == at_rest, "the session to end")
    with Connection(net.local, upstream.address) as connection:
        connection.send(message())
        connection.sock.shutdown(socket.SHUT_WR)
        assert (connection.read().status, connection.stream.read()) == (200, b"")
    assert len(upstream.requests) == 2


def test_a_refused_upload_is_told_so(agent, net, upstream):
    start(agent, upstream, SETTINGS)
    agent.run("trip it")
    assert ask(net.local, upstream, method="POST", body=bytes(20 << 20)).reason == "open"
