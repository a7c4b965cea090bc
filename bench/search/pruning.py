"""The median rule, applied at the same share of each trial's schedule.

Epochs are sampled, so two trials at epoch 5 are not alike: one may be annealed and the other at its peak rate.
"""

import statistics
from collections import deque

from bench.store.optuna_trials import CHECKPOINTS, checkpoint_epoch, losses_at_checkpoints
from bench.store.records import Trial

MIN_PEERS, MAX_PEERS = 3, 100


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
