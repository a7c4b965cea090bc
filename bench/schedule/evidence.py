"""What the planner is told, and what it answers. Plain values: no data, no workers and no clock."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple


class Tried(NamedTuple):
    architecture: str
    rung: int
    loss: float | None = None
    """None while it runs, and infinite if it gave no usable model."""
    may_rise: bool = True
    """It has not been promoted, nor found to have no more to gain."""


@dataclass
class Standing:
    """One family's part in the search so far."""

    family: str
    share: float
    """Its weight in taking turns, and beside other families the most of the budget that it gets."""
    has_rungs: bool
    """If not, its trials cost too little to be tried briefly."""
    is_open: bool = True
    """It can start a trial now."""
    spent: float = 0.0
    tried: dict[int, Tried] = field(default_factory=dict)
    """By trial."""

    @property
    def loss(self) -> float:
        return min((one.loss for one in self.tried.values() if one.loss is not None), default=math.inf)


class Step(NamedTuple):
    """A trial to start."""

    family: str
    rung: int
    promotes: int | None = None
    """The trial that it goes on from. Without one, the sampler gives a new configuration."""


@dataclass(frozen=True, kw_only=True)
class Quote:
    """What the stages after the search would pay for one trial, in core-seconds."""

    trial: int
    loss: float
    training: float
    """Once, as in the trial, on all of the search's images."""
    least_share: float = 0.0
    """Of that, if its rounds are cut to one. 1 if they cannot be cut."""
    speed_class: int = 0
    """The lower, the quicker it predicts."""
    last_fit: float
    """All that it could use, with the pixels or features that it lacks."""
    least_test: float
    whole_test: float
    test_inputs: Hashable = None
    """Those with the same share the dearest one's test cost."""
    files: float = 0.0
    """On the clock: for measuring its latency and writing its model folder."""
    conversion: float = 0.0
    """On the clock: for its ONNX file, should it win."""

    @property
    def is_elastic(self) -> bool:
        return self.least_share < 1


class FinalsPlan(NamedTuple):
    finalists: list[Quote]
    """In the order in which they deserve the time."""
    folds: int
    repeats: int
    seconds: float
    """On the clock, with all workers."""
    rounds_share: float = 1.0
    """Of their trials' rounds, for those that are elastic."""
