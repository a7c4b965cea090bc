"""Words on unfamiliar images, and on what reviewing buys."""

import math
from collections.abc import Iterator

import numpy as np

from bench.predict.predictions import Predictions
from bench.stats.familiarity import PROMISED_SHARE
from bench.stats.metrics import wilson
from bench.stats.scores import Reviewed
from bench.system.notation import counted, percent

DRIFT_SHARE = 3 * PROMISED_SHARE
"""A batch has drifted when it surely has more unfamiliar images than this."""
FEWEST_FOR_DRIFT = 3


def review_reasons(predictions: Predictions) -> list[str]:
    """Empty for an image that needs no review."""
    is_strange = np.zeros(len(predictions.chosen), bool) if predictions.unfamiliar is None else predictions.unfamiliar
    return np.where(is_strange, "unfamiliar", np.where(predictions.review, "near the decision", "")).tolist()


def screening_summary(predictions: Predictions) -> Iterator[str]:
    total, marked = len(predictions.chosen), int(predictions.review.sum())
    strange = 0 if predictions.unfamiliar is None else int(predictions.unfamiliar.sum())
    if marked:
        reasons = {"unfamiliar": strange, "near the decision": marked - strange}
        listed = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
        yield f"To review: {counted(marked, 'image')} ({marked / total:.1%}): {listed}"
    if strange >= FEWEST_FOR_DRIFT and wilson(strange, total).low > DRIFT_SHARE:
        yield (
            f"This batch has drifted: {strange / total:.0%} of it is unlike the training images, where up to "
            f"{PROMISED_SHARE:.0%} is usual. The model's test scores say little about it."
        )


def what_review_buys(reviewed: Reviewed) -> str:
    if not (rest := reviewed.accuracy_of_the_rest):
        return "Every test image is marked for review: the model is never sure."
    if not reviewed.share:
        return "No test image is marked for review."
    share, errors = math.ceil(100 * reviewed.share - 1e-9), counted(reviewed.errors, "test error")
    return (
        f"Look at the {share}% of photos that are marked for review, and the rest is {percent(rest.value)} right "
        f"(95% interval {percent(rest.low)} to {percent(rest.high)})."
    ) + f" That catches {reviewed.errors_caught:,} of {errors}." * bool(reviewed.errors)
