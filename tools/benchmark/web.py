"""The programs on either end of the HTTP benchmarks: wrk, iperf3 and HAProxy."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from lab import Address, Host, Lab, wait_for

from .rig import CALLER_CPU, on_cpu

WRK_SCRIPT = Path(__file__).with_name("wrk.lua")
RUN_S = 1  # the least that wrk takes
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


def wrk_command(to: Address, connections: int, reconnect: bool, seconds: int) -> list[str]:
    header = ["--header", "Connection: close"] if reconnect else []
    return on_cpu(CALLER_CPU, ["wrk", "--threads", 1, "--connections", connections, "--duration",
                               seconds, "--script", WRK_SCRIPT, *header, f"http://{to}/"])


def wrk_load(output: str) -> Load:
    return Load(**json.loads(output.splitlines()[-1]))


def wrk(host: Host, to: Address, connections: int, reconnect: bool = False) -> Load:
    return wrk_load(host.run(wrk_command(to, connections, reconnect, RUN_S)).stdout)


def start_iperf(host: Host, address: Address) -> None:
    host.spawn(f"iperf3 --server --bind {address.ip} --port {address.port}",
               stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: host.is_listening(address.port), "iperf3 to listen")


def iperf_command(to: Address, seconds: int) -> list[str]:
    return on_cpu(CALLER_CPU, f"iperf3 --client {to.ip} --port {to.port} --time {seconds}")


def start_haproxy(lab: Lab, host: Host, port: int, rule: str) -> Address:
    """A sidecar on the host's loopback."""
    address, config = Address("127.0.0.1", port), lab.folder / f"haproxy-{port}.cfg"
    config.write_text(HAPROXY_CONFIG.format(address=address, rule=rule))
    host.spawn(["/usr/sbin/haproxy", "-db", "-q", "-f", config])
    wait_for(lambda: host.is_listening(port), "HAProxy to listen")
    return address
