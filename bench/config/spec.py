"""The study file as validated, frozen types."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from bench.config.params import Params
from bench.config.space import Space
from bench.config.validation import Frozen

Metric = Literal["accuracy", "balanced_accuracy", "f1", "positive_f1"]
BALANCE: dict[Metric, float] = {"accuracy": 0.0, "f1": 0.5, "positive_f1": 0.5, "balanced_accuracy": 1.0}
"""How far each metric evens out the classes: an image's weight is its class's count to minus this power."""


class Download(Frozen):
    url: str = Field(pattern=r"^https?://")
    checksum: str | None = Field(None, pattern=r"^(md5|sha256):[0-9a-fA-F]+$")


class DataSpec(Frozen):
    path: Path | None = None
    test_path: Path | None = None
    """Relative to the study file, as is `path`."""
    download: list[Download] = []
    shared_with: str | None = Field(None, pattern=r"^[\w-]+$")
    """Another study, whose name its data goes by in `$BENCH_DATA` and among the downloads."""
    generator: Literal["concrete"] | None = None
    group_by: str | None = None
    path_column: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    label_column: str | None = Field(None, min_length=1, coerce_numbers_to_str=True)
    limit: int | None = Field(None, ge=4)
    validation: float = Field(0.2, gt=0, lt=1)
    test: float | None = Field(None, gt=0, lt=1)


class AimSpec(Frozen):
    metric: Metric = "f1"
    positive: str | None = None
    min_recall: float | None = Field(None, gt=0, le=1)
    max_latency_ms: float | None = Field(None, gt=0)
    max_params: int | None = Field(None, gt=0)
    max_size_mb: float | None = Field(None, gt=0, exclude_if=lambda size: size is None)
    tolerance: float = Field(1.0, ge=0, le=100)
    """In points."""

    @property
    def most_parameters(self) -> float:
        """Each takes four bytes of the file."""
        return min(self.max_params or math.inf, (self.max_size_mb or math.inf) * 1e6 / 4)

    def admits(self, milliseconds: float, megabytes: float | None) -> bool:
        return milliseconds <= (self.max_latency_ms or math.inf) and (megabytes or 0) <= (self.max_size_mb or math.inf)

    def positive_among(self, classes: Sequence[str]) -> int | None:
        return None if self.positive is None else classes.index(self.positive)


class Published(Frozen):
    accuracy: float
    data: str
    """What the figure was measured on."""


class PublishedSpec(Published):
    classes: list[str]
    images: list[int] = []
    """The figure is shown only beside data with these classes and, if any are listed, one of these sizes."""


@dataclass(frozen=True)
class Recipe:
    name: str
    params: Params
    published: PublishedSpec | None
    space: Space | None = None
    """With its one point, if it names a user's function."""


@dataclass(frozen=True)
class Spec:
    file: Path
    description: str
    time: str | float | None
    sampler: Literal["tpe", "random", "grid"]
    repeats: int
    pruning: bool
    committee: int
    data: DataSpec
    aim: AimSpec
    families: tuple[str, ...]
    spaces: dict[str, Space]
    baselines: list[Recipe]
