"""Scores with their uncertainty, as a study and a model folder store them."""

from bench.config.spec import Metric
from bench.config.validation import Frozen


class Scores(Frozen):
    """Precision, recall and F1 are macro averages over the classes that the scored images have."""

    loss: float
    """Log-loss at its best temperature, class-weighted unless the study ranks by plain accuracy."""
    accuracy: float
    precision: float
    recall: float
    f1: float
    positive_precision: float | None = None
    positive_recall: float | None = None
    positive_f1: float | None = None

    def of(self, metric: Metric) -> float:
        return getattr(self, "recall" if metric == "balanced_accuracy" else metric)


class Interval(Frozen):
    value: float
    low: float
    high: float


class ClassScores(Frozen):
    name: str
    images: int
    precision: float
    recall: float
    f1: float


class TestResult(Frozen):
    """By the rule that ships: the model's threshold if it has one, and else the likeliest class."""

    __test__ = False  # pytest would collect it by its name

    images: int
    errors: int
    score: Interval
    """The study's metric."""
    accuracy: Interval
    scores: Scores
    per_class: list[ClassScores]
    confusion: list[list[int]]
    """A row for each true class, a column for each predicted one."""
    trained_on: int
    """The images that these weights were trained on."""
    sampled_from: int | None = None
    """The size of the test split, if `images` are a sample. The scores are weighted to its classes; counts are not."""
    beats_guessing: bool | None = None
    """Whether the whole interval of the balanced accuracy is above that of any guess. None in format version 1."""


class Alarms(Frozen):
    positives: int
    caught: int
    negatives: int
    false_alarms: int
    recall: Interval
    false_alarm_rate: Interval


class Threshold(Frozen):
    """Call an image positive when its confidence reaches `threshold`."""

    threshold: float
    out_of_fold: Alarms
    """On the images that were held back from training to choose it."""
    test: Alarms | None


class OperatingPoint(Threshold):
    """The answer to `--min-recall`."""

    min_recall: float
    others: list[Threshold] = []
    """What the same weights would do at other thresholds."""
    on_own_weights: bool = False
    """Format version 1 set the threshold on the networks of the finals, and took test scores without it."""


class Reviewed(Frozen):
    """What looking at the marked test images would buy. Shares are those of the whole test split."""

    share: float
    unfamiliar_share: float
    accuracy_of_the_rest: Interval | None
    """None if all are marked."""
    errors_caught: int
    errors: int
