"""The scores of each epoch."""

import numpy as np

from bench.records import Scores
from bench.report.calibration import calibrate
from bench.report.metrics import macro_scores, tallies


def score(logits: np.ndarray, labels: np.ndarray, balance: float, positive: int | None) -> Scores:
    _, loss = calibrate(logits, labels, balance)
    return macro_scores(loss, tallies(labels, logits.argmax(axis=1), logits.shape[1]), positive)
