"""What is stored of each training run."""

import math
from typing import Literal

from bench.config.params import AnyParams
from bench.config.validation import Frozen
from bench.stats.scores import Scores

State = Literal["complete", "pruned", "failed", "cut_off"]


class Epoch(Frozen):
    number: int
    """Counts from 1."""
    train_loss: float
    learning_rate: float
    validation: Scores | None
    """None in the last fit, which holds nothing out."""


class Timing(Frozen):
    device: str
    precision: str
    threads: int
    train_seconds: float
    images_per_second: float
    peak_memory_mb: float
    busy_latency_ms: float | None
    """At batch 1 while other trials train. The ranking uses `Latency`, which is measured with the workers idle."""


class Latency(Frozen):
    """The shipped file's median time for one image, after warm-up and with the workers idle, and its size."""

    milliseconds: float
    device: str
    runtime: str
    threads: int
    precision: str
    megabytes: float | None = None


class Trial(Frozen):
    number: int
    """Unique in the study, over all families and the baselines."""
    baseline: str | None = None
    """The recipe's name, when this is a baseline and no trial of the search."""
    state: State
    """Only `complete` trials are ranked."""
    params: AnyParams
    seed: int
    parameter_count: int
    train_images: int
    started: float
    ended: float
    """Unix time, as is `started`."""
    history: list[Epoch] = []
    scores: Scores | None = None
    """On the validation split, with the weights that the training kept."""
    timing: Timing | None = None
    error: str | None = None
    allowance: float | None = None
    """The core-seconds of its rung in the search."""
    promoted_from: int | None = None
    """The briefer trial that earned it."""
    repeat: int | None = None
    """In a grid. Every cell's has the same seed."""
    predicted: list[int] | None = None
    """In a grid, the class that it gave each validation image."""

    @property
    def counts(self) -> bool:
        """Toward `--trials`."""
        return self.state in ("complete", "pruned") and not self.baseline and not self.was_too_slow

    @property
    def was_too_slow(self) -> bool:
        """For `--max-latency-ms`, so that it was not trained at all."""
        return self.state == "pruned" and not self.history

    @property
    def rounds(self) -> int:
        """Those that it was fitted for. A fitting without epochs is one."""
        return max(1, len(self.history))

    @property
    def loss(self) -> float:
        """What the search minimises."""
        return self.scores.loss if self.scores else math.inf
