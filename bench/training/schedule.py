"""The learning rate over a training, and when to stop it early."""

import math

from bench.stats.scores import Scores
from bench.training.settings import TrainingParams

WARM_UP_SHARE = 0.2
WARM_UP_STEPS = 8
"""Before a cool-down. A share would make the start depend on the length."""


class Schedule:
    def __init__(self, params: TrainingParams) -> None:
        self._params = params
        self._rate = params.learning_rate
        self._best = -math.inf
        self._stale_epochs = 0

    def learning_rate(self, progress: float, step: int) -> float:
        """`progress` runs from 0 to 1.

        One cycle: Smith and Topin, 2017, arXiv:1708.07120. Cool-down: Hägele et al., 2024, arXiv:2405.18392.
        """
        if self._params.schedule == "cool_down":
            return self._rate * min((step + 1) / WARM_UP_STEPS, 1, (1 - progress) / self._params.cool_down)
        if self._params.schedule != "one_cycle":
            return self._rate
        if progress < WARM_UP_SHARE:
            return self._rate * (0.05 + 0.95 * progress / WARM_UP_SHARE)
        return self._rate * (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2

    @property
    def last_resumable_epoch(self) -> int:
        """Up to its end, a longer training does just the same. 0 if there is none."""
        params = self._params
        is_resumable = params.schedule == "cool_down" and not params.patience
        return math.floor(params.epochs * (1 - params.cool_down)) if is_resumable else 0

    def observe(self, scores: Scores) -> bool:
        """Takes an epoch's validation scores, and says whether they are the best so far."""
        params = self._params
        merit = -scores.loss if params.monitor == "loss" else scores.accuracy
        if merit > self._best + params.min_change:
            self._best, self._stale_epochs = merit, 0
            return True
        self._stale_epochs += 1
        if params.schedule == "plateau" and self._stale_epochs % params.plateau_patience == 0:
            self._rate = min(self._rate, max(self._rate * params.plateau_factor, params.min_learning_rate))
        return False

    @property
    def is_out_of_patience(self) -> bool:
        return 0 < self._params.patience <= self._stale_epochs
