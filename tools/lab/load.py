"""Floods, open-loop HTTP load and a server of known capacity: the C programs in this folder."""

import itertools
import math
import os
import socket
import struct
import subprocess
import tempfile
from collections import Counter
from contextlib import suppress
from typing import Iterable, NamedTuple

from .agent import SHUNT
from .host import Address, Command, Host, words
from .wait import wait_for

TOOLS = SHUNT.parent / "tools/lab"
CPUS = itertools.cycle(os.sched_getaffinity(0))
SO_RCVBUFFORCE, SO_MEMINFO = 33, 55


class Report:
    """A tool that runs in the background and prints its results."""

    def __init__(self, host: Host, command: Command) -> None:
        # A pipe would fill, and stall the tool.
        self._output = tempfile.TemporaryFile("w+")
        self._process = host.spawn(command, stdout=self._output)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def rows(self) -> list[list[str]]:
        """Waits for the end."""
        with self._output:
            if self._process.wait():
                raise RuntimeError(f"{self._process.args!r} exited with {self._process.returncode}")
            self._output.seek(0)
            return [line.split() for line in self._output]


class Flooded(NamedTuple):
    packets: int
    seconds: float


class Flood:
    """Starts sending at once, from `cpus` CPUs, until `seconds` or each one's `packets` run out.

    `kind` is udp or syn. The sources count up from `source`; `size` is in IP bytes.
    """

    def __init__(self, host: Host, to: Address, seconds: float, *, kind: str = "udp",
                 source: str | None = None, sources: int = 1, size: int = 64,
                 packets: int = 10**9, cpus: int = 2) -> None:
        command = words([TOOLS / "flood", kind, source or host.ip(to.family), sources, *to, size,
                         seconds, packets])
        self._senders = [Report(host, ["taskset", "--cpu-list", next(CPUS), *command])
                         for _ in range(cpus)]

    def is_running(self) -> bool:
        return any(sender.is_running() for sender in self._senders)

    def wait(self) -> Flooded:
        sent, starts, ends = zip(*(map(float, sender.rows()[0]) for sender in self._senders))
        return Flooded(int(sum(sent)), max(ends) - min(starts))


class Sink:
    """A UDP socket that counts what reaches it. It is read afterwards, so it slows no flood."""

    def __init__(self, host: Host, address: Address) -> None:
        self.address = address
        self.target = f"{address}/udp"
        self._sources: Counter[str] = Counter()
        self._sock = host.socket(address.family, socket.SOCK_DGRAM)
        self._sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
        self._sock.bind(address)
        self._sock.setblocking(False)

    def by_source(self) -> Counter[str]:
        """Leaves out what the socket had no room for: beyond some 50,000 between two looks."""
        with suppress(BlockingIOError):
            while True:
                self._sources[self._sock.recvfrom(1)[1][0]] += 1
        return self._sources

    def count(self) -> int:
        """All datagrams so far, those that the socket had no room for included."""
        memory = struct.Struct("32xI")  # the ninth word is the count of drops
        no_room, = memory.unpack(self._sock.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, memory.size))
        return self.by_source().total() + int(no_room)


class Call(NamedTuple):
    due_s: float  # on the clock of time.monotonic()
    latency_s: float
    outcome: str  # an HTTP status, or refused, reset, closed or silence


class Crowd(Report):
    """Starts calling at once, at random, `rate` times a second. Callers leave at `patience_s`."""

    def __init__(self, host: Host, to: Address, rate: float, seconds: float, *,
                 patience_s: float = 1, source: str | None = None) -> None:
        super().__init__(host, [TOOLS / "crowd", source or host.ip(to.family), *to, rate, seconds,
                                patience_s])

    def wait(self) -> list[Call]:
        return sorted(Call(float(due), float(took), outcome) for due, took, outcome in self.rows())


class Workers:
    """A first-come-first-served HTTP server that answers `count / service_s` calls a second."""

    def __init__(self, host: Host, address: Address, count: int, service_s: float) -> None:
        self.address = address
        self._process = host.spawn([TOOLS / "workers", *address, count, service_s],
                                   stdin=subprocess.PIPE)
        wait_for(lambda: host.is_listening(address.port), "the workers to listen")

    def set_service_time(self, service_s: float) -> None:
        print(service_s, file=self._process.stdin, flush=True)


def percentile(values: Iterable[float], percent: float) -> float:
    ordered = sorted(values)
    return ordered[math.ceil(len(ordered) * percent / 100) - 1]
