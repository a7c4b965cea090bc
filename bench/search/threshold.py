"""Answers `--min-recall`: sets a model's threshold with its own weights, on images that they were not trained on.

A threshold from other weights does not carry over: a network that is trained again is as accurate, but its
confidences lie elsewhere.
"""

from collections.abc import Callable

import numpy as np

from bench.data.subsets import Subsets
from bench.search.fitting import Candidate, Fitting, Scored
from bench.stats.calibration import image_weights
from bench.stats.scores import Alarms, OperatingPoint, Threshold
from bench.stats.thresholds import count_alarms, other_thresholds, threshold_for_recall


def set_threshold(fitting: Fitting, model: Candidate) -> None:
    """Once its weights are final, and before it is tested."""
    subsets, min_recall = fitting.subsets, fitting.aim.min_recall
    if not min_recall or model.operating_point:
        return
    fitting.watcher.progress("Setting the threshold on held-out images", 0, 0)
    scored = fitting.probabilities(model, subsets.for_threshold(model.seen))
    model.operating_point = point_for_recall(subsets, scored, min_recall)


def point_for_recall(subsets: Subsets, scored: Scored, min_recall: float) -> OperatingPoint:
    dataset, rows, probabilities = subsets.dataset, scored.rows, scored.probabilities
    confidences, is_positive = probabilities[:, subsets.positive], dataset.labels[rows] == subsets.positive
    groups = len(np.unique(dataset.groups[rows[is_positive]]))
    threshold = threshold_for_recall(confidences, is_positive, min_recall, groups)
    alarms = _counter(subsets, scored, subsets.all_but_test)
    others = {
        alarms(other): Threshold(threshold=other, out_of_fold=alarms(other), test=None)
        for other in other_thresholds(confidences, is_positive)
        if alarms(other) != alarms(threshold)
    }
    return OperatingPoint(
        min_recall=min_recall,
        threshold=threshold,
        out_of_fold=alarms(threshold),
        test=None,
        others=list(others.values()),
        on_own_weights=True,
    )


def tested_point(subsets: Subsets, point: OperatingPoint | None, tested: Scored) -> OperatingPoint | None:
    if point is None:
        return point
    alarms = _counter(subsets, tested, subsets.split.test)
    others = [other.changed(test=alarms(other.threshold)) for other in point.others]
    return point.changed(test=alarms(point.threshold), others=others)


def _counter(subsets: Subsets, scored: Scored, whole: np.ndarray) -> Callable[[float], Alarms]:
    """`whole` are the rows that the scored ones are a sample of."""
    labels = subsets.dataset.labels[scored.rows]
    weights = image_weights(labels, 0, np.bincount(subsets.dataset.labels[whole]))
    confidences = scored.probabilities[:, subsets.positive]
    return lambda threshold: count_alarms(confidences, labels == subsets.positive, threshold, weights)
