"""The geometry of a chart: axes, series, and where a value falls. `templates/macros/chart.html.j2` draws it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Self

from equita.reports.italian import plain
from equita.schemas.findings.common import Point

Unit = Literal["percent", "points", "number"]
_MAX_STEPS = 5
_LABELS: dict[Unit, Callable[[float], str]] = {
    "percent": lambda value: plain(100 * value) + "%",
    "points": lambda value: ("+" if value > 0 else "") + plain(100 * value),
    "number": plain,
}


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    @classmethod
    def spanning(cls, values: Iterable[float | None], unit: Unit, steps: int = _MAX_STEPS) -> Self:
        """The shortest axis with round ends that holds every value."""
        known = [value for value in values if value is not None] or [0.0]
        low, high = min(known), max(known)
        least_step = ((high - low) or 0.05) / steps
        magnitude = 10.0 ** math.floor(math.log10(least_step))
        step = next(size * magnitude for size in (1, 2, 5, 10) if size * magnitude >= least_step * (1 - 1e-9))
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        ticks = tuple((index * step, _LABELS[unit](index * step)) for index in range(first, last + 1))
        return cls(first * step, last * step, ticks)

    def place(self, value: float, start: float = 0, end: float = 100) -> float:
        """Where `value` falls on a line drawn from `start` to `end`."""
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(start + share * (end - start), 1)


@dataclass(frozen=True)
class Series:
    points: tuple[Point, ...]
    line: bool = True
    markers: bool = True
    style: int = 0  # picks the dash, the marker and the colour
    colour: int | None = None  # a style whose colour it takes instead

    @property
    def stretches(self) -> list[list[Point]]:
        """The points, cut wherever a value is missing."""
        return [list(points) for known, points in groupby(self.points, lambda point: point.y is not None) if known]


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: tuple[Series, ...]
    x_band: tuple[float, float] | None = None  # the tolerance, on either axis
    y_band: tuple[float, float] | None = None
    diagonal: bool = False
    shaded: tuple[tuple[float, float, str], ...] = ()  # from, to, and the state of those windows
    notches: tuple[float, ...] = ()  # model versions
    flags: tuple[tuple[float, str], ...] = ()  # alerts, or a tipping point, with a short label


def heights(curves: Iterable[Iterable[Point]]) -> list[float | None]:
    """Every value that the vertical axis must hold."""
    return [value for points in curves for point in points for value in (point.y, point.low, point.high)]
