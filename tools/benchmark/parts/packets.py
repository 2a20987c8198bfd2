"""Nanoseconds per packet under BPF_PROG_TEST_RUN, for the programs of a running shunt."""

import socket
import statistics
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

from lab import Address, Agent, Lab

from ..frames import DESTINATION_AT, SOURCE_AT, frame
from ..programs import Loaded, load_peers
from ..report import Bars, Report, Table, Target, number
from ..rig import FIRST_ENDPOINT, HELPERS, many_upstreams, refused_by, write_config
from ..samples import Effort, Samples, Series, expect, highest, lowest

ROUNDS, BATCHES = 7, 10
CALLER, CALLER6, FIRST_STRANGER = "192.0.2.2", "2001:db8:1::2", "10.0.0.1"
TRIPPED, TRIPPED6 = Address("203.0.113.7", 53), Address("2001:db8:3::7", 53)
EMPTY, AMPLE, CROWDED, ABUSED = (Address("192.0.2.1", port) for port in range(5001, 5005))
POOLS, POOL_SIZE = 100, 100
CLIENT_SETS = 16384  # as in bpf/abi.h
XDP_FILTER_DESTINATION = 2  # what `xdp-filter ip --mode dst` stores


class Rate(NamedTuple):
    per_second: float
    burst: int

    def options(self, prefix: str = "") -> str:
        return f"--{prefix}rate {self.per_second * 3600:.0f}/h --{prefix}burst {self.burst}"

    def textbook(self) -> bytes:
        token_ns = round(1e9 / self.per_second)
        return struct.pack("QQ", token_ns, token_ns * self.burst)


# XDP takes no tokens, so a bucket that it is to find empty must refill very slowly.
SCARCE, PLENTY, PER_SOURCE = Rate(1 / 3600, 100), Rate(1e8, 10**8), Rate(1000, 1000)


class Subject(NamedTuple):
    label: str
    hook: str
    program: str


XDP, TC = Subject("shunt, XDP", "xdp", "shunt_xdp"), Subject("shunt, TC", "tc", "shunt_ingress")
FILTER = Subject("xdp-filter", "xdp", "xdpfilt_alw_ip")
TEXTBOOK = Subject("textbook", "xdp", "textbook")
LRU_64K = Subject("textbook, LRU of 64k", "xdp", "textbook_64k")
LRU_1M = Subject("textbook, LRU of 1M", "xdp", "textbook_1m")


@dataclass(frozen=True)
class Case:
    label: str
    frame: bytes
    passes: bool
    peers: tuple[Subject, ...] = ()
    vary: tuple[int, int] = (0, 1)  # where an address is, and how many values it takes
    both_cpus: bool = False
    pools: bool = False  # for the agent that has 10,000 endpoints


OTHER_PORT = Case("No match: other port", frame(CALLER, Address("203.0.113.8", 9)), True, (FILTER,))
OTHER_ADDRESS = replace(OTHER_PORT, label="No match: same port, other address",
                        frame=frame(CALLER, Address("203.0.113.8", TRIPPED.port)))
OPEN_UDP = Case("Tripped: UDP", frame(CALLER, TRIPPED), False, (FILTER,))
OPEN_SYN = replace(OPEN_UDP, label="Tripped: TCP SYN", frame=frame(CALLER, TRIPPED, syn=True))
OPEN_IPV6 = replace(OPEN_UDP, label="Tripped: UDP, IPv6", frame=frame(CALLER6, TRIPPED6))
OPEN_POOLS = Case("Tripped: UDP, 10,000 endpoints", frame(CALLER, Address(FIRST_ENDPOINT, 53)),
                  False, vary=(DESTINATION_AT, POOLS * POOL_SIZE), pools=True)
