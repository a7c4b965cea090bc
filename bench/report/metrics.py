"""Scores from predicted classes, for the processes that have no torch."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from bench.evaluation import ClassScores, Interval
from bench.records import Scores

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    cells = np.asarray(labels, np.int64) * classes + np.asarray(predicted, np.int64)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def precision_recall_f1(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class; 0 where undefined."""
    hits, true, called = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    return hits / np.maximum(called, 1), hits / np.maximum(true, 1), 2 * hits / np.maximum(true + called, 1)


def class_scores(confusion: np.ndarray, names: Sequence[str]) -> list[ClassScores]:
    """Classes with no image are left out."""
    return [
        ClassScores(name=name, images=images, precision=precision, recall=recall, f1=f1)
        for name, images, precision, recall, f1 in zip(
            names, confusion.sum(axis=1).tolist(), *precision_recall_f1(confusion), strict=True
        )
        if images
    ]


def macro_scores(
    loss: float, accuracy: float, by_class: Sequence[np.ndarray], labels: np.ndarray, positive: int | None
) -> Scores:
    """`by_class` is the precision, recall and F1 of each class. Those without an image have no say."""
    present = np.unique(labels)
    values = {}
    for name, scores in zip(("precision", "recall", "f1"), by_class, strict=True):
        values[name] = float(scores[present].mean())
        if positive is not None:
            values[f"positive_{name}"] = float(scores[positive])
    return Scores(loss=loss, accuracy=accuracy, **values)


def wilson(successes: float, total: float) -> Interval:
    """Wilson's score interval for a share, which stays honest at 0 and 100%."""
    if total == 0:
        return Interval(value=0, low=0, high=1)
    share = successes / total
    centre = (successes + Z**2 / 2) / (total + Z**2)
    reach = Z * (max(0.0, successes * (1 - share)) + Z**2 / 4) ** 0.5 / (total + Z**2)
    return Interval(value=share, low=min(share, max(0, centre - reach)), high=max(share, min(1, centre + reach)))
