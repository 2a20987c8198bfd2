"""Floods through real devices: what a packet costs on a tap, and how exactly a rate is held."""

import math
import statistics
from contextlib import ExitStack
from typing import Callable, NamedTuple

from lab import Address, Host, Lab
from lab.load import Flood, Sink

from ..frames import TO_MAC, frame, nth_address
from ..programs import bpftool, load_peers
from ..report import Bars, Report, Table, Target, number
from ..rig import HELPERS, SERVER_CPU, on_cpu
from ..samples import Effort, Samples, Series, expect, extreme

TAP_ROUNDS, TAP_TURNS, ACCURACY_ROUNDS = 15, 100, 3
SERVICE = Address("192.0.2.1", 5300)
SOURCES, FIRST_SOURCE = 50, "198.18.0.1"
RATE, BURST = 250, 100
SOURCE_RATE, SOURCE_BURST = RATE // SOURCES, BURST // SOURCES  # the same in total

ACCURACY_RATES = [10, 100, 1000, 10_000, 100_000]
ACCURACY_S = 1.55  # ends halfway between two tokens of the lowest rate
XDP_MODES = {"native": "with XDP", "off": "TC alone"}


def drop_everything(lab: Lab, host: Host) -> None:
    program = load_peers(host).programs["empty_xdp"]
    with host.entered():
        bpftool("net", "attach", "xdpdrv", "id", program, "dev", "tap0")


def shunt(xdp: str, settings: str) -> Callable[[Lab, Host], object]:
    return lambda lab, host: lab.agent(host).start(
        f"-i tap0 --xdp {xdp} --service flooded={SERVICE}/udp {settings}")


def nftables(limit: str) -> Callable[[Lab, Host], object]:
    """On the ingress hook, the earliest that nftables has."""
    return lambda lab, host: host.nft(f"""table netdev bench {{ chain ingress {{
        type filter hook ingress device tap0 priority 0;
        ip daddr {SERVICE.ip} udp dport {SERVICE.port} {limit} counter drop
    }}; }}""")


def hashlimit(lab: Lab, host: Host) -> None:
    host.run(f"iptables --table raw --append PREROUTING -d {SERVICE.ip} -p udp "
             f"--dport {SERVICE.port} -m hashlimit --hashlimit-name bench --hashlimit-mode srcip "
             f"--hashlimit-above {SOURCE_RATE}/second --hashlimit-burst {SOURCE_BURST} -j DROP")


class Limiter(NamedTuple):
    label: str
    install: Callable[[Lab, Host], object]


SHARED = f"--rate {RATE}/s --burst {BURST}"
EACH = f"--client-rate {SOURCE_RATE}/s --client-burst {SOURCE_BURST}"
FLOOR = Limiter("drop everything in XDP", drop_everything)
RATE_XDP = Limiter("shunt rate, XDP", shunt("native", SHARED))
RATE_TC = Limiter("shunt rate, TC alone", shunt("off", SHARED))
NFT_LIMIT = Limiter("nftables limit",
                    nftables(f"limit rate over {RATE}/second burst {BURST} packets"))
CLIENT_XDP = Limiter("shunt client-rate, XDP", shunt("native", EACH))
CLIENT_TC = Limiter("shunt client-rate, TC alone", shunt("off", EACH))
NFT_METER = Limiter("nftables meter", nftables(
    f"meter sources {{ ip saddr limit rate over {SOURCE_RATE}/second "
    f"burst {SOURCE_BURST} packets }}"))
HASHLIMIT = Limiter("iptables hashlimit", hashlimit)
GROUPS = {"One limit for all": [RATE_XDP, RATE_TC, NFT_LIMIT],
          "A limit for each source": [CLIENT_XDP, CLIENT_TC, NFT_METER, HASHLIMIT]}
LIMITERS = [FLOOR, *(limiter for group in GROUPS.values() for limiter in group)]


class Tapped:
    """A host of its own, with a tap device, a limiter and a socket behind it."""

    def __init__(self, lab: Lab, limiter: Limiter) -> None:
        self.limiter, self.host = limiter, lab.host(limiter.label)
        self.host.configure("tuntap add tap0 mode tap", f"link set tap0 address {TO_MAC} up",
                            f"address add {SERVICE.ip}/24 dev tap0")
        self.sink = Sink(self.host, SERVICE)
        self.received = 0
        limiter.install(lab, self.host)

    def check_held_its_rate(self, seconds: float) -> None:
        received = self.sink.count() - self.received
        self.received += received
        # A bucket for each source rounds by up to a token each.
        least, most = RATE * seconds - SOURCES, RATE * seconds + BURST + SOURCES
        expect(received == 0 if self.limiter == FLOOR else max(least, 1) <= received <= most,
               f"{self.limiter.label}: {received} packets passed in {seconds:.2f} s")


