"""What a part makes of its samples: tables, targets and charts, as plain descriptions."""

import math
from dataclasses import dataclass, field
from typing import Iterable, Sequence

from .samples import Series


def number(value: float) -> str:
    """Three significant digits, or all of a whole part that has more."""
    if not value:
        return "0"
    return f"{value:,.{min(3, max(0, 2 - math.floor(math.log10(abs(value)))))}f}"


def figure(series: Series, unit: str = "") -> str:
    """The median, and the quartiles where they differ."""
    low, high = map(number, series.quartiles)
    return number(series.median) + unit + (f" ({low} to {high})" if low != high else "")


@dataclass
class Table:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Series]]

    def markdown(self) -> str:
        """Padded, so that it reads in a terminal too."""
        rows = [self.headings] + [[figure(cell) if isinstance(cell, Series) else cell
                                   for cell in row] for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)
        return "\n".join([f"{self.title}:", "", *lines])


@dataclass
class Target:
    """A bound on the median of a series. `unit` follows the number as it is."""

    what: str
    measured: Series
    bound: float
    unit: str = "x"
    at_least: bool = False

    @property
    def met(self) -> bool:
        median = self.measured.median
        return median >= self.bound if self.at_least else median <= self.bound


def target_table(title: str, targets: Iterable[Target]) -> Table:
    return Table(title, ["What", "Measured", "Target", "Result"], [
        [target.what, figure(target.measured, target.unit),
         f"{'≥' if target.at_least else '≤'} {target.bound:g}{target.unit}",
         "met" if target.met else "**missed**"] for target in targets])


@dataclass
class Bars:
    """Groups of labelled bars. Labels that start with "shunt" are set apart by colour."""

    title: str
    unit: str
    groups: dict[str, dict[str, Series]]


@dataclass
class Panel:
    unit: str
    lines: dict[str, list[float]]
    guide: tuple[str, list[float]]  # a dashed line to judge the others by
    logarithmic: bool = False


@dataclass
class Timeline:
    title: str
    times_s: list[float]
    phases: dict[str, float]  # when each starts
    panels: list[Panel]


Chart = Bars | Timeline


@dataclass
class Report:
    """Each table and chart has a name, by which docs/performance.md places it."""

    targets: list[Target] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)
