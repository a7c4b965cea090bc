"""What the training loop is given and gives back. The coordinator builds these without importing torch."""

import math
from dataclasses import dataclass, field

import numpy as np

from bench.stats.scores import Scores
from bench.store.records import Epoch, State


@dataclass(frozen=True)
class Rows:
    """Rows of the dataset with their labels, which are the only labels that a training sees."""

    rows: np.ndarray
    labels: np.ndarray
    groups: np.ndarray | None = None
    """Copies and near copies share one."""

    @property
    def group_of_each(self) -> np.ndarray:
        return self.rows if self.groups is None else self.groups


@dataclass(frozen=True, kw_only=True)
class Task:
    train: Rows
    validation: Rows | None
    seed: int
    balance: float = 0.0
    """0 draws images as they come; 1 draws all classes equally often."""
    score_balance: float = 0.0
    """The same, for the weights of the validation loss."""
    positive: int | None = None
    deadline: float = math.inf
    """Unix time, checked at every step."""
    paced: bool = False
    """When the clock runs ahead of the steps, the schedule follows the clock and ends whole at the deadline."""
    watched: bool = True
    """Whether to validate after each epoch, or only after the last."""
    may_resume: bool = False
    """Whether a checkpoint is wanted."""
    resume: Checkpoint | None = None
    """Of the same training with fewer epochs."""


@dataclass(kw_only=True)
class Fitted:
    state: State = "complete"
    history: list[Epoch] = field(default_factory=list)
    scores: Scores | None = None
    logits: np.ndarray | None = None
    """Of the validation images, by the weights that were kept."""
    images_seen: int = 0
    seconds: float = 0.0
    peak_memory_mb: float = 0.0
    error: str | None = None
    checkpoint: Checkpoint | None = None


@dataclass(frozen=True)
class Checkpoint:
    """A training before its cool-down."""

    so_far: Fitted
    states: bytes
    """Of the network and its optimiser, by `torch.save`."""


def steps_an_epoch(images: int, batch_size: int) -> int:
    """The images are dealt evenly over these, so that BatchNorm never gets a batch of one."""
    return max(1, min(math.ceil(images / batch_size), images // 2))
