"""The parts of the benchmark. A new one is a module with Part's functions, and a line in PARTS."""

from typing import Protocol

from ..report import Report
from ..samples import Effort, Samples
from . import control, fleet, flood, http, overload, packets, relay, replay


class Part(Protocol):
    def measure(self, samples: Samples, effort: Effort) -> None:
        """Runs the experiments, and raises WrongResult if one misbehaves."""

    def report(self, samples: Samples) -> Report:
        """Depends on nothing but the samples, which may come from the results file."""


PARTS: dict[str, Part] = {
    "packets": packets,
    "flood": flood,
    "http": http,
    "overload": overload,
    "relay": relay,
    "control": control,
    "fleet": fleet,
    "replay": replay,
}
