"""One Redis under a fleet of simulated agents: its load, and the size at which it runs out."""

import subprocess
import time

from lab import Address, Lab
from lab.redis import Redis

from ..report import Report, Table, Target
from ..rig import CALLER_CPU, HELPERS, SERVER_CPU, on_cpu
from ..samples import Effort, Samples, Series, expect

ROUNDS, SECONDS, BEATS_EACH = 2, 4, 4
USUAL, LARGE = 1000, 6000
SIZES = USUAL, 3000, LARGE
FIGURES = {
    "beats": "Beats a second",
    "cpu": "Redis, % of a CPU",
    "traffic": "Redis, MB/s in and out",
    "memory": "Redis, MiB in use",
    "p99": "A beat's round trip, p99, ms",
    "mean": "Sum of the shares, mean, % of `fleet-rate`",
    "highest": "Sum of the shares, highest, %",
    "losses": "Connections given up",
}


def totals(redis: Redis) -> tuple[float, float, float]:
    """The time, and the server's CPU seconds and bytes so far."""
    info = redis.info()
    return (time.monotonic(), float(info["used_cpu_sys"]) + float(info["used_cpu_user"]),
            float(info["total_net_input_bytes"]) + float(info["total_net_output_bytes"]))


def measure_once(lab: Lab, size: int, seconds: float) -> dict[str, float]:
    host = lab.host("fleet")
    redis = Redis(lab, host, Address("127.0.0.1", 6379)).start(
        f"--maxclients {2 * size + 100} --tcp-backlog 4096", on_cpu(SERVER_CPU, ""))
    fleet = host.spawn(on_cpu(CALLER_CPU, [HELPERS / "members", redis.url, size, seconds]),
                       stdout=subprocess.PIPE)
    assert fleet.stdout
    expect(fleet.stdout.readline() == "ready\n", "the simulated agents did not start")
    before = totals(redis)
    beats, p99, mean, highest, losses = map(float, fleet.stdout.readline().split())
    took_s, cpu_s, sent = (now - then for now, then in zip(totals(redis), before))
    memory = int(redis.info()["used_memory"]) / 2**20
    expect(size > USUAL or redis.ask("zcard shunt:seen") == str(size), "not every agent joined")
    return {"beats": beats, "cpu": 100 * cpu_s / took_s, "traffic": sent / took_s / 1e6,
            "memory": memory, "p99": p99, "mean": mean, "highest": highest, "losses": losses}


def measure(samples: Samples, effort: Effort) -> None:
    for size in effort.interleave(ROUNDS, SIZES):
        with Lab() as lab:
            samples.add(size, **measure_once(lab, size, effort.pick(SECONDS, 2)))


def report(samples: Samples) -> Report:
    def fills_a_cpu(size: int) -> str:
        hosts = samples.get(size, "beats") / samples.get(size, "cpu") * 100 / BEATS_EACH
        return f"{round(hosts.median, -2):,.0f}"

    rows: list[list[str | Series]] = [[label, *(samples.get(size, figure) for size in SIZES)]
                                      for figure, label in FIGURES.items()]
    rows.append(["Hosts that would fill its CPU, at this cost of a beat", *map(fills_a_cpu, SIZES)])
    return Report(
        [Target(f"Sum of {USUAL:,} hosts' shares, mean", samples.get(USUAL, "mean"), 95, "%", True),
         Target(f"Sum of {USUAL:,} hosts' shares, highest", samples.get(USUAL, "highest"),
                105, "%")],
        {"fleet": Table("One Redis, with one `fleet-rate` on every host",
                        ["Hosts", *(f"{size:,}" for size in SIZES)], rows)})
