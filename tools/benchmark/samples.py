"""Taking measurements: how hard to try, in what order, and the numbers that come of it."""

import operator
import statistics
from dataclasses import dataclass
from typing import Callable, Iterable, Iterator, TypeVar

T = TypeVar("T")


class WrongResult(RuntimeError):
    """What was timed did not do its job, so its time means nothing."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongResult(otherwise)


@dataclass(frozen=True)
class Effort:
    quick: bool

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def rounds(self, count: int) -> range:
        return range(self.pick(count, 1))

    def interleave(self, rounds: int, items: Iterable[T]) -> Iterator[T]:
        """Each item once a round, forwards and backwards in turn, so that drift favours none."""
        ordered = list(items)
        for number in self.rounds(rounds):
            yield from reversed(ordered) if number % 2 else ordered


@dataclass(frozen=True)
class Series:
    """One figure, once for each round. Arithmetic between two pairs them round by round."""

    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    @property
    def quartiles(self) -> tuple[float, float]:
        if len(self.values) == 1:
            return self.median, self.median
        low, _, high = statistics.quantiles(self.values, method="inclusive")
        return low, high

    def _with(self, other: "Series | float", apply: Callable[[float, float], float]) -> "Series":
        others = other.values if isinstance(other, Series) else [other] * len(self.values)
        return Series([apply(a, b) for a, b in zip(self.values, others, strict=True)])

    def __add__(self, other: "Series | float") -> "Series":
        return self._with(other, operator.add)

    def __sub__(self, other: "Series | float") -> "Series":
        return self._with(other, operator.sub)

    def __mul__(self, other: "Series | float") -> "Series":
        return self._with(other, operator.mul)

    def __truediv__(self, other: "Series | float") -> "Series":
        return self._with(other, operator.truediv)


def lowest(*series: Series) -> Series:
    return min(series, key=lambda each: each.median)


def highest(*series: Series) -> Series:
    return max(series, key=lambda each: each.median)


def extreme(*series: Series) -> Series:
    """The one value that is furthest from 0, for bounds that must hold every time."""
    return Series([max(abs(value) for each in series for value in each.values)])


class Samples:
    """All that a part measured, by keys of several words."""

    def __init__(self, values: dict[str, list[float]] | None = None) -> None:
        self.values = values or {}

    @staticmethod
    def _name(key: Iterable[object]) -> str:
        return " | ".join(map(str, key))

    def add(self, *key: object, **figures: float) -> None:
        """`add("direct", ms=3)` appends to the series `get("direct", "ms")`."""
        for figure, value in figures.items():
            self.values.setdefault(self._name([*key, figure]), []).append(value)

    def get(self, *key: object) -> Series:
        return Series(self.values[self._name(key)])
