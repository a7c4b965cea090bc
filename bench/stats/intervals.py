"""Intervals for a score, and for the paired difference of two, that cover both the images and the seeds.

The images' variance is that of their influences, summed within groups, since copies do not err independently.
The runs' variance is that between folds and repeats. The two are added, which counts the images twice: the
excess pays for the overlap of the folds' training sets, which no estimate can see (Bengio and Grandvalet, 2004).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import stdtrit

from bench.config.spec import Metric
from bench.stats.estimates import Estimate, Repeat, centred, of_metric, of_specificity, over_repeats
from bench.stats.metrics import CONFIDENCE, Z, wilson
from bench.stats.scores import Interval


@dataclass(frozen=True)
class Judge:
    """Scores predictions on one set of images. Predictions are classes, repeats × images."""

    labels: np.ndarray
    groups: np.ndarray
    classes: int
    metric: Metric
    positive: int | None
    folds: np.ndarray | None = None
    """Repeats × images: the run that predicted each. None for one fixed model, which has no seed to vary."""
    population: np.ndarray | None = None
    """The images of each class in the set that these are a sample of. The scores are then those of that set."""
    min_recall: float | None = None
    """If set, predictions are confidences in the positive class, and the score is the specificity at this recall."""

    @cached_property
    def weights(self) -> np.ndarray:
        """How many images each one stands for."""
        if self.population is None:
            return np.ones(len(self.labels))
        return self.population[self.labels] / np.bincount(self.labels)[self.labels]

    def estimate(self, predicted: np.ndarray) -> Estimate:
        return over_repeats([self._repeat(row) for row in np.atleast_2d(predicted)])

    def score(self, predicted: np.ndarray, peers: Sequence[np.ndarray] = ()) -> Interval:
        """Wilson's interval at the sample size that the variance is worth (Korn and Graubard, 1998).

        `peers` are as in `difference`.
        """
        estimate = self.estimate(predicted)
        variance, freedom = self._variance(estimate, 0.0, list(map(self.estimate, peers)))
        size, value = self._effective_size, estimate.value
        if variance > 1e-15 and 0 < value < 1:
            quantile = stdtrit(freedom, (1 + CONFIDENCE) / 2)
            size = min(size, value * (1 - value) / variance * (Z / quantile) ** 2)
        plain = wilson(value * size, size)
        # With all of a few images right, or all wrong, the exact interval is the wider.
        exact = ((1 - CONFIDENCE) / 2) ** (1 / size)
        low = min(plain.low, exact) if value == 1 else plain.low
        high = max(plain.high, 1 - exact) if value == 0 else plain.high
        return _allowing_for_bias(estimate, low, high, least=0.0)

    def difference(
        self, first: np.ndarray, second: np.ndarray, comparisons: int = 1, peers: Sequence[np.ndarray] = ()
    ) -> Interval:
        """`first` minus `second`. All of `comparisons` such intervals hold together (Bonferroni).

        A few folds say little about the variance between runs, so it is also estimated from all pairs of `peers`:
        networks of the same kind, these two among them. The larger estimate is used.
        """
        estimate = self.estimate(first) - self.estimate(second)
        # Two imagined disagreements, so that agreeing on a few images is not taken for being equal.
        variance, freedom = self._variance(estimate, 2 / self._effective_size**2, list(map(self.estimate, peers)))
        reach = stdtrit(freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons)) * variance**0.5
        return _allowing_for_bias(estimate, estimate.value - reach, estimate.value + reach, least=-1.0)

    def _repeat(self, predicted: np.ndarray) -> Repeat:
        if self.min_recall:
            return of_specificity(self.labels == self.positive, predicted, self.weights, self.min_recall)
        value, influence, bias = of_metric(
            self.metric, self.labels, predicted, self.weights, self.classes, self.positive
        )
        influence = influence if self.metric == "accuracy" else centred(influence, self.labels, self._class_sizes)
        return value, influence, bias

    def _variance(self, estimate: Estimate, floor: float, peers: Sequence[Estimate] = ()) -> tuple[float, float]:
        """With its degrees of freedom."""
        by_group = np.bincount(np.unique(self.groups, return_inverse=True)[1], estimate.influence.mean(axis=0))
        image_freedom = max(1.0, self._effective_size - 1)
        images = float(by_group @ by_group) * len(by_group) / max(1, len(by_group) - 1) + floor
        if self.folds is None:
            return images, image_freedom
        pooled = [self._between_runs(first - second) for first, second in combinations(peers, 2)]
        runs = max(self._between_runs(estimate), float(np.mean(pooled or [0.0])))
        run_freedom = (len(self.folds) * (self.folds.max() + 1) - 1) * max(1, len(peers) - 1)
        satterthwaite = (images + runs) ** 2 / max(images**2 / image_freedom + runs**2 / run_freedom, 1e-300)
        # That rule grows bold just when a few runs agree by luck, so it is capped.
        return images + runs, max(1.0, min(satterthwaite, 2 * run_freedom))

    def _between_runs(self, estimate: Estimate) -> float:
        assert self.folds is not None
        repeats = zip(estimate.repeat_values, self.folds, estimate.influence, strict=True)
        runs = np.concatenate([value + np.bincount(folds, part) * (folds.max() + 1) for value, folds, part in repeats])
        return float(runs.var(ddof=1)) / len(runs)

    @cached_property
    def _class_sizes(self) -> np.ndarray:
        """In groups, since copies are no further evidence."""
        return np.bincount(np.unique(self.groups * self.classes + self.labels) % self.classes, minlength=self.classes)

    @cached_property
    def _effective_size(self) -> float:
        """Kish's: a macro average over a rare class is as uncertain as that class is small."""
        counts = self._class_sizes
        if self.min_recall:
            return max(1.0, float(min(counts[self.positive], counts.sum() - counts[self.positive])))
        if self.metric == "accuracy":
            weights = self.weights[np.unique(self.groups, return_index=True)[1]]
            return float(weights.sum() ** 2 / (weights @ weights))
        if self.metric == "positive_f1":
            return max(1.0, float(counts[self.positive]))
        return float(np.count_nonzero(counts) ** 2 / (1 / counts[counts > 0]).sum())


def _allowing_for_bias(estimate: Estimate, low: float, high: float, least: float) -> Interval:
    """The bias is itself uncertain, so the interval stretches to take it in and does not move."""
    low, high = low - max(estimate.bias, 0), high - min(estimate.bias, 0)
    return Interval(value=estimate.value, low=max(least, low), high=min(1.0, high))
