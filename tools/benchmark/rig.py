"""What the parts share in setting up: the helpers, the two CPUs, and configurations."""

import json
import os
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from lab import Agent, Lab
from lab.agent import SHUNT, Json
from lab.host import Command, words

from .frames import nth_address

HELPERS = SHUNT.parent / "tools/benchmark"
CALLER_CPU, SERVER_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
FIRST_ENDPOINT = "198.18.0.1"  # RFC 2544 keeps this range for benchmarks


def on_cpu(cpu: int, command: Command) -> list[str]:
    return ["taskset", "--cpu-list", str(cpu), *words(command)]


@contextmanager
def sharing_cpu(cpu: int) -> Iterator[None]:
    """Keeps all that is started meanwhile on one CPU."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def many_upstreams(circuits: int, endpoints_each: int, port: str, settings: Json) -> Json:
    """Circuits pool0, pool1... at consecutive addresses."""
    return {f"pool{circuit}": {
        "targets": [f"{nth_address(FIRST_ENDPOINT, circuit * endpoints_each + n)}:{port}"
                    for n in range(endpoints_each)], **settings} for circuit in range(circuits)}


def write_config(lab: Lab, upstreams: Json) -> Path:
    path = lab.folder / "shunt.yaml"
    path.write_text(json.dumps({"upstreams": upstreams}, indent=1))  # JSON is YAML too
    return path


def refused_by(agent: Agent) -> int:
    """By the agent's own counters, over all circuits and reasons."""
    return sum(sum(circuit["refused"].values()) for circuit in agent.status()["circuits"])
