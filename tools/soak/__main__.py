"""Runs rounds of upsets under traffic, and then judges: python3 -m soak MINUTES [SEED]"""

import os
import random
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

from lab import Lab, wait_for

from .scene import Scene
from .traffic import PATIENCE_S, HttpCaller, faults, history
from .upsets import UPSETS, kill

# Growth shows only in a daemon that lives long, so it is killed in the first part alone.
KILLING_SHARE = 1 / 3
LEAST_QUIET_ROUNDS = 4
NOISE_KB, NOISE_DESCRIPTORS = 1024, 2


class Usage(NamedTuple):
    memory_kb: int
    descriptors: int


def usage(pid: int) -> Usage:
    """Of a process and its children."""
    memory = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    own = Usage(sum(map(int, memory)), len(os.listdir(f"/proc/{pid}/fd")))
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return Usage(*map(sum, zip(own, *(usage(int(child)) for child in children))))


def run_round(scene: Scene, dice: random.Random, killing: bool) -> Usage:
    upsets = UPSETS + [kill] * 2 * killing
    for upset in dice.sample(upsets, len(upsets)):
        history.append(upset.__name__)
        upset(scene, dice)
        if faults:
            raise RuntimeError(f"the last upsets were {', '.join(history[-6:])}")
    used = usage(scene.agent.process.pid)
    print(f"{time.monotonic() - scene.started_s:5.0f} s: "
          f"{sum(caller.outcomes.total() for caller in scene.callers):7} calls, "
          f"{used.memory_kb} kB, {used.descriptors} descriptors{', killed twice' * killing}",
          flush=True)
    return used


def check_growth(rounds: list[Usage]) -> None:
    """Tables fill and empty, so it compares the peaks of the two halves."""
    early, late = rounds[:len(rounds) // 2], rounds[len(rounds) // 2:]
    for field, noise in ("memory_kb", NOISE_KB), ("descriptors", NOISE_DESCRIPTORS):
        before, after = (max(getattr(used, field) for used in half) for half in (early, late))
        if after > before + noise:
            faults.append(f"{field} grew from {before} to {after}")


def check_counts(scene: Scene) -> None:
    for caller in scene.callers:
        print(f"{caller.name:10} {dict(caller.outcomes.most_common())}")
        if isinstance(caller, HttpCaller):
            caller.http.close()
            if sent := caller.refused_paths.intersection(scene.servers[caller.name].paths):
                faults.append(f"refused calls reached {caller.name}: {sorted(sent)[:10]}")
    for name in "healthy", "datagrams", "relayed", "web":
        circuit = scene.agent.circuit(name)
        if circuit["failed"] or any(circuit["refused"].values()) or not circuit["admitted"]:
            faults.append(f"{name} was always well, and status shows {circuit}")
    if scene.count("relayed", "200") <= len(scene.servers["relayed"].paths):
        faults.append("the relay never answered from its cache")
    if not scene.count("limited", "429"):
        faults.append("the rate never refused a call")
    for name in "healthy", "flapping", "far", "relayed", "shielded", "web":
        wait_for(lambda: not any(map(scene.agent.circuit(name).get, ["connections", "inflight"])),
                 f"the slots of {name} to come back", PATIENCE_S)


def soak(scene: Scene, seconds: float, dice: random.Random) -> None:
    while time.monotonic() < scene.started_s + KILLING_SHARE * seconds:
        run_round(scene, dice, killing=True)
    rounds: list[Usage] = []
    while time.monotonic() < scene.started_s + seconds or len(rounds) < LEAST_QUIET_ROUNDS:
        rounds.append(run_round(scene, dice, killing=False))
    scene.stop_traffic()
    check_growth(rounds)
    check_counts(scene)
    if status := scene.agent.stop():
        faults.append(f"the daemon exited with {status}")


def main(minutes: str, seed: str = "") -> None:
    seed = seed or str(random.randrange(10_000))
    print(f"Soaking for {minutes} minutes, with SEED={seed}", flush=True)
    with Lab() as lab:
        scene = Scene(lab)
        try:
            soak(scene, 60 * float(minutes), random.Random(seed))
        except (RuntimeError, TimeoutError) as error:
            faults.append(str(error))
        finally:
            scene.stop_traffic()
        if faults:
            log = scene.agent.log().splitlines()[-40:]
            sys.exit("\n".join(["shunt last logged:", *log, "", "The soak failed:", *faults[:10]]))
    print("The soak passed.")


main(*sys.argv[1:])
