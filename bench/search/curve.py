"""A learning curve from held-out predictions by models that had more and more images."""

import numpy as np

from bench.data.subsets import Subsets
from bench.stats.intervals import Judge
from bench.stats.metrics import precision_recall_f1, tallies
from bench.store.diagnosis import CurvePoint, LearningCurve


def share_of(subsets: Subsets, rows: np.ndarray, share: float) -> np.ndarray:
    """Stratified, in whole groups: part of a set of copies would be worth nearly as much as all of it."""
    groups = subsets.dataset.groups
    firsts = rows[np.unique(groups[rows], return_index=True)[1]]
    return rows[np.isin(groups[rows], groups[subsets.sample(firsts, round(share * len(firsts)))])]


def learning_curve(
    judge: Judge, classes: list[str], predicted: dict[int, np.ndarray], backbone: str | None, is_winner: bool
) -> LearningCurve | None:
    """`predicted` is by the number of training images. None if that could not be varied."""
    if len(sizes := sorted(predicted)) < 2:
        return None

    def point(images: int) -> CurvePoint:
        _, recalls, _ = precision_recall_f1(tallies(judge.labels, predicted[images], len(classes)))
        by_class = {classes[label]: float(recalls[label]) for label in np.unique(judge.labels)}
        return CurvePoint(images=images, score=judge.score(predicted[images]), recalls=by_class)

    return LearningCurve(
        backbone=backbone,
        is_winner=is_winner,
        covered=len(judge.labels),
        points=list(map(point, sizes)),
        gain=judge.difference(predicted[sizes[-1]], predicted[sizes[-2]]),
    )
