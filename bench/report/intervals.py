"""Intervals for a score, and for the paired difference of two, that cover both the images and the seeds.

The images' variance is the delta method's, summed within groups, since copies do not err independently.
The runs' variance is that between folds and repeats. The two are added, which counts the images twice: the
excess pays for the overlap of the folds' training sets, which no estimate can see (Bengio and Grandvalet, 2004).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import stdtrit

from bench.evaluation import Interval
from bench.records import Metric
from bench.report.metrics import CONFIDENCE, Z, confusion_matrix, precision_recall_f1, wilson


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray
    """Repeats × images: what each prediction adds to the error of `value`. A row sums to 0."""
    repeat_values: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.value - other.value, self.influence - other.influence, self.repeat_values - other.repeat_values
        )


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

    def estimate(self, predicted: np.ndarray) -> Estimate:
        values, influences = zip(*map(self._linearise, np.atleast_2d(predicted)), strict=True)
        return Estimate(float(np.mean(values)), np.array(influences), np.array(values))

    def score(self, predicted: np.ndarray) -> Interval:
        """Wilson's interval at the sample size that the variance is worth (Korn and Graubard, 1998)."""
        estimate = self.estimate(predicted)
        variance, freedom = self._variance(estimate, floor=0.0)
        size = self._effective_size()
        if variance > 1e-15:
            quantile = stdtrit(freedom, (1 + CONFIDENCE) / 2)
            size = min(size, estimate.value * (1 - estimate.value) / variance * (Z / quantile) ** 2)
        return wilson(estimate.value * size, size).model_copy(update={"value": estimate.value})

    def difference(
        self, first: np.ndarray, second: np.ndarray, comparisons: int = 1, peers: Sequence[np.ndarray] = ()
    ) -> Interval:
        """`first` minus `second`. All of `comparisons` such intervals hold together (Bonferroni).

        A few folds say little about the variance between runs, so it is also estimated from all pairs of `peers`:
        networks of the same kind, these two among them. The larger estimate is used.
        """
        estimate = self.estimate(first) - self.estimate(second)
        # Two imagined disagreements, so that agreeing on a few images is not taken for being equal.
        variance, freedom = self._variance(estimate, 2 / self._effective_size() ** 2, list(map(self.estimate, peers)))
        reach = stdtrit(freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons)) * variance**0.5
        value = estimate.value
        return Interval(value=value, low=max(-1.0, value - reach), high=min(1.0, value + reach))

    def _variance(self, estimate: Estimate, floor: float, peers: Sequence[Estimate] = ()) -> tuple[float, float]:
        """With its degrees of freedom."""
        by_group = np.bincount(np.unique(self.groups, return_inverse=True)[1], estimate.influence.mean(axis=0))
        image_freedom = max(1, len(by_group) - 1)
        images = float(by_group @ by_group) * len(by_group) / image_freedom + floor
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

    def _effective_size(self) -> float:
        """Kish's: a macro average over a rare class is as uncertain as that class is small."""
        _, firsts = np.unique(np.stack([self.groups, self.labels]), axis=1, return_index=True)
        counts = np.bincount(self.labels[firsts], minlength=self.classes)
        if self.metric == "accuracy":
            return float(len(np.unique(self.groups)))
        if self.metric == "positive_f1":
            return max(1.0, float(counts[self.positive]))
        return float(np.count_nonzero(counts) ** 2 / (1 / counts[counts > 0]).sum())

    def _linearise(self, predicted: np.ndarray) -> tuple[float, np.ndarray]:
        labels, hit = self.labels, predicted == self.labels
        if self.metric == "accuracy":
            return float(hit.mean()), (hit - hit.mean()) / len(hit)
        confusion = confusion_matrix(labels, predicted, self.classes)
        _, recall, f1 = precision_recall_f1(confusion)
        true = confusion.sum(axis=1)
        counted = np.arange(self.classes) == self.positive if self.metric == "positive_f1" else true > 0
        share = counted / counted.sum()
        if self.metric == "balanced_accuracy":
            return float(share @ recall), share[labels] * (hit - recall[labels]) / true[labels]
        slope = share / np.maximum(true + confusion.sum(axis=0), 1)
        return float(share @ f1), slope[labels] * (2 * hit - f1[labels]) - slope[predicted] * f1[predicted]
