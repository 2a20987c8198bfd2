"""How promptly shunt acts: on a timeout, and on the failure that trips a breaker."""

import json
import select
import socket
import time

from lab import Address, Host, Lab

from .samples import Effort, Samples, expect

REQUEST = b"GET / HTTP/1.1\r\nHost: lab\r\n\r\n"
FAILURE = b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n"
PATIENCE_S = 5
HUNG_CALLS, MAX_INFLIGHT, TIMEOUT_MS = 20, 4, 300
FAILING_CALLS, FAILURES = 64, 5


def listen(host: Host) -> tuple[socket.socket, Address]:
    listener, address = host.socket(), host.address(8080)
    listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    listener.settimeout(PATIENCE_S)
    return listener, address


def connect(host: Host, address: Address) -> socket.socket:
    caller = host.socket()
    caller.settimeout(PATIENCE_S)
    caller.connect(address)
    return caller


def call_hung_server(host: Host, address: Address) -> dict[bytes, list[float]]:
    """The milliseconds until each call was answered, by status."""
    sent_s: dict[socket.socket, float] = {}
    took_ms: dict[bytes, list[float]] = {}

    def collect(wait_s: float) -> list[socket.socket]:
        answered: list[socket.socket] = select.select(sent_s, [], [], wait_s)[0]
        now_s = time.monotonic()
        for caller in answered:
            took_ms.setdefault(caller.recv(4096)[9:12], []).append(
                1000 * (now_s - sent_s.pop(caller)))
            caller.close()
        return answered

    for caller in [connect(host, address) for _ in range(HUNG_CALLS)]:
        sent_s[caller] = time.monotonic()
        caller.send(REQUEST)
        collect(0)
    while sent_s:
        expect(collect(PATIENCE_S), f"{len(sent_s)} calls to a hung server were never released")
    return took_ms


def measure_timeouts(samples: Samples, effort: Effort) -> None:
    with Lab() as lab:
        caller, server = lab.pair()
        _, address = listen(server)
        lab.agent(caller).start(f"--upstream hung={address} --max-inflight {MAX_INFLIGHT} "
                                f"--timeout {TIMEOUT_MS}ms --breaker off")
        for _ in effort.rounds(10):
            took_ms = call_hung_server(caller, address)
            counts = {status: len(times) for status, times in took_ms.items()}
            expect(counts == {b"504": MAX_INFLIGHT, b"503": HUNG_CALLS - MAX_INFLIGHT},
                   f"calls to a hung server got {counts}")
            for each in took_ms[b"504"]:
                samples.add("timeout", late_ms=each - TIMEOUT_MS)
            for each in took_ms[b"503"]:
                samples.add("bulkhead", ms=each)


class Follower:
    """Reads the agent's events from its socket, with no process in between."""

    def __init__(self, host: Host, path: str) -> None:
        self._sock = host.socket(socket.AF_UNIX)
        self._sock.connect(path)
        self._sock.sendall(json.dumps({"command": "events", "follow": True}).encode() + b"\n")

    def hears_open(self, wait_s: float) -> bool:
        deadline_s, text = time.monotonic() + wait_s, b""
        while select.select([self._sock], [], [], max(0, deadline_s - time.monotonic()))[0]:
            text += (chunk := self._sock.recv(1 << 16))
            expect(chunk, "the agent stopped sending events")
            if b"closed -> open" in text:
                return True
        return False


def fail_until_open(peers: list[socket.socket], events: Follower) -> float:
    """Fails every call. Returns the milliseconds from the deciding answer to the agent's event."""
    for peer in peers[:FAILURES - 1]:
        peer.send(FAILURE)
    expect(not events.hears_open(0.01), f"the breaker opened before failure {FAILURES}")
    start_s = time.monotonic()
    for peer in peers[FAILURES - 1:]:
        peer.send(FAILURE)
        if events.hears_open(0):
            break
    else:
        expect(events.hears_open(PATIENCE_S), f"{len(peers)} failures did not open the breaker")
    return 1000 * (time.monotonic() - start_s)


def measure_trips(samples: Samples, effort: Effort) -> None:
    with Lab() as lab:
        caller, server = lab.pair()
        listener, address = listen(server)
        agent = lab.agent(caller).start(
            f"--upstream sick={address} --failures {FAILURES} --failure-rate off")
        events = Follower(caller, str(agent.run_folder / "control.sock"))
        for _ in range(effort.pick(50, 5)):
            callers = [connect(caller, address) for _ in range(FAILING_CALLS)]
            peers = [listener.accept()[0] for _ in callers]
            for each in callers:
                each.send(REQUEST)
            samples.add("trip", ms=fail_until_open(peers, events))
            with caller.socket() as late:
                expect(late.connect_ex(address), "an open breaker let a connection through")
            for each in callers + peers:
                each.close()
            agent.run("reset sick")
