"""The daemon itself, small and large: its commands' times, its idle CPU and its memory."""

import json
import os
import pty
import re
import select
import socket
import subprocess
import time
from pathlib import Path
from typing import Callable

from lab import Address, Lab
from lab.agent import SHUNT
from lab.host import stop, words

from ..programs import Loaded
from ..report import Report, Table, Target
from ..rig import many_upstreams, write_config
from ..samples import Effort, Samples, expect

ROUNDS, ENDPOINTS_EACH = 5, 10
SMALL, USUAL, LARGE = SIZES = 10, 1000, 10_000
METRICS = Address("127.0.0.1", 9464)
PATIENCE_S, IDLE_S = 30, 2
FIGURES = {
    "start": "`run`, until it is in force, ms",
    "reload": "`reload`, every circuit changed, ms",
    "status": "`status`, ms",
    "json": "`status --json`, ms",
    "top": "`top`, first screen, ms",
    "scrape": "A scrape, ms",
    "set": "`set`, ms",
    "idle": "Idle, % of a CPU",
    "resident": "Resident memory, MiB",
    "maps": "BPF maps, MiB",
}


def milliseconds(action: Callable[[], object]) -> float:
    start_s = time.monotonic()
    action()
    return 1000 * (time.monotonic() - start_s)


class Daemon:
    """Its commands run with no wrapper, so that their times are their own."""

    def __init__(self, lab: Lab, endpoints: int) -> None:
        self.lab, self.endpoints = lab, endpoints
        self.host = lab.pair().local
        self.agent = lab.agent(self.host)
        self.config = self.configure(failures=5)

    def configure(self, failures: int) -> Path:
        return write_config(self.lab, many_upstreams(
            self.endpoints // ENDPOINTS_EACH, ENDPOINTS_EACH, "80", {"failures": failures}))

    def start(self) -> None:
        """Waits as systemd does: polling `status` would add its own time."""
        manager, path = self.host.socket(socket.AF_UNIX, socket.SOCK_DGRAM), self.lab.folder / "up"
        manager.bind(str(path))
        manager.settimeout(PATIENCE_S)
        self.agent.process = self.host.spawn(
            [SHUNT, "run", "-c", self.config, "--metrics", METRICS], stderr=subprocess.DEVNULL,
            env={**self.agent.env, "NOTIFY_SOCKET": str(path)})
        expect(manager.recv(64) == b"READY=1", "the daemon did not report that it is ready")

    def command(self, line: str) -> bytes:
        return subprocess.check_output([SHUNT, *words(line)], env=self.agent.env)

    def scrape(self) -> None:
        with self.host.socket() as sock, sock.makefile("rb") as answer:
            sock.connect(METRICS)
            sock.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            expect(answer.read().count(b"\nshunt_endpoint_state{") == self.endpoints,
                   "a scrape did not list every endpoint")

    def first_screen_ms(self) -> float:
        screen, terminal = pty.openpty()
        self.lab.callback(os.close, screen)
        self.lab.callback(os.close, terminal)
        start_s, shown = time.monotonic(), b""
        top = subprocess.Popen([SHUNT, "top"], stdin=terminal, stdout=terminal, text=True,
                               env={**self.agent.env, "TERM": "xterm"})
        try:
            while b"pool" not in shown:
                expect(select.select([screen], [], [], PATIENCE_S)[0], "`top` showed no circuit")
                shown += os.read(screen, 4096)
            return 1000 * (time.monotonic() - start_s)
        finally:
            stop(top)

    def proc(self, name: str) -> str:
        return Path(f"/proc/{self.agent.process.pid}", name).read_text()

    def idle_percent(self, seconds: float) -> float:
        before_ns = int(self.proc("schedstat").split()[0])
        time.sleep(seconds)
        return (int(self.proc("schedstat").split()[0]) - before_ns) / seconds / 1e7

    def resident_mib(self) -> float:
        return int(re.findall(r"VmRSS:\s+(\d+) kB", self.proc("status"))[0]) / 2**10

    def check_changes(self) -> None:
        failures = [circuit["settings"]["failures"]
                    for circuit in json.loads(self.command("status --json"))["circuits"]]
        expect(sorted(failures) == ["6"] * (self.endpoints // ENDPOINTS_EACH - 1) + ["7"],
               "`reload` and `set` did not both take effect")


def measure_once(daemon: Daemon, effort: Effort) -> dict[str, float]:
    figures = {"start": milliseconds(daemon.start)}
    daemon.configure(failures=6)
    for name, line in [("reload", "reload"), ("set", "set pool0 --failures 7"),
                       ("status", "status"), ("json", "status --json")]:
        figures[name] = milliseconds(lambda: daemon.command(line))
    figures |= {"scrape": milliseconds(daemon.scrape), "top": daemon.first_screen_ms()}
    daemon.check_changes()
    return figures | {"maps": Loaded(daemon.agent.process.pid).map_bytes / 2**20,
                      "idle": daemon.idle_percent(effort.pick(IDLE_S, 1)),
                      "resident": daemon.resident_mib()}


def measure(samples: Samples, effort: Effort) -> None:
    for size in effort.interleave(ROUNDS, SIZES):
        with Lab() as lab:
            samples.add(size, **measure_once(Daemon(lab, size), effort))


def report(samples: Samples) -> Report:
    def target(what: str, size: int, figure: str, bound: int, unit: str) -> Target:
        return Target(f"{what}, {size:,} endpoints", samples.get(size, figure), bound, unit)

    return Report(
        [target("Start", LARGE, "start", 1000, " ms"),
         target("`reload`", LARGE, "reload", 1000, " ms"),
         target("`status`", LARGE, "status", 200, " ms"),
         target("`status --json`", LARGE, "json", 200, " ms"),
         target("A scrape", LARGE, "scrape", 200, " ms"),
         target("`set`", LARGE, "set", 10, " ms"),
         target("Idle CPU", LARGE, "idle", 1, "%"),
         target("Resident memory", SMALL, "resident", 16, " MiB"),
         target("BPF maps", SMALL, "maps", 32, " MiB")],
        {"control": Table(f"The daemon, with {ENDPOINTS_EACH} endpoints to a circuit",
                          ["Endpoints", *(f"{size:,}" for size in SIZES)],
                          [[label, *(samples.get(size, figure) for size in SIZES)]
                           for figure, label in FIGURES.items()])})