OPEN_FEWER = replace(OPEN_POOLS, label="Tripped: UDP, 1,000 endpoints",
                     vary=(DESTINATION_AT, POOLS * POOL_SIZE // 10))
OVER = Case("Over the limit", frame(CALLER, EMPTY), False, (TEXTBOOK,))
OVER_BOTH = replace(OVER, label="Over the limit, both CPUs", both_cpus=True)
UNDER = Case("Admitted", frame(CALLER, AMPLE), True, (TEXTBOOK,))
UNDER_BOTH = replace(UNDER, label="Admitted, both CPUs", both_cpus=True)
MILLION = Case("Per client: 1M sources, admitted", frame(FIRST_STRANGER, CROWDED), True,
               (LRU_64K, LRU_1M), vary=(SOURCE_AT, 10**6))
ABUSER = Case("Per client: one source over its limit", frame(CALLER, ABUSED), False)
CASES = [OTHER_PORT, OTHER_ADDRESS, OPEN_UDP, OPEN_SYN, OPEN_IPV6, OPEN_FEWER, OPEN_POOLS, OVER,
         OVER_BOTH, UNDER, UNDER_BOTH, MILLION, ABUSER]


class Timing(NamedTuple):
    ns: float
    passed: float
    dropped: float


def start_small(lab: Lab) -> Agent:
    agent = lab.agent(lab.pair().local).start(
        f"-i eth0 --xdp native "
        f"--upstream tripped={TRIPPED},{TRIPPED}/udp,{TRIPPED6}/udp --refuse drop "
        f"--service empty={EMPTY}/udp {SCARCE.options()} "
        f"--service ample={AMPLE}/udp {PLENTY.options()} "
        f"--service crowded={CROWDED}/udp {PER_SOURCE.options('client-')} "
        f"--service abused={ABUSED}/udp {SCARCE.options('client-')}")
    agent.run("trip tripped")
    return agent


def start_pools(lab: Lab) -> Agent:
    upstreams = many_upstreams(POOLS, POOL_SIZE, "53/udp", {"refuse": "drop"})
    agent = lab.agent(lab.pair().local).start(
        ["-i", "eth0", "--xdp", "native", "-c", write_config(lab, upstreams)])
    for name in upstreams:
        agent.run(["trip", name])
    return agent


def configure_peers(peers: Loaded) -> None:
    for name, address in ("filter_ipv4", TRIPPED), ("filter_ipv6", TRIPPED6):
        peers.update(name, socket.inet_pton(address.family, address.ip),
                     struct.pack("Q", XDP_FILTER_DESTINATION))
    for address, rate in (EMPTY, SCARCE), (AMPLE, PLENTY):
        peers.update("limiters", socket.inet_aton(address.ip) + struct.pack("!H2x", address.port),
                     rate.textbook() + rate.textbook()[8:] + bytes(16))  # starts full
    peers.update("source_rate", bytes(4), PER_SOURCE.textbook())


class Rig:
    def __init__(self, lab: Lab) -> None:
        self.agents = {False: start_small(lab), True: start_pools(lab)}
        self.loaded = {pools: Loaded(agent.process.pid) for pools, agent in self.agents.items()}
        self.peers = load_peers(self.agents[False].host)
        self.dropped_by_shunt = 0
        configure_peers(self.peers)

    def drive(self, case: Case, subject: Subject, packets: int, batches: int = 1) -> list[Timing]:
        """Times the empty program and the subject by turns."""
        programs = self.peers.programs | self.loaded[case.pools].programs
        program = programs[subject.program]
        output = self.agents[case.pools].host.run(
            [HELPERS / "drive", subject.hook, "eth0", case.frame.hex(), *case.vary, packets,
             program if case.both_cpus else 0,
             *[programs[f"empty_{subject.hook}"], program] * batches]).stdout
        return [Timing(*map(float, line.split())) for line in output.splitlines()]

    def empty_buckets(self) -> None:
        for case, subject in (OVER, TC), (OVER, TEXTBOOK), (ABUSER, TC):
            _, timing = self.drive(case, subject, 10 * SCARCE.burst)
            expect(timing.passed == SCARCE.burst,
                   f"{subject.label} passed {timing.passed:.0f} on a burst of {SCARCE.burst}")

    def fill_tables(self) -> None:
        for subject in TC, *MILLION.peers:
            self.drive(MILLION, subject, 4 * 10**6 if subject == LRU_1M else 10**6)
        for index in range(0, CLIENT_SETS, CLIENT_SETS // 8):
            tags = self.loaded[False].lookup("shunt_clients", struct.pack("I", index))["tags"]
            expect(all(tags), f"a million sources left room in set {index} of the client table")

    def time(self, case: Case, subject: Subject, packets: int) -> tuple[float, float]:
        """Gross and net nanoseconds."""
        timings = self.drive(case, subject, packets, BATCHES)
        pairs = list(zip(timings[::2], timings[1::2]))
        for _, timing in pairs:
            expect((timing.passed if case.passes else timing.dropped) == packets,
                   f"{case.label}: {subject.label} passed {timing.passed:.0f} and dropped "
                   f"{timing.dropped:.0f} of {packets} packets")
            self.dropped_by_shunt += int(timing.dropped) if subject in (XDP, TC) else 0
        return (statistics.median(timing.ns for _, timing in pairs),
                statistics.median(timing.ns - empty.ns for empty, timing in pairs))


def measure(samples: Samples, effort: Effort) -> None:
    packets = effort.pick(10**5, 3 * 10**4)
    runs = [(case, subject) for case in CASES for subject in (XDP, TC, *case.peers)]
    with Lab() as lab:
        rig = Rig(lab)
        rig.empty_buckets()
        rig.fill_tables()
        for case, subject in effort.interleave(ROUNDS, runs):
            gross, net = rig.time(case, subject, packets)
            samples.add(case.label, subject.label, gross=gross, net=net)
        counted = sum(map(refused_by, rig.agents.values()))
        expect(counted >= rig.dropped_by_shunt,
               f"shunt dropped {rig.dropped_by_shunt} packets, and counted only {counted}")


def report(samples: Samples) -> Report:
    def net(case: Case, subject: Subject = XDP) -> Series:
        return samples.get(case.label, subject.label, "net")

    def whole(case: Case) -> Series:
        """A packet that XDP passes meets TC as well."""
        return net(case) + net(case, TC) if case.passes else net(case)

    def rows(case: Case) -> list[list[str | Series]]:
        found: list[list[str | Series]] = [
            ["", subject.label, net(case, subject),
             number(samples.get(case.label, subject.label, "gross").median)]
            for subject in (XDP, TC, *case.peers)]
        if case.passes:
            found.insert(2, ["", "shunt, XDP + TC", whole(case), ""])
        found[0][0] = case.label
        return found

    def bars(case: Case) -> dict[str, Series]:
        both = {"shunt, XDP + TC": whole(case)} if case.passes else {}
        return {XDP.label: net(case), **both,
                **{each.label: net(case, each) for each in case.peers}}

    bare_drop, best_lru = net(OPEN_UDP, FILTER), lowest(net(MILLION, LRU_64K), net(MILLION, LRU_1M))
    worst_drop = highest(net(OPEN_UDP), net(OPEN_SYN), net(OVER))
    return Report(
        [*(Target(f"XDP, {words}, to xdp-filter's pass", net(case) / net(case, FILTER), 0.5)
           for case, words in [(OTHER_PORT, "other port"), (OTHER_ADDRESS, "other address")]),
         Target("XDP, tripped, UDP, to xdp-filter's drop", net(OPEN_UDP) / bare_drop, 1),
         Target("XDP, tripped, SYN, to xdp-filter's drop", net(OPEN_SYN) / bare_drop, 1),
         Target("XDP, empty bucket, to xdp-filter's drop", net(OVER) / bare_drop, 1),
         Target("The dearest of those three, as a further goal", worst_drop / bare_drop, 0.5),
         Target("XDP, over the limit, to the textbook", net(OVER) / net(OVER, TEXTBOOK), 0.25),
         Target("XDP + TC, admitted, to the textbook", whole(UNDER) / net(UNDER, TEXTBOOK), 0.25),
         Target("XDP, 1M sources, to the faster textbook LRU", net(MILLION) / best_lru, 0.25),
         Target("XDP + TC, 1M sources, to the same", whole(MILLION) / best_lru, 0.25),
         Target("XDP, 10,000 endpoints, to one", net(OPEN_POOLS) / net(OPEN_UDP), 1.5),
         Target("XDP, IPv6, to IPv4", net(OPEN_IPV6) / net(OPEN_UDP), 1.5),
         Target("XDP, both CPUs on an empty bucket, to one", net(OVER_BOTH) / net(OVER), 1.5),
         Target("XDP + TC, both CPUs admitted, to one", whole(UNDER_BOTH) / whole(UNDER), 1.5)],
        {"packets": Table("Nanoseconds per packet", ["Packet", "Program", "Net", "Gross"],
                          [row for case in CASES for row in rows(case)])},
        {"packets": Bars("What a packet costs", "net nanoseconds per packet (less is better)",
                         {case.label: bars(case)
                          for case in (OTHER_PORT, OPEN_UDP, OVER, UNDER, MILLION)})})
