"""Answers `--min-recall`: sets a model's threshold with its own weights, on images that they were not trained on.

A threshold from other weights does not carry over: a network that is trained again is as accurate, but its
confidences lie elsewhere.
"""

import math
from collections.abc import Callable

import numpy as np

from bench.evaluation import Alarms, OperatingPoint, Threshold
from bench.report.calibration import image_weights
from bench.report.thresholds import count_alarms, other_thresholds, threshold_for_recall
from bench.search.finals import Model
from bench.search.testing import Scored, score_rows
from bench.search.workbench import Workbench


def set_threshold(bench: Workbench, model: Model) -> None:
    """Once its weights are final, and before it is tested."""
    if not bench.aim.min_recall or model.operating_point:
        return
    bench.watcher.progress("Setting the threshold on held-out images", 0, 0)
    rows, dataset = bench.threshold_rows(model.seen), bench.dataset
    nothing = Scored(rows, np.empty((0, len(dataset.classes)), np.float32))
    scored = score_rows(bench, model, rows, math.inf) if len(rows) else nothing
    confidences, is_positive = scored.probabilities[:, bench.positive], dataset.labels[rows] == bench.positive
    groups = len(np.unique(dataset.groups[rows[is_positive]]))
    threshold = threshold_for_recall(confidences, is_positive, bench.aim.min_recall, groups)
    alarms = _counter(bench, scored, bench.all_rows)
    others = {
        alarms(other): Threshold(threshold=other, out_of_fold=alarms(other), test=None)
        for other in other_thresholds(confidences, is_positive)
        if alarms(other) != alarms(threshold)
    }
    model.operating_point = OperatingPoint(
        min_recall=bench.aim.min_recall,
        threshold=threshold,
        out_of_fold=alarms(threshold),
        test=None,
        others=list(others.values()),
        on_own_weights=True,
    )


def tested_point(bench: Workbench, model: Model, tested: Scored | None) -> OperatingPoint | None:
    point = model.operating_point
    if point is None or tested is None:
        return point
    alarms = _counter(bench, tested, bench.split.test)
    others = [other.model_copy(update={"test": alarms(other.threshold)}) for other in point.others]
    return point.model_copy(update={"test": alarms(point.threshold), "others": others})


def _counter(bench: Workbench, scored: Scored, whole: np.ndarray) -> Callable[[float], Alarms]:
    """`whole` are the rows that the scored ones are a sample of."""
    labels = bench.dataset.labels[scored.rows]
    weights = image_weights(labels, 0, np.bincount(bench.dataset.labels[whole]))
    confidences = scored.probabilities[:, bench.positive]
    return lambda threshold: count_alarms(confidences, labels == bench.positive, threshold, weights)
