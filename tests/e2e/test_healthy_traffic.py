"""Healthy traffic that looks odd from the packets has no failure under default settings.

test_redis.py, test_postgres.py and test_mysql.py do the same for their protocols' load tools."""

import asyncio
import time

import pytest
import websockets
from clients import Connection, in_background, request
from counters import counts, refusals
from lab import wait_for
from lab.nginx import Nginx
from servers import hang
from stock import Sshd, TlsGateway

# Longer than every default deadline.
PAUSE_S = 4
LOOKS_LIKE_AN_ERROR = b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n"


def assert_unharmed(agent, succeeded):
    assert counts(agent, "it")[2] == 0 and refusals(agent, "it") == {}
    assert counts(agent, "it")[1] >= succeeded


def websocket(layout):
    async def echo(peer):
        async for message in peer:
            await peer.send(message)

    async def talk():
        listener, sock = layout.server_host.socket(), layout.caller.socket()
        listener.bind((layout.server_ip, 81))
        async with websockets.serve(echo, sock=listener, compression=None, ping_interval=1):
            sock.connect((layout.server_ip, 81))
            async with websockets.connect("ws://test/", sock=sock) as peer:
                for pause_s in 0, PAUSE_S, 0:
                    await asyncio.sleep(pause_s)
                    await peer.send(LOOKS_LIKE_AN_ERROR)
                    assert await peer.recv() == LOOKS_LIKE_AN_ERROR
    asyncio.run(talk())


def send_events(peer, request):
    peer.send(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")
    time.sleep(PAUSE_S)
    peer.send(LOOKS_LIKE_AN_ERROR)
    peer.sock.close()


def events(connection):
    connection.get("/events")
    assert connection.stream.read() == b"data: 1\n\n" + LOOKS_LIKE_AN_ERROR


def cancelled_poll(connection):
    connection.send(request("/poll"))
    time.sleep(PAUSE_S)


def slow_upload(connection):
    whole = request("/", "POST", bytes(1000))
    for at in range(0, len(whole), 220):
        connection.send(whole[at:at + 220])
        time.sleep(PAUSE_S / 5)
    assert connection.read().status == 200


def idle_pool(connection):
    assert connection.get().status == 200
    never_used(connection)


def never_used(connection):
    time.sleep(PAUSE_S)
    assert connection.get().status == 200


def pipeline(connection):
    connection.send(request() * 100)
    assert [connection.read().status for _ in range(100)] == [200] * 100


def test_streams_polls_uploads_pipelines_and_pools(layout, server):
    server.routes = {"/events": send_events, "/poll": hang}
    agent = layout.agent.start(f"--{layout.kind} it={server.target},{layout.server_ip}:81")

    def on_a_connection(habit):
        with Connection(layout.caller, server.address, timeout_s=20) as connection:
            habit(connection)
    callers = in_background(lambda: websocket(layout))
    for habit in events, cancelled_poll, slow_upload, idle_pool, never_used, pipeline:
        callers += in_background(lambda habit=habit: on_a_connection(habit), 6)

    for caller in callers:
        caller.result()
    wait_for(lambda: all(peer.sock.fileno() < 0 for peer in server.peers), "the server to hang up")
    assert_unharmed(agent, 1 + 6 * 105)


def test_large_downloads_whole_or_abandoned(lab, layout):
    nginx = Nginx(lab, layout.server_host, layout.server_host.address(80), "sendfile on;")
    content = LOOKS_LIKE_AN_ERROR * 500_000
    (nginx.root / "big").write_bytes(content)
    agent = layout.agent.start(f"--{layout.kind} it={nginx.address}")

    with Connection(layout.caller, nginx.address) as connection:
        assert all(connection.get("/big").body == content for _ in range(3))
        connection.send(request("/big"))
        connection.stream.read(100_000)

    assert_unharmed(agent, 4)


@pytest.mark.parametrize("settings", ["", "--timeout 1s"])
def test_http2_in_the_clear_and_over_tls(lab, layout, server, settings):
    front = TlsGateway(lab, layout.server_host, server)
    clear = Nginx(lab, layout.server_host, layout.server_host.address(81),
                  f"listen {layout.server_ip}:82 http2; return 503;")
    targets = f"{front.target},{layout.server_ip}:82"
    agent = layout.agent.start(f"--{layout.kind} it={targets} {settings}")

    for url in f"https://{front.address}/", f"http://{clear.address.ip}:82/":
        result = layout.caller.run(f"h2load -n 100 -c 4 -m 5 {url}")
        assert "100 done" in result.stdout and "0 errored" in result.stdout

    assert_unharmed(agent, 8)
    assert agent.circuit("it")["sees"] == ("turns" if settings else "connections")


def test_ssh(lab, layout):
    sshd = Sshd(lab, layout.server_host)
    agent = layout.start(sshd)
    text = "some text\n" * 200_000

    assert layout.caller.run([*sshd.ssh, f"cat; sleep {PAUSE_S}"], input=text).stdout == text
    layout.caller.run(["ssh-keyscan", sshd.address.ip])

    assert_unharmed(agent, 2)
