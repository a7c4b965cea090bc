"""A score with what each image adds to its error, which is all that an interval needs to know of a metric."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, binom, gammaln, xlogy

from bench.config.spec import Metric
from bench.stats.metrics import precision_recall_f1, tallies

FEWEST_IN_A_STRATUM = 10
MOST_IN_A_BIASED_CLASS = 50
"""The bias of a class's F1 falls as 1/n, and beyond this it is under a tenth of a point."""


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray
    """Repeats × images: what each prediction adds to the error of `value`."""
    repeat_values: np.ndarray
    bias: float = 0.0
    """How far `value` is expected to lie above the score on unlimited images."""

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(
            self.value - other.value,
            self.influence - other.influence,
            self.repeat_values - other.repeat_values,
            self.bias - other.bias,
        )


Repeat = tuple[float, np.ndarray, float]
"""The value, the influences and the bias in one repeat."""


def over_repeats(repeats: list[Repeat]) -> Estimate:
    values, influences, biases = zip(*repeats, strict=True)
    return Estimate(float(np.mean(values)), np.array(influences), np.array(values), float(np.mean(biases)))


def of_metric(
    metric: Metric, labels: np.ndarray, predicted: np.ndarray, weights: np.ndarray, classes: int, positive: int | None
) -> Repeat:
    """An image's influence is what its mistake costs. A derivative would be 0 in a class of one image."""
    missed = predicted != labels
    if metric == "accuracy":
        value = float(np.average(~missed, weights=weights))
        return value, weights * (~missed - value) / weights.sum(), 0.0
    hits, true, called = tallied = tallies(labels, predicted, classes, weights)
    _, recall, f1 = precision_recall_f1(tallied)
    counted = np.arange(classes) == positive if metric == "positive_f1" else true > 0
    share = counted / counted.sum()
    if metric == "balanced_accuracy":
        return float(share @ recall), -missed.astype(float) * share[labels] * weights / true[labels], 0.0
    own = 2 * (hits[labels] + weights) / (true[labels] + called[labels] + weights) - f1[labels]
    other = 2 * hits[predicted] / np.maximum(true[predicted] + called[predicted] - weights, 1) - f1[predicted]
    costs = missed * (share[labels] * own + share[predicted] * other)
    squares = np.bincount(predicted, missed * weights**2, classes)
    return float(share @ f1), -costs, _f1_bias(np.bincount(labels, minlength=classes), tallied, squares, share)


def of_specificity(is_positive: np.ndarray, confidences: np.ndarray, weights: np.ndarray, recall: float) -> Repeat:
    """The share of other images that stay below the highest threshold which catches `recall` of the positive ones."""
    positives, others = np.sort(confidences[is_positive]), np.where(is_positive, 0, weights)
    count, rank = len(positives), misses_allowed(len(positives), recall)
    order = np.argsort(confidences)
    below = np.concatenate([[0], others[order].cumsum()]) / others.sum()
    # The specificity if each positive image were the last one caught.
    placements = below[np.searchsorted(confidences[order], positives)]
    value = float(placements[rank])
    influence = others / others.sum() * ((confidences < positives[rank]) - value)
    # Which image that is varies too, as the bootstrap would find (Maritz and Jarrett, 1978).
    chances = np.diff(betainc(rank + 1, count - rank, np.arange(count + 1) / count))
    direction = (confidences[is_positive] > positives[rank]) - (count - rank - 1) / count
    spread = math.sqrt(chances @ (placements - value) ** 2)
    influence[is_positive] = direction * spread / max(float(np.linalg.norm(direction)), 1e-12)
    return value, influence, 0.0


def misses_allowed(positives: int, recall: float) -> int:
    return min(positives - 1, math.floor((1 - recall) * positives + 1e-9))


def centred(influence: np.ndarray, labels: np.ndarray, class_sizes: np.ndarray) -> np.ndarray:
    """Within each class, as the split is stratified. Small classes would lose their variance so, and are pooled."""
    pool = len(class_sizes)
    strata = np.where(class_sizes[labels] < FEWEST_IN_A_STRATUM, pool, labels)
    sizes = np.append(class_sizes, class_sizes[class_sizes < FEWEST_IN_A_STRATUM].sum())[strata]
    means = np.bincount(strata, influence)[strata] / np.bincount(strata)[strata]
    inflated = (influence - means) * np.sqrt(sizes / np.maximum(sizes - 1, 1))
    return np.where(sizes < FEWEST_IN_A_STRATUM, influence, inflated)


def _f1_bias(images: np.ndarray, tallied: np.ndarray, squares: np.ndarray, share: np.ndarray) -> float:
    """F1 is a ratio, so on a few images it is biased: five points low with one image a class and 80% right.

    Classes of one size are taken to be alike, with binomial hits and Poisson false alarms. In a sample, one false
    alarm may stand for many: `squares` are the sums of their squared weights, by the class that they name.
    """
    bias = 0.0
    for size in np.unique(images[(share > 0) & (images > 0) & (images <= MOST_IN_A_BIASED_CLASS)]).tolist():
        alike = (images == size) & (share > 0)
        hits, true, called = tallied[:, alike].sum(axis=1)
        # In units of one image of these classes.
        lump = squares[alike].sum() / (called - hits) * size * alike.sum() / true if squares[alike].any() else 1
        recall, alarms = min(1.0, hits / true), max(0.0, size * (called - hits) / true / lump)
        caught, false = np.arange(size + 1)[:, None], np.arange(int(alarms + 6 * alarms**0.5) + 7)
        binomial = binom(size, caught) * recall**caught * (1 - recall) ** (size - caught)
        poisson = np.exp(xlogy(false, alarms) - alarms - gammaln(false + 1))
        expected = float((binomial * poisson * 2 * caught / (size + caught + lump * false)).sum())
        bias += share[alike].sum() * (expected - 2 * hits / (true + called))
    return float(bias)
