"""The judges of a study's finals and of its test, and the test scores of one model."""

from dataclasses import replace

import numpy as np

from bench.evaluation import TestResult
from bench.report.intervals import Judge
from bench.report.metrics import class_scores, confusion_matrix, macro_scores, tallies
from bench.search.manifest import Manifest
from bench.search.outcome import Images, Tested


def finals_judge(manifest: Manifest, images: Images) -> Judge:
    counts = manifest.data.counts
    return _judge(manifest, images, slice(None), np.add(counts["train"], counts["validation"]))


def test_judge(manifest: Manifest, images: Images, positions: np.ndarray | list[int]) -> Judge:
    return _judge(manifest, images, positions, np.array(manifest.data.counts["test"]))


def test_result(manifest: Manifest, images: Images, tested: Tested) -> TestResult:
    judge, predicted = test_judge(manifest, images, tested.positions), np.array(tested.predicted)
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
        per_class=class_scores(tallied, confusion.sum(axis=1), manifest.data.classes),
        confusion=confusion.tolist(),
        trained_on=tested.trained_on,
        sampled_from=len(images.labels) if len(predicted) < len(images.labels) else None,
        beats_guessing=replace(judge, metric="balanced_accuracy").score(predicted).low > chance,
    )


def _judge(manifest: Manifest, images: Images, chosen: np.ndarray | list[int] | slice, population: np.ndarray) -> Judge:
    classes, positive = manifest.data.classes, manifest.aim.positive
    return Judge(
        np.array(images.labels)[chosen],
        np.array(images.groups)[chosen],
        len(classes),
        manifest.aim.metric,
        None if positive is None else classes.index(positive),
        np.array(images.folds) if images.folds else None,
        population,
    )
