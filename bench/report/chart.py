"""Charts as positions in percent of the plot. The page draws them at any width without scaling their text."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from bench.system.notation import rounded

MOST_TICKS = 5
MARGIN = 0.06
LABEL_ROOM = 6
ROOM_A_DIGIT = 3.2
# A loss can be exactly 0, which a logarithmic axis cannot place.
SMALLEST_LOGGED = 1e-6


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""
    tooltip: str = ""
    spread: tuple[float, float] | None = None
    """An interval on y."""


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    """A class of the style sheet."""
    mark: Literal["dots", "rings", "line", "dashes"]
    points: list[Point]


@dataclass(frozen=True)
class Axis:
    title: str
    scale: Literal["linear", "log", "count", "share"] = "linear"
    values: tuple[float, ...] = ()
    """Rising. If given, the ticks stand on these."""


class Scale:
    """An axis fitted around its values."""

    def __init__(self, axis: Axis, values: Iterable[float]) -> None:
        self.axis = axis
        warped = [self._warp(value) for value in values]
        low, high = min(warped), max(warped)
        margin = MARGIN * (high - low) or {"log": 0.4, "count": 1}.get(axis.scale, 0.02)
        self._low, self._high = low - margin, high + margin

    def place(self, value: float) -> float:
        return round(100 * (self._warp(value) - self._low) / (self._high - self._low), 1)

    def ticks(self) -> list[tuple[float, str]]:
        if self.axis.values:
            return self._given_ticks()
        if self.axis.scale == "share":
            return [(self.place(tick), f"{rounded(100 * tick, 6)}%") for tick in self._even_ticks() if 0 <= tick <= 1]
        ticks = self._log_ticks() if self.axis.scale == "log" else self._even_ticks()
        return [(self.place(tick), rounded(tick, 6)) for tick in ticks]

    def _warp(self, value: float) -> float:
        return math.log10(max(value, SMALLEST_LOGGED)) if self.axis.scale == "log" else value

    def _given_ticks(self) -> list[tuple[float, str]]:
        """The two ends, and those between that have room."""
        first, *others = ((self.place(one), rounded(one, 6 if one >= 1 else 2)) for one in self.axis.values)
        ticks = [first]
        for place, text in [*others[-1:], *others[:-1]]:
            if all(abs(place - at) >= ROOM_A_DIGIT * ((len(text) + len(own)) / 2 + 1) for at, own in ticks):
                ticks.append((place, text))
        return sorted(ticks)

    def _even_ticks(self) -> list[float]:
        return _round_numbers(self._low, self._high, whole=self.axis.scale == "count")

    def _log_ticks(self) -> list[float]:
        decades = range(math.floor(self._low), math.ceil(self._high) + 1)
        for multiples in ((1, 2, 5), (1, 3), (1,)):
            candidates = (multiple * 10.0**decade for decade in decades for multiple in multiples)
            ticks = [tick for tick in candidates if self._low <= math.log10(tick) <= self._high]
            if len(ticks) <= MOST_TICKS:
                break
        if len(ticks) < 2:
            return _round_numbers(10**self._low, 10**self._high, whole=False)
        return ticks[:: math.ceil(len(ticks) / MOST_TICKS)]


def _round_numbers(low: float, high: float, whole: bool) -> list[float]:
    least_step = max((high - low) / MOST_TICKS, float(whole))
    decade = 10.0 ** math.floor(math.log10(least_step))
    step = next(multiple * decade for multiple in (1, 2, 5, 10) if multiple * decade >= least_step)
    return [round(count * step, 12) for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


@dataclass(frozen=True)
class Chart:
    title: str
    x: Scale
    y: Scale
    series: list[Series]
    caption: str


def chart(title: str, x: Axis, y: Axis, series: list[Series], caption: str = "") -> Chart | None:
    """None when there is nothing to draw."""
    series = [one for one in series if one.points]
    points = [point for one in series for point in one.points]
    if not points:
        return None
    heights = (height for point in points for height in (point.y, *(point.spread or ())))
    across, up = Scale(x, (point.x for point in points)), Scale(y, heights)
    return Chart(title, across, up, [_with_crowded_labels_joined(one, across, up) for one in series], caption)


def _with_crowded_labels_joined(series: Series, x: Scale, y: Scale) -> Series:
    points, holders = list(series.points), list[int]()
    for index, point in enumerate(points):
        if not point.label:
            continue
        for holder in holders:
            other = points[holder]
            if max(abs(x.place(point.x) - x.place(other.x)), abs(y.place(point.y) - y.place(other.y))) < LABEL_ROOM:
                points[holder] = replace(other, label=f"{other.label}, {point.label}")
                points[index] = replace(point, label="")
                break
        else:
            holders.append(index)
    return replace(series, points=points)


def staircase(points: Iterable[Point], better: Callable[[float, float], bool], until: float) -> list[Point]:
    """The best y so far as x grows: a search's progress, or a Pareto front."""
    steps: list[Point] = []
    for point in sorted(points, key=lambda point: point.x):
        if not steps:
            steps.append(Point(point.x, point.y))
        elif better(point.y, steps[-1].y):
            steps += [Point(point.x, steps[-1].y), Point(point.x, point.y)]
    return [*steps, Point(until, steps[-1].y)] if steps else []
