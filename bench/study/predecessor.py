"""Compares the winner of a study that was run `--from` another with that study's winner, on the same images."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from bench.config.spec import AimSpec
from bench.data.dataset import Dataset
from bench.data.near_copies import signatures
from bench.data.scan import SIGNATURE_SHAPE
from bench.data.split import Split
from bench.predict.model import Model, load_model
from bench.search.comparing import Comparison, SharedClasses
from bench.store.model_folder import read_description
from bench.store.outcome import Tested
from bench.store.predecessor import Predecessor
from bench.store.study_folder import StudyFolder
from bench.study.exposure import Candidates, count_use, find_exposure
from bench.system.errors import UserError
from bench.system.progress import Progress, no_progress
from bench.system.threads import map_batches

FEWEST_SAMPLED, LARGEST_STEP = 16, 256
"""The first step is taken whenever any time is left, and times the next."""
SHARE_FOR_COPIES = 0.4
"""Of the time, for reading those of the older study's images that the new data lacks."""


def compare_with_predecessor(
    new: StudyFolder,
    older: StudyFolder,
    dataset: Dataset,
    split: Split,
    deadline: float = math.inf,
    tested: Tested | None = None,
    progress: Progress = no_progress,
) -> Predecessor | None:
    """Of `new`, only best/ is read. `tested` holds its winner's test answers, which are then not computed again.

    None if there is no time, no image that is fair to both, or no winner that can be run.
    """
    if time.time() < deadline:
        with suppress(UserError):
            return _compare(new, older, dataset, split, deadline, tested, progress)
    return None


def _compare(
    new: StudyFolder,
    older: StudyFolder,
    dataset: Dataset,
    split: Split,
    deadline: float,
    tested: Tested | None,
    progress: Progress,
) -> Predecessor | None:
    old, about = load_model(older.path, "cpu"), read_description(new.best)
    classes = SharedClasses([dataset.classes, old.classes])
    names = [dataset.classes[label] for label in dataset.labels.tolist()]
    until = time.time() + SHARE_FOR_COPIES * (deadline - time.time())
    images = Candidates(dataset.digests, dataset.groups, names, split.test, partial(_signatures, dataset, until))
    exposure = find_exposure(old.description, older, images, progress, until)
    seen, known = exposure.seen[split.test], np.isin(dataset.labels[split.test], classes.of_model[1])
    rows = eligible = split.test[known & ~seen]
    answers = np.zeros(len(dataset.labels), int), np.zeros(len(dataset.labels), int)
    runs = [(old, classes.of_model[1], answers[1])]
    if tested:
        answers[0][split.test[tested.positions]] = tested.predicted
        rows = np.intersect1d(rows, split.test[tested.positions])
    else:
        runs.append((load_model(new.best, "cpu"), classes.of_model[0], answers[0]))
    if not len(rows) or time.time() > deadline:
        return None
    if exposure.tested_on[rows].any():
        count_use(older)

    def answer(part: np.ndarray) -> None:
        for model, numbers, into in runs:
            into[part] = numbers[model.choose(model.probabilities(_pixels(dataset, model, part)))]

    rows = _as_many_as_fit(np.random.default_rng(0).permutation(rows), answer, deadline, progress)
    labels, (ours, theirs) = dataset.labels[rows], (one[rows] for one in answers)
    aim = AimSpec.model_validate({"metric": about.metric, "positive": about.positive})
    if aim.metric == "positive_f1" and aim.positive_among(classes.names) not in labels:
        aim = aim.changed(metric="accuracy")
    # A sample stands for all the eligible images, whatever it has of each class.
    population = np.bincount(dataset.labels[eligible], minlength=len(classes.names))
    judge = replace(Comparison(classes.names, labels, dataset.groups[rows], aim).judge, population=population)
    return Predecessor(
        study=older.path.name,
        architecture=old.description.architecture,
        metric=aim.metric,
        images=len(rows),
        eligible=len(eligible),
        trained_on=int(seen.sum()),
        unknown=int((~known & ~seen).sum()),
        unchecked=exposure.unchecked,
        has_threshold=(about.threshold, old.description.threshold) != (None, None),
        new_score=judge.score(ours),
        old_score=judge.score(theirs),
        gain=judge.difference(ours, theirs),
    )


def _as_many_as_fit(
    rows: np.ndarray, work: Callable[[np.ndarray], None], deadline: float, progress: Progress
) -> np.ndarray:
    """The first of the rows: those that `work` was done on by the deadline."""
    began, done, step = time.time(), 0, FEWEST_SAMPLED
    while step > 0 and done < len(rows):
        work(rows[done : done + step])
        done, now = min(done + step, len(rows)), time.time()
        progress("Scoring the older study's winner", done, len(rows))
        step = int(min(done, LARGEST_STEP, done * (deadline - now) / max(now - began, 1e-6)))
    return rows[:done]


def _pixels(dataset: Dataset, model: Model, rows: np.ndarray) -> list[np.ndarray]:
    """At the model's own size and range of brightness, so that they are those of `predict`."""
    rule, store = model.description.preprocessing, copy.copy(dataset.store)
    store.scale_by(rule.brightness)

    def decode(part: Sequence[int]) -> list[np.ndarray]:
        return list(store.decode(rule.shape, np.array(part)))

    return list(map_batches(decode, rows.tolist(), LARGEST_STEP))


def _signatures(dataset: Dataset, deadline: float, rows: np.ndarray) -> np.ndarray:
    if time.time() + dataset.decode_seconds(SIGNATURE_SHAPE, rows) > deadline:
        raise TimeoutError
    images = dataset.pixels(SIGNATURE_SHAPE, rows).open()[rows]
    return signatures(images, np.full(len(rows), min(dataset.native_size)))
