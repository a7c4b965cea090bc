"""Which answers lie so near the decision that a person should see them."""

import math

import numpy as np

ERRORS_TO_CATCH, MOST_TO_REVIEW = 0.8, 0.15
LEAST_MARGIN = math.log(3)
"""Odds of three to one. It is also the margin of a model that has none of its own."""


def margins(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """How far each answer is from becoming another, in log odds."""
    logs = np.log(np.clip(probabilities.astype(np.float64), 1e-30, None))
    if positive is None or threshold is None:
        return _lead(logs)
    others, at = np.delete(logs, positive, axis=1), min(max(threshold, 1e-30), 1 - 1e-15)
    above = logs[:, positive] - np.logaddexp.reduce(others, axis=1) - math.log(at / (1 - at))
    return np.where(above >= 0, above, np.minimum(-above, _lead(others)))


def margin_to_review(held_out: np.ndarray, labels: np.ndarray) -> float:
    """Enough to catch most errors among these probabilities, unless that would take too many of the images."""
    own = margins(held_out, None, None)
    if not len(wrong := own[held_out.argmax(axis=1) != labels]):
        return LEAST_MARGIN
    return max(LEAST_MARGIN, float(min(np.quantile(wrong, ERRORS_TO_CATCH), np.quantile(own, MOST_TO_REVIEW))))


def _lead(logs: np.ndarray) -> np.ndarray:
    if logs.shape[1] < 2:
        return np.full(len(logs), np.inf)
    return np.ptp(np.partition(logs, -2, axis=1)[:, -2:], axis=1)
