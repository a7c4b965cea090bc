"""Answers `--min-recall`: the threshold that catches that share of the positive class, and its false alarms."""

import numpy as np

from bench.evaluation import Alarms, OperatingPoint
from bench.report.calibration import softmax, threshold_for_recall
from bench.report.metrics import wilson
from bench.search.finals import Model
from bench.search.testing import Scored
from bench.search.workbench import Workbench


def choose_threshold(bench: Workbench, model: Model) -> float | None:
    """On the first repeat of the held-out predictions: further repeats are the same images again."""
    is_positive = bench.dataset.labels[model.held_out] == bench.positive
    if bench.aim.min_recall is None or not is_positive.any():
        return None
    return threshold_for_recall(_confidences(bench, model)[is_positive], bench.aim.min_recall)


def operating_point(bench: Workbench, model: Model, tested: Scored) -> OperatingPoint | None:
    threshold, wanted = choose_threshold(bench, model), bench.aim.min_recall
    if threshold is None or wanted is None:
        return None
    labels = bench.dataset.labels
    held_out = _alarms(_confidences(bench, model) >= threshold, labels[model.held_out] == bench.positive)
    if (1 - wanted) * (held_out.positives + 1) < 1 - 1e-9:
        bench.note(
            f"{held_out.positives:,} held-out positive images are too few to promise a recall of {wanted:g}: the "
            f"threshold catches all of them, which promises {held_out.positives / (held_out.positives + 1):.3f}."
        )
    test = _alarms(tested.probabilities[:, bench.positive] >= threshold, labels[tested.rows] == bench.positive)
    return OperatingPoint(min_recall=wanted, threshold=threshold, out_of_fold=held_out, test=test)


def _confidences(bench: Workbench, model: Model) -> np.ndarray:
    return softmax(model.logits[0].astype(np.float64), model.temperature)[:, bench.positive]


def _alarms(called: np.ndarray, is_positive: np.ndarray) -> Alarms:
    positives, negatives = int(is_positive.sum()), int((~is_positive).sum())
    caught, false_alarms = int(called[is_positive].sum()), int(called[~is_positive].sum())
    return Alarms(
        positives=positives,
        caught=caught,
        negatives=negatives,
        false_alarms=false_alarms,
        recall=wilson(caught, positives),
        false_alarm_rate=wilson(false_alarms, negatives),
    )
