"""Scores from predicted classes."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from bench.stats.calibration import calibrate
from bench.stats.scores import ClassScores, Interval, Scores

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    cells = np.asarray(labels, np.int64) * classes + np.asarray(predicted, np.int64)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def tallies(labels: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """Three rows with a column a class: its hits, its images, and the images called by its name."""
    weights = np.ones(len(labels)) if weights is None else weights
    counted = (labels, weights * (predicted == labels)), (labels, weights), (predicted, weights)
    return np.stack([np.bincount(values, weight, classes) for values, weight in counted])


def precision_recall_f1(tallied: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each class; 0 where undefined."""
    hits, true, called = tallied
    return hits / np.maximum(called, 1), hits / np.maximum(true, 1), 2 * hits / np.maximum(true + called, 1)


def class_scores(tallied: np.ndarray, images: np.ndarray, names: Sequence[str]) -> list[ClassScores]:
    """`images` are those that were scored of each class. Classes with none are left out."""
    return [
        ClassScores(name=name, images=count, precision=precision, recall=recall, f1=f1)
        for name, count, precision, recall, f1 in zip(
            names, images.tolist(), *precision_recall_f1(tallied), strict=True
        )
        if count
    ]


def macro_scores(loss: float, tallied: np.ndarray, positive: int | None) -> Scores:
    """Classes without an image have no say."""
    hits, true, _ = tallied
    values = {}
    for name, scores in zip(("precision", "recall", "f1"), precision_recall_f1(tallied), strict=True):
        values[name] = float(scores[true > 0].mean())
        if positive is not None:
            values[f"positive_{name}"] = float(scores[positive])
    return Scores(loss=loss, accuracy=float(hits.sum() / true.sum()), **values)


def wilson(successes: float, total: float) -> Interval:
    """Wilson's score interval for a share, which stays honest at 0 and 100%."""
    if total == 0:
        return Interval(value=0, low=0, high=1)
    share = successes / total
    centre = (successes + Z**2 / 2) / (total + Z**2)
    reach = Z * (max(0.0, successes * (1 - share)) + Z**2 / 4) ** 0.5 / (total + Z**2)
    return Interval(value=share, low=min(share, max(0, centre - reach)), high=max(share, min(1, centre + reach)))


def score_logits(logits: np.ndarray, labels: np.ndarray, balance: float, positive: int | None) -> Scores:
    _, loss = calibrate(logits, labels, balance)
    return macro_scores(loss, tallies(labels, logits.argmax(axis=1), logits.shape[1]), positive)
