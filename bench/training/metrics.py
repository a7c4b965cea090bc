"""The scores of each epoch."""

import numpy as np
import torch
from torchmetrics.functional.classification import multiclass_f1_score, multiclass_precision, multiclass_recall

from bench.records import Scores
from bench.report.calibration import calibrate
from bench.report.metrics import macro_scores


def score(logits: np.ndarray, labels: np.ndarray, balance: float, positive: int | None) -> Scores:
    predicted = logits.argmax(axis=1)
    pair = torch.from_numpy(predicted), torch.from_numpy(labels)
    by_class = [
        metric(*pair, num_classes=logits.shape[1], average="none", validate_args=False).numpy()
        for metric in (multiclass_precision, multiclass_recall, multiclass_f1_score)
    ]
    _, loss = calibrate(logits, labels, balance)
    return macro_scores(loss, float((predicted == labels).mean()), by_class, labels, positive)
