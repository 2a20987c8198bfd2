"""Loads that take turns many times a second, so that the machine's moods strike all alike."""

import random
import signal
import subprocess
import time
from typing import Callable, Collection

from lab import Host, wait_for
from lab.host import Command

from .samples import expect

TURN_S, TURNS, SETTLE_S = 0.02, 40, 0.02
LONGEST_S = 120


class Contender:
    """A load that is frozen but for its turns. `progress` reads how much of it has been served."""

    def __init__(self, host: Host, command: Command, progress: Callable[[], int]) -> None:
        self.progress, before = progress, progress()
        self.process = host.spawn(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        wait_for(lambda: progress() > before + 1000, f"the load on {host.name} to start")
        self.process.send_signal(signal.SIGSTOP)

    def turn_s(self) -> float:
        start_s = time.monotonic()
        self.process.send_signal(signal.SIGCONT)
        time.sleep(TURN_S)
        self.process.send_signal(signal.SIGSTOP)
        return time.monotonic() - start_s

    def finish(self) -> str:
        """Interrupts the load, and returns what it printed."""
        expect(self.process.poll() is None, "a load ended before its last turn")
        self.process.send_signal(signal.SIGINT)
        self.process.send_signal(signal.SIGCONT)
        return self.process.communicate(timeout=10)[0]


def shuffled(labels: Collection[str]) -> list[str]:
    return random.sample(list(labels), len(labels))


def take_turns(contenders: dict[str, Contender]) -> dict[str, float]:
    """Each contender's progress per second of its turns."""
    def counts() -> dict[str, int]:
        time.sleep(SETTLE_S)
        return {label: contender.progress() for label, contender in contenders.items()}

    before, seconds = counts(), dict.fromkeys(contenders, 0.0)
    for label, contender in list(contenders.items()) * TURNS:
        seconds[label] += contender.turn_s()
    return {label: (count - before[label]) / seconds[label] for label, count in counts().items()}
