"""Judges finished models, which need not share a study or their classes, on one set of labelled images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bench.config.spec import AimSpec, Metric
from bench.data.samples import class_key
from bench.search.judging import judge_of_test, result_on_test
from bench.stats.intervals import Judge
from bench.stats.scores import Interval, TestResult
from bench.store.evaluation import Catch
from bench.store.outcome import Images, Tested
from bench.store.summary import DataSummary

UNKNOWN = -1
LEAST_PROBABILITY = 1e-12


class SharedClasses:
    """The classes of several models under one numbering. `Disc` in one model is `disc` in another."""

    def __init__(self, of_models: Sequence[Sequence[str]]) -> None:
        self.names: list[str] = []
        self._exact: dict[str, int] = {}
        self._by_key: dict[str, int] = {}
        self.of_model = [self._add(classes) for classes in of_models]
        """For each model, the shared number of each of its classes."""

    def numbers(self, labels: Iterable[str]) -> np.ndarray:
        return np.array([self._exact.get(one, self._by_key.get(class_key(one), UNKNOWN)) for one in labels], int)

    def _add(self, classes: Sequence[str]) -> np.ndarray:
        numbers = self.numbers(classes)
        for index in np.flatnonzero(numbers == UNKNOWN).tolist():
            numbers[index] = self._exact[classes[index]] = len(self.names)
            self._by_key.setdefault(class_key(classes[index]), len(self.names))
            self.names.append(classes[index])
        return numbers


class Comparison:
    """Labels and predictions are numbers of `classes`. Images of one group are not taken to err independently."""

    def __init__(self, classes: list[str], labels: np.ndarray, groups: np.ndarray, aim: AimSpec) -> None:
        counts = {"test": np.bincount(labels, minlength=len(classes)).tolist()}
        # These images are judged as a study's test set is, which takes no more of its data than this.
        self._data = DataSummary.model_construct(classes=classes, counts=counts)
        self._aim, self._images = aim, Images(labels=labels.tolist(), groups=groups.tolist())
        self.judge = judge_of_test(self._data, aim, self._images, np.arange(len(labels)))

    def result(self, predicted: np.ndarray, of_true_class: np.ndarray, trained_on: int) -> TestResult:
        """`of_true_class` is the probability that the model gave to each image's label."""
        loss = float(-np.log(of_true_class.astype(float).clip(LEAST_PROBABILITY, 1)).mean())
        positions = list(range(len(predicted)))
        tested = Tested(positions=positions, predicted=predicted.tolist(), loss=loss, trained_on=trained_on)
        return result_on_test(self._data, self._aim, self._images, tested)

    def score(self, predicted: np.ndarray, metric: Metric) -> Interval:
        return replace(self.judge, metric=metric).score(predicted)

    def catch(self, predicted: np.ndarray, positive: int) -> Catch:
        def share_flagged(among: np.ndarray) -> Interval | None:
            judge = Judge(np.ones(among.sum(), int), self.judge.groups[among], 2, "accuracy", None)
            return judge.score((predicted[among] == positive).astype(int)) if among.any() else None

        return Catch(share_flagged(self.judge.labels == positive), share_flagged(self.judge.labels != positive))
