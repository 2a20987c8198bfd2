"""The programs on either end of the HTTP benchmarks: wrk, iperf3 and HAProxy."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from lab import Address, Host, Lab, wait_for

from .rig import CALLER_CPU, on_cpu

WRK_SCRIPT = Path(__file__).with_name("wrk.lua")
RUN_S = 1  # the least that wrk and iperf3 take
HAPROXY_CONFIG = """
global
    nbthread 1
    maxconn 1000
defaults
    mode http
    timeout connect 5s
    timeout client 60s
    timeout server 60s
listen bench
    bind {address}
    {rule}
"""


class Load(NamedTuple):
    answers: int
    seconds: float
    bad_statuses: int  # 400 and above
    errors: int
    p99_us: float

    @property
    def per_second(self) -> float:
        return self.answers / self.seconds


def wrk(host: Host, to: Address, connections: int, reconnect: bool = False) -> Load:
    header = ["--header", "Connection: close"] if reconnect else []
    output = host.run(on_cpu(CALLER_CPU, [
        "wrk", "--threads", 1, "--connections", connections, "--duration", RUN_S, "--script",
        WRK_SCRIPT, *header, f"http://{to}/"])).stdout
    return Load(**json.loads(output.splitlines()[-1]))


def start_iperf(host: Host, address: Address) -> None:
    host.spawn(f"iperf3 --server --bind {address.ip} --port {address.port}",
               stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: host.is_listening(address.port), "iperf3 to listen")


def iperf_gbits(host: Host, to: Address) -> float:
    result = json.loads(host.run(on_cpu(
        CALLER_CPU, f"iperf3 --client {to.ip} --port {to.port} --time {RUN_S} --json")).stdout)
    if "error" in result:
        raise RuntimeError(f"iperf3: {result['error']}")
    return float(result["end"]["sum_received"]["bits_per_second"]) / 1e9


def start_haproxy(lab: Lab, host: Host, port: int, rule: str) -> Address:
    """A sidecar on the host's loopback."""
    address, config = Address("127.0.0.1", port), lab.folder / f"haproxy-{port}.cfg"
    config.write_text(HAPROXY_CONFIG.format(address=address, rule=rule))
    host.spawn(["/usr/sbin/haproxy", "-db", "-q", "-f", config])
    wait_for(lambda: host.is_listening(port), "HAProxy to listen")
    return address
