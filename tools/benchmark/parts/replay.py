"""`shunt replay` on recordings of real traffic: packets a second, and memory as the input grows."""

import json
import subprocess
import time
from pathlib import Path
from typing import Callable, NamedTuple

from lab import Lab
from lab.agent import SHUNT, Json
from lab.host import words
from lab.load import Flood
from lab.nginx import Nginx
from lab.tcpdump import recording

from ..report import Report, Table, Target
from ..samples import Effort, Samples, expect, highest, lowest
from ..web import wrk

ROUNDS, CONNECTIONS, PCAP_HEADER_LEN = 5, 32, 24
FLOOD_PACKETS, FLOOD_SOURCES = 200_000, 100_000
LONG_BYTES = 500 << 20
TRAFFIC = {
    "kept": "HTTP, kept-alive connections",
    "fresh": "HTTP, a connection for each request",
    "any": "The same, from `tcpdump -i any`",
    "flood": f"A SYN flood from {FLOOD_SOURCES:,} sources, with `client-connect-rate`",
}


class Capture(NamedTuple):
    path: Path
    options: str
    is_right: Callable[[Json], bool]  # of its circuit


def record(lab: Lab) -> dict[str, Capture]:
    local, remote = lab.pair()
    web = Nginx(lab, remote, remote.address(80), server="return 200 ok;", log=False).address

    def calls(name: str, reconnect: bool, device: str) -> Capture:
        with recording(local, remote.ip(), lab.folder / name, f"-i {device}") as path:
            answers = wrk(local, web, CONNECTIONS, reconnect).answers
        # wrk counts neither its trial connection nor the answers on their way when it stops.
        return Capture(path, f"--upstream web={web} --timeout 5s", lambda circuit: bool(
            0 <= circuit["succeeded"] - answers <= CONNECTIONS + 1 and not circuit["failed"]))

    captures = {"kept": calls("kept", False, "eth0"), "fresh": calls("fresh", True, "eth0"),
                "any": calls("any", True, "any")}
    local.nft("table ip sink { chain in { type filter hook prerouting priority raw; "
              "tcp dport 80 drop; }; }")
    with recording(local, remote.ip(), lab.folder / "flood") as path:
        sent = Flood(remote, local.address(80), 10, kind="syn", source="10.0.0.1",
                     sources=FLOOD_SOURCES, packets=FLOOD_PACKETS, cpus=1).wait().packets
    return captures | {"flood": Capture(
        path, "--service web=:80 --client-connect-rate 1/min --client-connect-burst 1",
        lambda circuit: bool(0 < circuit["refused"]["client-connect-rate"] < sent))}


def lengthen(capture: Capture) -> Path:
    """The same packets over and over."""
    whole, long = capture.path.read_bytes(), capture.path.with_suffix(".long")
    with long.open("wb") as file:
        file.write(whole)
        while file.tell() < LONG_BYTES:
            file.write(whole[PCAP_HEADER_LEN:])
    return long


def replay(path: Path, options: str) -> tuple[Json, float, float]:
    """The results, the seconds that the whole process took, and its peak of memory in MiB."""
    start_s = time.monotonic()
    done = subprocess.run(["/usr/bin/time", "--format", "%M", SHUNT, "replay", path, "--json",
                           *words(options)], capture_output=True, text=True, check=True)
    return json.loads(done.stdout), time.monotonic() - start_s, int(done.stderr.split()[-1]) / 2**10


def measure(samples: Samples, effort: Effort) -> None:
    with Lab() as lab:
        for name, capture in record(lab).items():
            long = lengthen(capture)
            for _ in effort.rounds(ROUNDS):
                for length, path in ("short", capture.path), ("long", long):
                    results, seconds, mib = replay(path, capture.options)
                    packets = results["capture"]["packets"] / 1e6
                    expect(path == long or capture.is_right(results["circuits"][0]),
                           f"the counts of the capture `{name}` are wrong")
                    samples.add(name, length, packets=packets, rate=packets / seconds, mib=mib)
            long.unlink()


def report(samples: Samples) -> Report:
    figures = [("short", "packets"), ("short", "rate"), ("short", "mib"),
               ("long", "packets"), ("long", "rate"), ("long", "mib")]
    return Report(
        [Target("Replay, slowest capture",
                lowest(*(samples.get(name, "long", "rate") for name in TRAFFIC)), 1,
                " million packets/s", at_least=True),
         Target("Replay's memory, long capture against short",
                highest(*(samples.get(name, "long", "mib") / samples.get(name, "short", "mib")
                          for name in TRAFFIC)), 1.1)],
        {"replay": Table("Replay, in millions of packets",
                         ["Capture", "Packets", "A second", "MiB", "Repeated: packets", "A second",
                          "MiB"],
                         [[label, *(samples.get(name, *figure) for figure in figures)]
                          for name, label in TRAFFIC.items()])})
