"""Thresholds from the confidences that one set of weights gives to images that it was not trained on."""

import math

import numpy as np
from scipy.special import expit, logit, stdtrit

from bench.stats.estimates import misses_allowed
from bench.stats.metrics import wilson
from bench.stats.scores import Alarms

NEARLY_ALL = 0.999
OTHER_RECALLS = (0.99, 0.95, 0.9, 0.8)
_EXTREMES = 1e-30, 1 - 2.0**-24
"""Confidences are float32."""


def positives_needed(min_recall: float) -> int:
    """The fewest whose lowest confidence keeps the promise whatever their distribution."""
    return math.ceil(_promised(min_recall) / (1 - _promised(min_recall)) - 1e-9)


def threshold_for_recall(confidences: np.ndarray, is_positive: np.ndarray, min_recall: float, groups: int) -> float:
    """One at which a new positive image is caught with a chance of at least `min_recall`.

    A new image falls below the k-th lowest of n with chance k/(n+1), where n counts the `groups` of positive images:
    copies are no further evidence. When even the lowest is too high, Student's prediction bound on the log-odds
    says how much further down to go.
    """
    positives, recall = np.sort(_log_odds(confidences[is_positive])), _promised(min_recall)
    if len(positives) < 2:
        return 0.0
    if rank := math.floor((1 - recall) * (groups + 1) + 1e-9):
        highest = positives[(rank - 1) * len(positives) // groups]
    else:
        freedom = max(1, groups - 1)
        reach = stdtrit(freedom, recall) * math.sqrt((groups + 1) / freedom)
        highest = min(positives[0], positives.mean() - reach * positives.std())
    return _in_the_margin(highest, positives, _log_odds(confidences[~is_positive]))


def threshold_for_misses(confidences: np.ndarray, is_positive: np.ndarray, misses: int) -> float:
    """One that misses at most so many of these positive images."""
    positives = np.sort(_log_odds(confidences[is_positive]))
    return _in_the_margin(positives[misses], positives, _log_odds(confidences[~is_positive]))


def other_thresholds(confidences: np.ndarray, is_positive: np.ndarray) -> list[float]:
    """Those that a user might weigh against the promise: even odds, one miss or none, and some round recalls."""
    count = int(is_positive.sum())
    misses = {0, 1, *(misses_allowed(count, recall) for recall in OTHER_RECALLS)}
    return sorted(
        {0.5, *(threshold_for_misses(confidences, is_positive, each) for each in misses if 0 <= each < count)}
    )


def count_alarms(confidences: np.ndarray, is_positive: np.ndarray, threshold: float, weights: np.ndarray) -> Alarms:
    """`weights` are the images that each stands for. They matter when the other images are of several classes."""
    called, others = confidences >= threshold, weights[~is_positive]
    positives, caught = int(is_positive.sum()), int(called[is_positive].sum())
    size = float(others.sum() ** 2 / (others @ others)) if len(others) else 0
    return Alarms(
        positives=positives,
        caught=caught,
        negatives=len(others),
        false_alarms=int(called[~is_positive].sum()),
        recall=wilson(caught, positives),
        false_alarm_rate=wilson(size and size * float(np.average(called[~is_positive], weights=others)), size),
    )


def _promised(min_recall: float) -> float:
    """No threshold above 0 can promise every image."""
    return NEARLY_ALL if min_recall == 1 else min_recall


def _log_odds(confidences: np.ndarray) -> np.ndarray:
    return logit(confidences.astype(np.float64).clip(*_EXTREMES))


def _in_the_margin(highest: float, positives: np.ndarray, negatives: np.ndarray) -> float:
    """Down from `highest` for as long as that raises no false alarm, to the middle of the last gap on the way."""
    below = negatives[negatives < highest]
    if highest <= _log_odds(np.zeros(1))[0]:
        return 0.0
    # With no other image below it, there is no gap to be in the middle of.
    floor = below.max() if len(below) else highest - 1
    ceiling = positives[positives > floor].min()
    middle = min(highest, (floor + ceiling) / 2)
    # As few digits as will do, so that the figure which is shown is the one that ships.
    for digits in range(2, 10):
        scale = 10.0 ** (digits - 1 - math.floor(math.log10(expit(middle))))
        short = float(f"{math.floor(expit(middle) * scale) / scale:.{digits}g}")
        if logit(short) > middle - min(0.1, (middle - floor) / 2):
            break
    return short
