"""Scores models on the test split, in float32 and with the weights that ship. It runs once the winner is fixed."""

import math
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from bench.report.calibration import decide, image_weights, softmax
from bench.search import endgame
from bench.search.features import Extractor
from bench.search.finals import Model
from bench.search.jobs import Predict
from bench.search.outcome import Images, Tested
from bench.search.workbench import Workbench

MIN_IMAGES_A_JOB = 64
GRACE_SECONDS = 2
NEARLY_ALL = 0.9
"""From this share of the test split on, the rest is worth a moment over the plan."""


@dataclass(frozen=True)
class Scored:
    rows: np.ndarray
    probabilities: np.ndarray

    def chosen(self, bench: Workbench, model: Model) -> np.ndarray:
        """By the rule that ships."""
        point = model.operating_point
        return decide(self.probabilities, bench.positive, point.threshold if point else None)

    def stored(self, bench: Workbench, model: Model) -> Tested:
        labels = bench.dataset.labels[self.rows]
        confidences = np.maximum(self.probabilities[np.arange(len(labels)), labels], 1e-12)
        weights = image_weights(labels, bench.balance, np.array(bench.manifest.data.counts["test"]))
        return Tested(
            positions=np.searchsorted(bench.split.test, self.rows).tolist(),
            predicted=self.chosen(bench, model).tolist(),
            loss=float(-weights @ np.log(confidences)),
            trained_on=model.trained_on,
        )


def test_images(bench: Workbench) -> Images:
    test = bench.split.test
    return Images(labels=bench.dataset.labels[test].tolist(), groups=bench.dataset.groups[test].tolist())


def score_on_test(bench: Workbench, models: list[Model], timed: bool = True) -> list[Scored]:
    """On all of it if time allows, with the first claim to the first model; else on a stratified sample."""
    bench.watcher.progress("Scoring on the test split", 0, 0)
    if not (timed and bench.budget.uses_clock):
        return [score_rows(bench, model, bench.split.test, math.inf) for model in models]
    deadline = bench.budget.deadline + GRACE_SECONDS
    scored = [
        score_rows(bench, model, _affordable_rows(bench, models[index:]), deadline)
        for index, model in enumerate(models)
    ]
    # The others may have left time, or features, that the winner can use.
    if models[0].trial.params.uses_frozen_features:
        rows = _affordable_rows(bench, models[:1])
        if len(rows) > len(scored[0].rows):
            scored[0] = max(scored[0], score_rows(bench, models[0], rows, deadline), key=lambda each: len(each.rows))
    return scored


def _affordable_rows(bench: Workbench, models: list[Model]) -> np.ndarray:
    """For the first of these, leaving the rest the least that they need."""
    trials, test = [model.trial for model in models], bench.split.test
    spare = (bench.budget.seconds_left - endgame.closing_seconds(bench, trials)) * bench.workers
    allowance = endgame.testing_seconds(bench, trials[:1]) + max(0.0, 0.9 * spare)
    affordable = allowance / endgame.image_test_seconds(bench, trials[0])
    if trials[0].params.uses_frozen_features:
        affordable += bench.features.cached_count(Extractor.of(trials[0].params), test, exact=True)
    count = max(len(bench.least_test_rows), int(affordable))
    return test if count >= NEARLY_ALL * len(test) else bench.sample(test, count)


def score_rows(bench: Workbench, model: Model, rows: np.ndarray, deadline: float) -> Scored:
    params, features = model.trial.params, bench.features
    if params.uses_frozen_features:
        rows = features.complete(features.extract(Extractor.of(params), rows, exact=True, deadline=deadline))
        inputs, parts = features.file(Extractor.of(params), rows, exact=True), 1
    else:
        inputs = bench.dataset.pixels(params.image_size, rows, bench.watcher.progress)
        parts = max(1, min(bench.workers, len(rows) // MIN_IMAGES_A_JOB))
    futures: list[Future] = [
        bench.dispatcher.submit(
            Predict(blueprint=bench.blueprint(params), weights=model.weights, inputs=inputs, rows=part)
        )
        for part in np.array_split(rows, parts)
    ]
    bench.dispatcher.finish(futures)
    return Scored(rows, softmax(np.concatenate([future.result() for future in futures]), model.temperature))
