"""Every setting at once, between callers and servers that misbehave at random."""

import os
import random
import socket
import time
from collections import Counter

import pytest
from clients import SILENCE, Connection, in_background, outcome
from lab import wait_for
from relayed import message, relay_pid, tally
from servers import abort, hang, response

SETTINGS = ("--max-inflight 4 --queue 50ms --timeout 150ms --retries 2 --stale 1s --cache 10ms "
            "--coalesce on --idempotency-keys 1s --open-for 20ms --max-open-for 50ms")
SIZES = {0: 30, 3000: 10, 70_000: 10, 1_100_000: 1}


def padding():
    return bytes(random.choices(list(SIZES), SIZES.values())[0])


def answer_somehow(peer, request):
    body, luck = request.path.encode() + b"|" + padding(), random.random()
    time.sleep(random.choice([0, 0, 0.002, 0.02]))
    if luck < 0.05:
        abort(peer.sock)
    elif luck < 0.07:
        hang(peer, request)
    elif luck < 0.10:
        peer.send(response(200, body)[:-1])
    elif luck > 0.13:
        peer.send(response(500 if luck > 0.85 else 200, body))
    if luck < 0.2:
        raise EOFError


def any_request():
    name = "/" + "x" * random.randrange(4)
    path, method, *fields = random.choice([
        (name, "GET"), (name, "GET"), (name, "PUT"), (name, "PATCH", "Idempotency-Key: k"),
        (f"/{random.getrandbits(64)}", "POST")])
    return path, message(path, *fields, method=method, body=b"" if method == "GET" else padding())


def converse(connection):
    """Asks until it loses interest in one way or another."""
    while True:
        (path, request), luck = any_request(), random.random()
        connection.send(request[:random.randrange(len(request))] if luck < 0.05 else request)
        if luck < 0.10:
            return
        if luck < 0.15:
            connection.stream.close()
            return abort(connection.sock)
        if luck < 0.20:
            connection.sock.shutdown(socket.SHUT_WR)
        answer = connection.read()
        assert answer.reason or answer.body.startswith(path.encode() + b"|")
        if luck < 0.20 or answer.headers.get("connection") == "close":
            return


@pytest.mark.alone
def test_no_caller_hangs_or_gets_the_wrong_answer_and_nothing_leaks(agent, net, serve):
    *endpoints, standby = servers = [serve(net.remote) for _ in range(3)]
    for server in servers:
        server.answer = answer_somehow
    agent.start(f"--upstream it={','.join(server.target for server in endpoints)} {SETTINGS} "
                f"--fallback {standby.target}")
    descriptors = f"/proc/{relay_pid(agent)}/fd"
    at_rest, end = len(os.listdir(descriptors)), time.monotonic() + 3

    def keep_calling():
        while time.monotonic() < end:
            with Connection(net.local, random.choice(endpoints).address, timeout_s=10) as each:
                assert outcome(lambda: converse(each)) != SILENCE

    for caller in in_background(keep_calling, 16):
        caller.result()
    posts = Counter(request.path for server in servers for request in server.requests
                    if request.method == "POST")
    assert set(posts.values()) == {1}
    assert tally(agent).keys() >= {"replayed", "fallback", "retried"}
    wait_for(lambda: len(os.listdir(descriptors)) == at_rest, "every connection to be closed")
    assert (agent.circuit("it")["inflight"], agent.status()["relay"]["restarts"]) == (0, 0)
