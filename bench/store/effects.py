"""What each parameter did to the study's metric, as `summary.json` holds it."""

from typing import Literal

from bench.config.space import Value
from bench.config.validation import Frozen
from bench.stats.scores import Interval

Evidence = Literal["grid", "search", "brief_search", "solved", "promotions", "neighbour"]
WIDEST_OF_USE = 0.2
"""An interval that includes 0 and is wider than this says nothing."""


class Comparison(Frozen):
    """A parameter's best value against its worst. Each is one value, or the two ends of a range."""

    evidence: Evidence
    count: int
    """Of the trials or promotions that it rests on."""
    better: list[Value]
    worse: list[Value]
    gain: float
    interval: Interval | None

    @property
    def width(self) -> float:
        return self.interval.high - self.interval.low if self.interval else float("inf")

    @property
    def is_clear(self) -> bool:
        return bool(self.interval and self.interval.low > 0)

    @property
    def is_telling(self) -> bool:
        return self.is_clear or self.width <= WIDEST_OF_USE


class Effect(Frozen):
    family: str
    parameter: str
    tried: list[Value]
    """In order, in the finished trials on which it had a bearing."""
    comparison: Comparison | None
