"""Measures what each parameter did, by the most precise comparison that the study's design allows."""

import math
from collections.abc import Iterator

import numpy as np

from bench.report.answer import best_of_each_family
from bench.report.design import LOGARITHMIC, Design, Run, in_order, is_numeric
from bench.stats.contrasts import Contrast, Noise, contrast, noise_between_repeats, numbered
from bench.stats.scores import Interval
from bench.store.diagnosis import Neighbour
from bench.store.effects import Comparison, Effect, Evidence
from bench.store.records import Trial
from bench.store.summary import Summary

FEWEST_A_LEVEL = 3
"""Of sampled trials or promotions."""


def designs(summary: Summary, trials: list[Trial]) -> list[Design]:
    return [Design.of(best.params, trials, summary.metric) for best in best_of_each_family(summary).values()]


def parameter_effects(summary: Summary, trials: list[Trial]) -> list[Effect]:
    """A comparison is preferred for its narrow interval, never for what it finds."""
    return [
        Effect(
            family=design.best.family,
            parameter=name,
            tried=design.tried(name),
            comparison=min(filter(None, _comparisons(summary, design, name)), key=lambda one: one.width, default=None),
        )
        for design in designs(summary, trials)
        for name in design.parameters
    ]


def _comparisons(summary: Summary, design: Design, name: str) -> Iterator[Comparison | None]:
    worth = _worth_of_an_image(summary)
    images = worth * _validation_images(summary, design)
    is_promoted = name == design.rounds_set_by_time and len(design.first_runs) < len(design.runs)
    if is_promoted:
        yield _by_promotions(design, images)
    for runs in [] if is_promoted else design.kinds(name):
        if (first := runs[0].trial).params.is_closed_form:
            yield _matched(design, runs, name, images + worth * first.train_images)
        else:
            yield (_matched if design.is_paired else _adjusted)(design, runs, name, images)
    if design.best.family == summary.best.params.family:
        own = [one for one in summary.diagnosis.neighbours if one.parameter == name]
        yield max(map(_of_neighbour, own), key=lambda one: (one.is_clear, one.gain), default=None)


def _matched(design: Design, runs: list[Run], name: str, images: float) -> Comparison | None:
    """Among trials that differ in nothing else."""
    (levels, values), scores = design.levels(runs, name), _scores(runs)
    blocks = numbered(
        (run.apart_from(name), design.conditions(run), design.is_paired and run.trial.seed) for run in runs
    )
    if not (found := contrast(scores, levels, blocks)):
        return None
    if runs[0].trial.params.is_closed_form:
        # No seed moves these. Which images they agree on is not stored, so they are taken to err independently.
        pair = [float(scores[levels == level].mean()) for level in (found.better, found.worse)]
        shared = sum(score * (1 - score) for score in pair) / images + 2 / images**2
        return _comparison("solved", len(runs), found._replace(noise=Noise(0, max(1, images))), values, shared)
    repeats = noise_between_repeats(
        scores,
        numbered((run.apart_from(), design.conditions(run)) for run in runs),
        numbered(run.trial.seed for run in runs),
    )
    found = found._replace(noise=repeats) if repeats.freedom else found
    return _comparison("grid", len(runs), found, values, _least_of_images(found, images))


def _adjusted(design: Design, runs: list[Run], name: str, images: float) -> Comparison | None:
    """Among trials of one rung, with a term for each other parameter: a search tries good values together."""
    levels, values = design.levels(runs, name)
    is_common = np.bincount(levels)[levels] >= FEWEST_A_LEVEL
    if not (runs := [run for run, is_kept in zip(runs, is_common, strict=True) if is_kept]):
        return None
    others = [other for other in design.parameters if other not in (name, design.rounds_set_by_time)]
    covariates = np.column_stack([np.ones(len(runs)), *(column for other in others for column in _terms(runs, other))])
    if not (found := contrast(_scores(runs), levels[is_common], numbered(map(design.conditions, runs)), covariates)):
        return None
    evidence: Evidence = "brief_search" if len(design.first_runs) < len(design.runs) else "search"
    return _comparison(evidence, len(runs), found, values, _least_of_images(found, images))


def _terms(runs: list[Run], name: str) -> list[np.ndarray]:
    """A slope for a number, and a level for each value of anything else."""
    values = [run.settings.get(name, "") for run in runs]
    numbers = [value for value in values if is_numeric([value])]
    warp = math.log if name in LOGARITHMIC else float
    slope = [np.array([warp(float(value)) if is_numeric([value]) else 0 for value in values])] * bool(numbers)
    return [
        *slope,
        *(np.array([one == value for one in values]) for value in in_order(values) if not is_numeric([value])),
    ]


def _by_promotions(design: Design, images: float) -> Comparison | None:
    """Each against its parent, which had the same seed and fewer rounds."""
    by_number, name = {run.trial.number: run for run in design.runs}, design.rounds_set_by_time or ""
    pairs = [
        (parent, run)
        for run in design.runs
        if (parent := by_number.get(-1 if run.trial.promoted_from is None else run.trial.promoted_from))
        and (parent.apart_from(name), parent.trial.train_images) == (run.apart_from(name), run.trial.train_images)
    ]
    places = np.arange(2 * len(pairs))
    if not (found := pairs and contrast(_scores([run for pair in pairs for run in pair]), places % 2, places // 2)):
        return None
    rounds = [in_order(run.settings[name] for run in side) for side in zip(*pairs, strict=True)]
    found = found if len(pairs) >= FEWEST_A_LEVEL else found._replace(noise=Noise(0, 0))
    ends = [in_order([side[0], side[-1]]) for side in rounds]
    return _comparison("promotions", len(pairs), found, ends, _least_of_images(found, images))


def _of_neighbour(neighbour: Neighbour) -> Comparison:
    gain, better, worse = neighbour.gain, neighbour.value, neighbour.own
    if gain.value <= 0:
        gain, better, worse = Interval(value=-gain.value, low=-gain.high, high=-gain.low), worse, better
    return Comparison(evidence="neighbour", count=1, better=[better], worse=[worse], gain=gain.value, interval=gain)


def _comparison(evidence: Evidence, count: int, found: Contrast, values: list, shared: float) -> Comparison:
    better, worse = values[found.better], values[found.worse]
    return Comparison(
        evidence=evidence, count=count, better=better, worse=worse, gain=found.gain, interval=found.interval(shared)
    )


def _least_of_images(found: Contrast, images: float) -> float:
    """All trials share their validation images. A gap takes so many disagreements there, and two more are imagined."""
    return found.gain / images + 2 / images**2


def _validation_images(summary: Summary, design: Design) -> int:
    trained_on = max((run.trial.train_images for run in design.runs), default=0)
    beside_training = summary.finals.images - trained_on if summary.finals else 0
    return beside_training if beside_training > 0 else max(1, sum(summary.data.counts["validation"]))


def _worth_of_an_image(summary: Summary) -> float:
    """Kish's: an average over classes is as uncertain as its rare ones are small."""
    counts = np.array(summary.data.counts["train"])
    shares = np.maximum(counts, 1) / counts.sum()
    if summary.metric == "positive_f1" and summary.positive:
        return float(shares[summary.data.classes.index(summary.positive)])
    return 1.0 if summary.metric == "accuracy" else float(len(shares) ** 2 / (1 / shares).sum())


def _scores(runs: list[Run]) -> np.ndarray:
    return np.array([run.score for run in runs])
