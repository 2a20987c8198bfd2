"""A first-come-first-served server under open-loop load, behind each kind of protection."""

import time
from contextlib import ExitStack
from typing import NamedTuple, Sequence

from lab import Lab
from lab.load import Call, Crowd, Workers, percentile
from lab.nginx import Nginx

from .samples import Effort, Samples, expect

WORKERS, SERVICE_S, TARGET_S, PATIENCE_S = 4, 0.01, 0.06, 1
CAPACITY = WORKERS / SERVICE_S
SETTLE_S, PHASE_S, BIN_S = 3, 5, 0.5
LAST_CALLS_S = 0.2  # those of a phase meet the server of the next
REFUSALS = "refused", "503"

NOTHING, LIMIT_REQ, LIMIT_CONN = "no protection", "nginx limit_req", "nginx limit_conn"
SHUNT = "shunt target-latency"
PROTECTIONS = [NOTHING, LIMIT_REQ, LIMIT_CONN, SHUNT]
# Tuned by one who knows the healthy server: its very rate, and three calls for each worker.
NGINX_LIMITS = {
    LIMIT_REQ: f"limit_req_zone $server_port zone=all:1m rate={CAPACITY:.0f}r/s; "
               f"limit_req zone=all burst={3 * WORKERS} nodelay;",
    LIMIT_CONN: f"limit_conn_zone $server_port zone=all:1m; limit_conn all {3 * WORKERS};",
}


class Phase(NamedTuple):
    label: str
    load: float  # in multiples of the healthy capacity; it never falls from one phase to the next
    slowdown: int = 1
    settle_s: float = SETTLE_S
    seconds: float = PHASE_S


HALF = Phase("half load", 0.5, settle_s=0, seconds=3)
STORY = [HALF, Phase("4x load", 4), Phase("4x load, 3x slower", 4, 3),
         Phase("4x load, recovered", 4)]
DOUBLE, TENFOLD = Phase("2x load", 2), Phase("10x load", 10)
OVERLOADS = [DOUBLE, STORY[1], TENFOLD, *STORY[2:]]


def starts_s(phases: Sequence[Phase]) -> list[float]:
    """When each phase starts, and then when the last ends."""
    return [sum(phase.seconds for phase in phases[:n]) for n in range(len(phases) + 1)]


def bins_s() -> list[float]:
    return [n * BIN_S for n in range(round(starts_s(STORY)[-1] / BIN_S))]


class Site:
    def __init__(self, lab: Lab, protection: str) -> None:
        server, self.caller = lab.pair()
        # Abandoned calls keep their ports, and connect() slows down as free ones grow few.
        self.caller.sysctl("net.ipv4.ip_local_port_range", "1024 65535")
        self.workers = Workers(server, server.address(80), WORKERS, SERVICE_S)
        self.address = self.workers.address
        self.crowds: list[Crowd] = []
        if protection == SHUNT:
            lab.agent(server).start(
                f"--service web={self.address} --target-latency {TARGET_S * 1000:.0f}ms")
        if protection in NGINX_LIMITS:
            self.address = Nginx(lab, server, server.address(8080),
                                 f"location / {{ proxy_pass http://{self.address}; }}",
                                 f"{NGINX_LIMITS[protection]} error_log stderr crit;",
                                 log=False).address

    def add_load(self, load: float, seconds: float) -> None:
        self.crowds.append(Crowd(self.caller, self.address, load * CAPACITY, seconds,
                                 patience_s=PATIENCE_S))


def play(phases: Sequence[Phase], protections: Sequence[str]) -> dict[str, list[Call]]:
    """Puts fresh servers through the phases side by side. Times count from the first's start."""
    *begins_s, end_s = starts_s(phases)
    with ExitStack() as labs:
        sites = {each: Site(labs.enter_context(Lab()), each) for each in protections}
        zero_s, load = time.monotonic(), 0.0
        for phase, begin_s in zip(phases, begins_s):
            time.sleep(max(0, zero_s + begin_s - time.monotonic()))
            for site in sites.values():
                site.workers.set_service_time(phase.slowdown * SERVICE_S)
                if phase.load > load:
                    site.add_load(phase.load - load, end_s - begin_s)
            load = phase.load
        time.sleep(max(0, zero_s + end_s - time.monotonic()))
        calls = {each: [call._replace(due_s=call.due_s - zero_s)
                        for crowd in site.crowds for call in crowd.wait()]
                 for each, site in sites.items()}
    return calls


def figures(calls: list[Call], from_s: float, to_s: float) -> dict[str, float]:
    """Goodput by when calls ended, the rest by when they began. None admitted counts as slow."""
    ended = [call for call in calls if from_s <= call.due_s + call.latency_s < to_s]
    begun = [call for call in calls if from_s <= call.due_s < to_s]
    admitted = [call.latency_s for call in begun if call.outcome not in REFUSALS]
    return {"goodput": sum(call.outcome == "200" for call in ended) / (to_s - from_s),
            "p99_ms": 1000 * percentile(admitted or [PATIENCE_S], 99),
            "refused": len(begun) - len(admitted)}


def measure_round(samples: Samples, effort: Effort) -> None:
    # Two CPUs cannot make ten times the load for all four at once.
    for phases, protections in [(STORY, PROTECTIONS), ([DOUBLE], PROTECTIONS),
                                ([TENFOLD], PROTECTIONS[:2]), ([TENFOLD], PROTECTIONS[2:])]:
        for protection, calls in play(phases, protections).items():
            behind_s = percentile((call.latency_s for call in calls), 99) - PATIENCE_S
            expect(behind_s < TARGET_S or effort.quick,
                   f"the callers fell {behind_s:.2f} s behind their plan: is the machine idle?")
            for phase, begin_s in zip(phases, starts_s(phases)):
                samples.add(protection, phase.label,
                            **figures(calls, begin_s + phase.settle_s,
                                      begin_s + phase.seconds - LAST_CALLS_S))
            for bin_s in bins_s() if phases == STORY else []:
                samples.add(protection, bin_s, **figures(calls, bin_s, bin_s + BIN_S))
