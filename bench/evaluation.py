"""Scores with their uncertainty, as a study and a model folder store them."""

from bench.params import Frozen
from bench.records import Scores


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


class Alarms(Frozen):
    positives: int
    caught: int
    negatives: int
    false_alarms: int
    recall: Interval
    false_alarm_rate: Interval


class OperatingPoint(Frozen):
    """The answer to `--min-recall`: call an image positive when its confidence reaches `threshold`."""

    min_recall: float
    threshold: float
    out_of_fold: Alarms
    """Where the threshold was chosen."""
    test: Alarms | None