def measure_tap(samples: Samples, effort: Effort) -> None:
    frames = "".join(frame(nth_address(FIRST_SOURCE, n), SERVICE).hex() + "\n"
                     for n in range(SOURCES))
    with Lab() as lab:
        hosts = [Tapped(lab, limiter) for limiter in LIMITERS]
        for _ in effort.rounds(TAP_ROUNDS):
            command = [HELPERS / "tap", "tap0", TAP_TURNS, *(each.host.path for each in hosts)]
            *lines, seconds = hosts[0].host.run(on_cpu(SERVER_CPU, command),
                                                input=frames).stdout.splitlines()
            turns = [list(map(float, line.split())) for line in lines]
            for n, tapped in enumerate(hosts):
                tapped.check_held_its_rate(float(seconds))
                samples.add(tapped.limiter.label, ns=statistics.median(turn[n] for turn in turns),
                            above=statistics.median(turn[n] - turn[0] for turn in turns))
            hosts[1:] = hosts[:0:-1]


def measure_accuracy(samples: Samples, effort: Effort) -> None:
    with ExitStack() as labs:
        runs = []
        for xdp in XDP_MODES:
            lab = labs.enter_context(Lab())
            net = lab.pair()
            sinks = {rate: Sink(net.local, net.local.address(port))
                     for port, rate in enumerate(ACCURACY_RATES, SERVICE.port)}
            lab.agent(net.local).start(f"--xdp {xdp} " + " ".join(
                f"--service at{rate}={sink.target} --rate {rate}/s --burst {rate // 2}"
                for rate, sink in sinks.items()))
            runs += [(xdp, rate, net.remote, sink) for rate, sink in sinks.items()]
        # Always in one order, so that each bucket fills again while the others are flooded.
        for xdp, rate, sender, sink in runs * len(effort.rounds(ACCURACY_ROUNDS)):
            before = sink.count()
            flood = Flood(sender, sink.address, effort.pick(ACCURACY_S, 0.55)).wait()
            allowed = math.floor(rate * flood.seconds + rate // 2)
            expect(flood.packets > allowed or effort.quick,
                   f"{flood.packets} packets are too few to test {rate}/s: is the machine idle?")
            samples.add(xdp, rate, sent=flood.packets, allowed=allowed,
                        received=sink.count() - before)


def measure(samples: Samples, effort: Effort) -> None:
    measure_tap(samples, effort)
    measure_accuracy(samples, effort)


def report(samples: Samples) -> Report:
    def above(limiter: Limiter) -> Series:
        return samples.get(limiter.label, "above")

    def error(xdp: str, rate: int) -> Series:
        return (samples.get(xdp, rate, "received") / samples.get(xdp, rate, "allowed") - 1) * 100

    return Report(
        [Target("Tap flood, `rate`, to nftables limit", above(RATE_XDP) / above(NFT_LIMIT), 0.25),
         Target("Tap flood, `client-rate`, to nftables meter",
                above(CLIENT_XDP) / above(NFT_METER), 0.25),
         *(Target(f"Worst error of `rate` at the receiver, {words}",
                  extreme(*(error(xdp, rate) for rate in ACCURACY_RATES)), 1, "%")
           for xdp, words in XDP_MODES.items())],
        {"tap": Table("Nanoseconds per packet written to a tap device",
                      ["Limiter", "Above dropping everything", "Whole"],
                      [[limiter.label, above(limiter), samples.get(limiter.label, "ns")]
                       for limiter in LIMITERS]),
         "accuracy": Table(
             "Datagrams under a flood from both CPUs",
             ["`rate`", "Hooks", "Sent", "Allowed", "Received", "Error, %"],
             [[f"{rate:,}/s", words,
               *(f"{samples.get(xdp, rate, count).median:,.0f}"
                 for count in ("sent", "allowed", "received")), error(xdp, rate)]
              for rate in ACCURACY_RATES for xdp, words in XDP_MODES.items()])},
        {"tap": Bars("A flood through a tap device",
                     "nanoseconds per packet above dropping everything in XDP, which takes "
                     + number(samples.get(FLOOR.label, "ns").median),
                     {title: {limiter.label: above(limiter) for limiter in group}
                      for title, group in GROUPS.items()})})
