"""The result of `evaluate`: models scored on the same labelled images."""

from typing import NamedTuple

from bench.config.spec import Metric
from bench.config.validation import Frozen
from bench.data.audit import Finding
from bench.stats.scores import Interval, TestResult
from bench.store.summary import Picture


class Overlap(Frozen):
    """Between the labelled images and the data of a model's study."""

    study: str
    """Its folder."""
    trained_on: int
    copies: int
    """Near copies of images that it was trained on."""
    unchecked: int
    """Training images that could not be read again, so that only their exact copies are known."""
    source: str
    """Where they were."""
    test_images: int = 0
    """Scored images that are the study's test images, or copies of them."""
    test_uses: int | None = None
    """With this one. None if there was none, or it could not be stored."""


class Catch(NamedTuple):
    """Of the positive class. Each is None without images to measure it on."""

    recall: Interval | None
    false_alarm_rate: Interval | None


class ModelScore(Frozen):
    model: str
    """Its folder, as it was given."""
    architecture: str
    precision: str
    study: str
    positive: str | None
    threshold: float | None
    generated_data: bool
    overlap: Overlap | None
    """None if its study is not at hand, so that it may have been trained on these images."""
    unknown_classes: dict[str, int]
    """The labels that it does not know, with their images."""
    result: TestResult
    """Its loss is that of the model's own probabilities, unweighted."""
    f1: Interval
    balanced_accuracy: Interval
    catch: Catch | None
    mistakes: list[Picture]
    """The most confident, one of each set of copies."""


class Difference(Frozen):
    """The first model's score minus the second's, paired. Those of all pairs hold together."""

    first: str
    second: str
    gap: Interval
    only_first_right: int
    only_second_right: int

    @property
    def separable(self) -> bool:
        return self.gap.low > 0 or self.gap.high < 0


class Evaluation(Frozen):
    data: str
    metric: Metric
    positive: str | None
    classes: list[str]
    """Those of all the models: the rows and columns of each confusion matrix."""
    labelled: int
    """The readable images with a label, of which `images` were scored."""
    images: int
    groups: int
    """Among them, counting copies once."""
    has_own_split: bool
    """The scored images are from several parts of the data, such as train/ and test/."""
    unreadable: Finding
    ignored: Finding
    models: list[ModelScore]
    """In the order given."""
    differences: list[Difference]
    """Of every pair, with the higher score first."""

    @property
    def best(self) -> ModelScore:
        """The one with the highest score, which `differences` may not separate from the others."""
        return max(self.models, key=lambda one: one.result.score.value)

    def behind_best(self, one: ModelScore) -> Difference | None:
        return next(
            (pair for pair in self.differences if (pair.first, pair.second) == (self.best.model, one.model)), None
        )

    def __repr__(self) -> str:
        scores = ", ".join(f"{one.model} {one.result.score.value:.2%}" for one in self.models)
        return f"<Evaluation on {self.images:,} images of {self.data}, {self.metric}: {scores}>"

    __str__ = __repr__
