"""The median rule, applied at the same share of each trial's schedule.

Epochs are sampled, so two trials at epoch 5 are not alike: one may be annealed and the other at its peak rate.
"""

import math
import statistics
from collections import deque

from bench.records import Trial

CHECKPOINTS = (40, 70)
"""In percent of a trial's epochs."""
MIN_PEERS, MAX_PEERS = 3, 100


def checkpoint_epoch(percent: int, epochs: int) -> int:
    return math.ceil(epochs * percent / 100)


def losses_at_checkpoints(trial: Trial) -> dict[int, float]:
    """The least validation loss so far, since single epochs at a high learning rate are noisy."""
    losses = [epoch.validation.loss for epoch in trial.history if epoch.validation]
    reached = {percent: checkpoint_epoch(percent, trial.params.epochs) for percent in CHECKPOINTS}
    return {percent: min(losses[:epoch]) for percent, epoch in reached.items() if epoch <= len(losses)}


class Pruner:
    """One family's. The bars go out with a job, so a worker never waits for a verdict."""

    def __init__(self) -> None:
        self._losses: dict[int, deque[float]] = {percent: deque(maxlen=MAX_PEERS) for percent in CHECKPOINTS}

    def observe(self, trial: Trial) -> None:
        if trial.state == "complete":
            for percent, loss in losses_at_checkpoints(trial).items():
                self._losses[percent].append(loss)

    def bars(self, epochs: int) -> dict[int, float]:
        bars = {
            checkpoint_epoch(percent, epochs): statistics.median(losses)
            for percent, losses in self._losses.items()
            if len(losses) >= MIN_PEERS
        }
        return {epoch: bar for epoch, bar in bars.items() if epoch < epochs}
