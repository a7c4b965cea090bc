"""Which labels a model's held-out predictions dispute. Confident learning: Northcutt et al., 2021, arXiv:1911.00068."""

from typing import NamedTuple

import numpy as np

LEAST_CONFIDENT = 0.8
"""A weak model is seldom sure of anything, so its average alone would be a low bar."""


class Doubts(NamedTuple):
    """The images that the model gives another class, the most doubtful first."""

    positions: np.ndarray
    suggested: np.ndarray
    confidence: np.ndarray
    """In the suggested class."""
    is_confident: np.ndarray
    """The model is at least as sure of the suggested class as it is, on average, for images with that label."""


def doubted_labels(probabilities: np.ndarray, labels: np.ndarray) -> Doubts:
    """The least likely given label comes first, which finds more wrong ones than the lead of the suggested class."""
    given, suggested = probabilities[np.arange(len(labels)), labels], probabilities.argmax(axis=1)
    confidence, classes = probabilities.max(axis=1), probabilities.shape[1]
    disputed = np.flatnonzero(confidence > given)
    order = disputed[np.argsort(given[disputed], kind="stable")]
    usual = np.bincount(labels, given, classes) / np.maximum(np.bincount(labels, minlength=classes), 1)
    is_confident = confidence >= np.maximum(usual[suggested], LEAST_CONFIDENT)
    return Doubts(order, suggested[order], confidence[order], is_confident[order])
