"""TLS through Debian's nginx, and opaque streams: handshakes, turns and `cut`."""

import signal
import ssl
import time

import pytest
from clients import CLOSED, REFUSED, RESET, Connection, connect, outcome
from counters import assert_opened, counts
from lab import wait_for
from servers import TcpServer, hang, reply
from stock import TlsGateway

TURNS = "--failures 3 --timeout 1s --open-for 1s --probes 1"


class TlsConnection(Connection):
    def __init__(self, host, address, version=ssl.TLSVersion.TLSv1_3):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.maximum_version = version
        self.sock = context.wrap_socket(connect(host, address))
        self.stream = self.sock.makefile("rb")


def tls_outcome(action):
    """Python may report a reset inside TLS as a TLS error, or as the end of the stream."""
    try:
        return outcome(action)
    except ssl.SSLError:
        return RESET


def tls_call(host, address, **options):
    def get():
        with TlsConnection(host, address, **options) as connection:
            return connection.get().status
    return tls_outcome(get)


def timed(action):
    start = time.monotonic()
    return action(), time.monotonic() - start


def assert_released_by_timeout(action):
    result, waited_s = timed(action)
    assert result in (RESET, CLOSED) and 0.99 < waited_s < 2


@pytest.fixture
def backend(net, serve):
    return serve(net.remote)


@pytest.fixture
def front(lab, net, backend):
    return TlsGateway(lab, net.remote, backend)


@pytest.mark.alone
@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_hung_gateway_trips_on_warm_connections(net, agent, front, backend, version):
    agent.start(f"--upstream api={front.target} {TURNS}")
    pool = [TlsConnection(net.local, front.address, version) for _ in range(4)]
    assert [connection.get().status for connection in pool] == [200] * 4
    assert agent.circuit("api")["sees"] == "turns"
    backend.answer = hang

    for connection in pool[:3]:
        assert_released_by_timeout(lambda: tls_outcome(connection.get))

    result, waited_s = timed(lambda: tls_outcome(pool[3].get))
    assert result in (RESET, CLOSED) and waited_s < 0.1
    assert len(backend.requests) == 4 + 3
    assert_opened(agent, "api", "3 failures in a row, last: timeout")


@pytest.mark.alone
def test_a_hung_gateway_trips_on_fresh_connections_and_closes_only_on_answers(net, agent, front,
                                                                              backend):
    agent.start(f"--upstream api={front.target} {TURNS}")
    assert [tls_call(net.local, front.address) for _ in range(3)] == [200] * 3
    backend.answer = hang

    for _ in range(3):
        assert_released_by_timeout(lambda: tls_call(net.local, front.address))
    assert tls_call(net.local, front.address) == REFUSED

    agent.wait_for_state("api", "half-open")
    TlsConnection(net.local, front.address).close()
    assert agent.circuit("api")["state"] == "half-open"
    assert_released_by_timeout(lambda: tls_call(net.local, front.address))
    assert_opened(agent, "api", "a probe failed: timeout")

    backend.answer = reply(200)
    agent.wait_for_state("api", "half-open")
    assert tls_call(net.local, front.address) == 200
    assert agent.circuit("api")["state"] == "closed"


def test_curl_is_released_from_a_hung_gateway(net, agent, front, backend):
    agent.start(f"--upstream api={front.target} --failures 2 --timeout 500ms --open-for 1min")

    def curl():
        return net.local.run(["curl", "--disable", "-sk", "--noproxy", "*", "--max-time", 3,
                              "--http1.1", f"https://{front.address}/"], check=False).returncode
    assert [curl() for _ in range(4)] == [0] * 4
    assert counts(agent, "api") == (4, 4, 0)
    backend.answer = hang

    assert [curl() for _ in range(3)] == [56, 56, 7]


def test_an_unanswered_hello_is_a_failure_by_default(net, agent, front):
    agent.start(f"--upstream api={front.target} --failures 1 --connect-timeout 500ms "
                "--open-for 1min")
    assert tls_call(net.local, front.address) == 200
    assert agent.circuit("api")["sees"] == "connections"
    front.process.send_signal(signal.SIGSTOP)

    assert tls_call(net.local, front.address) == RESET

    assert_opened(agent, "api", "no answer to the TLS handshake")


def test_slow_after_trips_and_lets_the_slow_calls_finish(net, agent, front, backend):
    agent.start(f"--upstream api={front.target} --slow-after 200ms --min-calls 4 --open-for 1min")
    with TlsConnection(net.local, front.address) as connection:
        assert [connection.get().status for _ in range(2)] == [200] * 2
        backend.answer = reply(200, after_s=0.3)
        assert [connection.get().status for _ in range(2)] == [200] * 2
    agent.wait_for_state("api", "open")
    assert_opened(agent, "api", "calls were slower than 200ms")


def test_idle_unused_and_closing_connections_never_time_out(net, agent, front):
    agent.start(f"--upstream api={front.target} --failures 1 --timeout 500ms")
    versions = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
    unused, idle, closing = ([TlsConnection(net.local, front.address, version)
                              for version in versions] for _ in range(3))
    bare = connect(net.local, front.address)
    assert [connection.get().status for connection in idle + closing] == [200] * 4
    for connection in closing:
        connection.sock.unwrap()

    time.sleep(1.5)

    assert [connection.get().status for connection in unused + idle] == [200] * 4
    bare.close()
    assert counts(agent, "api")[1:] == (8, 0)


def test_an_opaque_server_that_stops_answering_trips(net, agent, serve):
    server = serve(net.remote, TcpServer)
    agent.start(f"--upstream rpc={server.target} --failures 1 --timeout 300ms --open-for 1min")
    with connect(net.local, server.address) as sock:
        sock.sendall(b"\x80\x01 hello")
        assert sock.recv(100) == b"\x80\x01 hello"
    server.talk = lambda peer: hang(peer, None)

    with connect(net.local, server.address) as sock:
        sock.sendall(b"\x80\x01 hello")
        assert outcome(lambda: sock.recv(100)) == RESET

    assert (agent.circuit("rpc")["sees"], counts(agent, "rpc")) == ("turns", (2, 1, 1))


def test_cut_all_ends_a_websocket_and_leaves_plain_requests_their_503(net, agent, upstream):
    agent.start(f"--upstream api={upstream.target} --cut all --protocol http")
    upstream.routes["/socket"] = reply(101, b"")
    upgraded, plain = (Connection(net.local, upstream.address) for _ in range(2))
    assert (upgraded.get("/socket").status, plain.get().status) == (101, 200)

    agent.run("trip api")

    assert (outcome(upgraded.read), plain.get().status) == (RESET, 503)


@pytest.mark.parametrize("opening", ["trip it", "report it failed --count 5"])
def test_cut_all_resets_both_ends_when_the_breaker_opens(layout, serve, opening):
    server, other = (serve(layout.server_host, TcpServer) for _ in range(2))
    agent = layout.start(server, "--breaker on --cut all "
                                 f"--{layout.kind} other={other.target} --cut all")
    socks = [connect(layout.caller, each.address) for each in [server] * 20 + [other]]
    for sock in socks:
        assert sock.send(b"\x80\x01") and sock.recv(2)

    agent.run(opening)

    assert [outcome(lambda: sock.recv(1)) for sock in socks[:20]] == [RESET] * 20
    wait_for(lambda: all(peer.ended == "reset" for peer in server.peers), "the server's resets")
    assert socks[20].send(b"hi") and socks[20].recv(2) == b"hi"
