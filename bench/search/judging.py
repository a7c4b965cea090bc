"""The judges of a study's finals and of its test, and the test scores of one model."""

from dataclasses import replace

import numpy as np

from bench.config.spec import AimSpec
from bench.stats.intervals import Judge
from bench.stats.metrics import class_scores, confusion_matrix, macro_scores, tallies
from bench.stats.scores import TestResult
from bench.store.outcome import Images, Tested
from bench.store.summary import DataSummary


def finals_judge(data: DataSummary, aim: AimSpec, images: Images) -> Judge:
    counts = data.counts
    return _judge(data, aim, images, slice(None), np.add(counts["train"], counts["validation"]))


def judge_of_test(data: DataSummary, aim: AimSpec, images: Images, positions: np.ndarray | list[int]) -> Judge:
    return _judge(data, aim, images, positions, np.array(data.counts["test"]))


def result_on_test(data: DataSummary, aim: AimSpec, images: Images, tested: Tested) -> TestResult:
    judge, predicted = judge_of_test(data, aim, images, tested.positions), np.array(tested.predicted)
    tallied, counts = tallies(judge.labels, predicted, judge.classes, judge.weights), np.bincount(judge.labels)
    confusion = confusion_matrix(judge.labels, predicted, judge.classes)
    # Whatever ignores the image has this balanced accuracy, however it shares out its guesses.
    chance = 1 / max(2, int(np.count_nonzero(counts)))
    return TestResult(
        images=len(predicted),
        errors=int((predicted != judge.labels).sum()),
        score=judge.score(predicted),
        accuracy=replace(judge, metric="accuracy").score(predicted),
        scores=macro_scores(tested.loss, tallied, judge.positive),
        per_class=class_scores(tallied, confusion.sum(axis=1), data.classes),
        confusion=confusion.tolist(),
        trained_on=tested.trained_on,
        sampled_from=len(images.labels) if len(predicted) < len(images.labels) else None,
        beats_guessing=replace(judge, metric="balanced_accuracy").score(predicted).low > chance,
    )


def _judge(
    data: DataSummary, aim: AimSpec, images: Images, chosen: np.ndarray | list[int] | slice, population: np.ndarray
) -> Judge:
    labels, groups = np.array(images.labels)[chosen], np.array(images.groups)[chosen]
    folds = np.array(images.folds) if images.folds else None
    return Judge(labels, groups, len(data.classes), aim.metric, aim.positive_among(data.classes), folds, population)
