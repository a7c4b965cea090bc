"""What a study found out beyond its ranking. None of it comes from test images."""

from typing import Literal

from bench.config.validation import Frozen
from bench.stats.scores import Interval

MOST_DISPUTED = 0.25
Method = Literal["ridge", "finals", "winner"]
"""Leave-one-out on a backbone's features, the finals' folds, or the winner's weights, which saw most of the images."""


class LabelCheck(Frozen):
    """How `suspects.csv` was made."""

    method: Method
    backbone: str | None = None
    images: int
    """The training and validation images that were checked."""
    suspects: int
    confident: int
    """The suspects whose suggested class is as likely as it usually is for images with that label."""

    @property
    def is_telling(self) -> bool:
        """If not, the model errs so often that wrong labels are lost among its mistakes."""
        return self.suspects <= MOST_DISPUTED * self.images


class CurvePoint(Frozen):
    images: int
    """That it was trained on."""
    score: Interval
    recalls: dict[str, float]


class LearningCurve(Frozen):
    """The metric on held-out images, as the training images double."""

    backbone: str | None
    """Whose features a ridge regression was fitted on. None if the winner's architecture was trained."""
    is_winner: bool
    """If not, another model stands in for it."""
    covered: int
    """The training and validation images that took part."""
    points: list[CurvePoint]
    gain: Interval
    """Of the last doubling, paired."""


class Neighbour(Frozen):
    """The winner with one parameter changed, trained on the folds of the finals."""

    parameter: str
    own: int | float
    """The winner's value there."""
    value: int | float
    gain: Interval
    """Over the winner: paired, and simultaneous over this parameter's neighbours."""


class Diagnosis(Frozen):
    labels: LabelCheck | None = None
    curve: LearningCurve | None = None
    neighbours: list[Neighbour] = []
