"""An experiment: a crowd of plain HTTP callers, and an upstream that fails half of its calls."""

import random
import selectors
import socket
import statistics
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from .host import Address, Host
from .network import Lab

WORKERS, REQUESTS, SEEDS = 40, 500, range(1, 6)
# Of each kind of call: its share, its status and how long it takes.
BEHAVIOURS = [(0.5, 200, 0.04), (0.4, 500, 0.04), (0.1, 500, 0.5)]

PIPELINE = "--max-inflight 10 --queue 30ms --failures 3 --timeout 120ms --stale 60s"
TUNED = "--max-inflight 4 --queue 2ms --failures 2 --timeout 60ms --stale 60s"

REQUEST = b"GET /prices HTTP/1.1\r\nHost: flaky\r\n\r\n"
BODY = b"ok"


class Outcome(NamedTuple):
    answered: float  # in percent
    calls: float
    mean_ms: float
    fresh: float


# Of an in-process Go pipeline with the stages and values of PIPELINE.
PUBLISHED = Outcome(answered=100, calls=73, mean_ms=13.3, fresh=38)


class Upstream:
    """Answers its first call well, and draws the fate of each later one."""

    def __init__(self, lab: Lab, host: Host, seed: int) -> None:
        self.address, self.calls = host.address(8080), -1
        self._random, self._lock = random.Random(seed), threading.Lock()
        self._listener = host.socket()
        self._listener.bind(self.address)
        self._listener.listen(1024)
        lab.callback(self._listener.shutdown, socket.SHUT_RDWR)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                sock, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[sock], daemon=True).start()

    def _serve(self, sock: socket.socket) -> None:
        with sock, suppress(OSError):
            while sock.recv(len(REQUEST), socket.MSG_WAITALL):
                with self._lock:
                    self.calls += 1
                    _, status, seconds = BEHAVIOURS[0] if not self.calls else self._random.choices(
                        BEHAVIOURS, [share for share, _, _ in BEHAVIOURS])[0]
                time.sleep(seconds)
                sock.sendall(b"HTTP/1.1 %d \r\nContent-Length: 2\r\n\r\n%s" % (status, BODY))


def call_all(host: Host, to: Address, workers: int, requests: int) -> list[tuple[bytes, float]]:
    """Each answer, and its time in seconds. The workers keep their connections and share a thread,
    so that they wait for the upstream and not for each other's turn at the interpreter."""
    answers: list[tuple[bytes, float]] = []
    with selectors.DefaultSelector() as selector:
        for _ in range(workers):
            sock, began = host.socket(), time.monotonic()
            sock.connect(to)
            sock.sendall(REQUEST)
            selector.register(sock, selectors.EVENT_READ, (sock, began))
        while len(answers) < requests:
            ready = selector.select(timeout=10)
            if not ready:
                raise RuntimeError("a request went unanswered for 10 s")
            for key, _ in ready:
                sock, began = key.data
                answers.append((sock.recv(4096), time.monotonic() - began))
                if len(answers) + workers <= requests:
                    selector.modify(sock, selectors.EVENT_READ, (sock, time.monotonic()))
                    sock.sendall(REQUEST)
                else:
                    selector.unregister(sock)
    return answers


def run_experiment(settings: str | None, seed: int) -> Outcome:
    """One good answer, and then the crowd. With no `settings`, shunt does not run."""
    with Lab() as lab:
        caller, server = lab.pair()
        upstream = Upstream(lab, server, seed)
        if settings:
            lab.agent(caller).start(f"--upstream flaky={upstream.address} {settings}")
        call_all(caller, upstream.address, 1, 1)
        answers = call_all(caller, upstream.address, WORKERS, REQUESTS)
    good = [text for text, _ in answers if text.startswith(b"HTTP/1.1 200") and text.endswith(BODY)]
    return Outcome(100 * len(good) / REQUESTS, upstream.calls,
                   1000 * sum(seconds for _, seconds in answers) / REQUESTS,
                   sum(b"\r\nAge: " not in text for text in good))


def median_outcome(settings: str | None) -> Outcome:
    outcomes = [run_experiment(settings, seed) for seed in SEEDS]
    return Outcome._make(statistics.median(figures) for figures in zip(*outcomes))
