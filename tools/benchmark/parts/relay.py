"""The relay: what it makes of a flaky upstream, and what healthy traffic pays for it."""

from contextlib import ExitStack

from lab import Lab
from lab.flaky import PIPELINE, PUBLISHED, SEEDS, TUNED, Outcome, run_experiment

from ..report import Report, Table, Target, number
from ..rig import CALLER_CPU, sharing_cpu
from ..samples import Effort, Samples, Series, expect
from .http import CONNECTIONS, HAPROXY, Route

ROUNDS = 3
UNPROTECTED, SAME, HALVED = "Unprotected", "shunt, the same settings", "shunt, tuned"
PROTECTIONS = {UNPROTECTED: None, SAME: PIPELINE, HALVED: TUNED}

RETRIES, STALE, CACHE = "relay, `retries`", "relay, `stale`", "relay, `cache` hits"
SETTINGS = {RETRIES: "--retries 2", STALE: "--stale 60s", CACHE: "--cache 60s"}
PATHS = [HAPROXY, *SETTINGS]


def measure_healthy(samples: Samples, effort: Effort) -> None:
    with ExitStack() as labs:
        routes = {}
        for label in PATHS:
            lab = labs.enter_context(Lab())
            route = routes[label] = Route(lab, label)
            if label in SETTINGS:
                route.agent = lab.agent(route.caller).start(
                    f"--upstream web={route.web} {SETTINGS[label]}")
        for label in effort.interleave(ROUNDS, PATHS):
            samples.add(label, requests=routes[label].load(CONNECTIONS).per_second,
                        mean_us=1e6 / routes[label].load(1).per_second)
        for label in SETTINGS:
            relayed = routes[label].agent.circuit("web")["relay"]
            expect(relayed["requests"] >= routes[label].answers and not relayed["direct"],
                   f"{label}: wrk had {routes[label].answers} answers, but the relay {relayed}")


def measure(samples: Samples, effort: Effort) -> None:
    for seed in effort.pick(SEEDS, SEEDS[:1]):
        for label, settings in PROTECTIONS.items():
            samples.add(label, **run_experiment(settings, seed)._asdict())
    with sharing_cpu(CALLER_CPU):
        measure_healthy(samples, effort)


def report(samples: Samples) -> Report:
    get = samples.get
    shares = {label: get(label, "requests") / get(HAPROXY, "requests") * 100 for label in PATHS}
    flaky_rows: list[list[str | Series]] = [["A Go pipeline, published", *map(number, PUBLISHED)]]
    for label in PROTECTIONS:
        flaky_rows.append([label, *(get(label, figure) for figure in Outcome._fields)])

    def beats(what: str, label: str, share: float) -> list[Target]:
        return [Target(f"{what}: answered", get(label, "answered"), PUBLISHED.answered, "%",
                       at_least=True),
                Target(f"{what}: upstream calls", get(label, "calls"), share * PUBLISHED.calls, ""),
                Target(f"{what}: mean", get(label, "mean_ms"), share * PUBLISHED.mean_ms, " ms")]

    return Report(
        [*beats("Flaky upstream", SAME, 1), *beats("Flaky upstream, tuned", HALVED, 0.5),
         *(Target(f"Throughput of the {label}, of HAProxy's", shares[label], 80, "%", at_least=True)
           for label in (RETRIES, STALE))],
        {"flaky": Table(
            "A flaky upstream", ["Protection", "Answered, %", "Calls", "Mean, ms", "Fresh answers"],
            flaky_rows),
         "relay": Table(
             f"Healthy HTTP: throughput on {CONNECTIONS} connections, latency on one",
             ["Path", "Requests/s", "% of HAProxy", "Mean, µs"],
             [[label, get(label, "requests"), shares[label], get(label, "mean_us")]
              for label in PATHS])})
