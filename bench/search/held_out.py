"""Predictions for training and validation images that do not rest on their own labels, as far as there are any."""

import bisect
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bench.config.params import Extractor, Params
from bench.config.spec import BALANCE
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.search.curve import learning_curve, share_of
from bench.search.fitting import Candidate, Fitting, Scored
from bench.search.judging import finals_judge
from bench.stats.calibration import softmax
from bench.stats.ridge import fit_ridge
from bench.store.diagnosis import LearningCurve
from bench.store.outcome import Images
from bench.store.records import Trial

LEAST_CHECKED, MOST_IN_ONE_SOLVE = 1000, 50_000
HALVINGS = 2


class OnFeatures(NamedTuple):
    scored: Scored
    curve: LearningCurve | None


def best_cached(costs: Costs, trials: Iterable[Trial]) -> Params | None:
    """A ridge regression on the features with the least loss, of those that all of the search's images have."""
    for params in (trial.params for trial in sorted(trials, key=lambda trial: trial.loss)):
        if params.extractor and costs.features.has(params.extractor, costs.subsets.search):
            return Params.of(FAMILIES[params.family].choosing(params) | {"head": "ridge"})
    return None


def by_ridge(fitting: Fitting, costs: Costs, ridge: Params, winner: Candidate) -> OnFeatures:
    """Leave-one-out, with copies left out together. Fits on a half and a quarter give the learning curve."""
    extractor, subsets, dataset = ridge.extractor, fitting.subsets, fitting.subsets.dataset
    assert extractor
    cached = _cached_rows(costs, extractor, winner)
    allowance = costs.planner.label_check_allowance(costs.budget.seconds_left)
    count = bisect.bisect(
        range(MOST_IN_ONE_SOLVE), allowance, lo=LEAST_CHECKED, key=lambda n: 2 * costs.fitting(ridge, n)
    )
    rows = subsets.sample(cached, count)
    features = _standardised(fitting.features.file(extractor, rows).open()[rows])
    labels, groups = dataset.labels[rows], dataset.groups[rows]

    logits: dict[int, np.ndarray] = {}
    for halving in range(HALVINGS + 1):
        is_taken = np.isin(rows, share_of(subsets, rows, 0.5**halving))
        if halving and len(np.unique(groups[is_taken])) < 2 * len(dataset.classes):
            break
        taken = features[is_taken], labels[is_taken], groups[is_taken]
        # It was priced for one core, and on a busy machine more threads only wait for each other.
        with threadpool_limits(1):
            fit = fit_ridge(*taken, len(dataset.classes), BALANCE[fitting.aim.metric])
        logits[int(is_taken.sum())] = own = features @ fit.weight.T + fit.bias
        own[is_taken] = fit.left_out

    judge = finals_judge(fitting.data, fitting.aim, Images(labels=labels.tolist(), groups=groups.tolist()))
    predicted = {images: own.argmax(axis=1) for images, own in logits.items()}
    is_winner = winner.trial.params.is_closed_form and winner.trial.params.extractor == extractor
    curve = learning_curve(judge, fitting.data.classes, predicted, extractor.backbone, is_winner)
    return OnFeatures(Scored(rows, softmax(logits[len(rows)].astype(np.float64))), curve)


def by_finals(fitting: Fitting, models: list[Candidate]) -> Scored | None:
    """The mean over the repeats and the finalists that contend, which errs less than any one of them."""
    least = min(model.loss for model in models)
    close = [one.out_of_fold for one in models if one.out_of_fold is not None and one.loss <= POLICY.contending * least]
    return Scored(fitting.subsets.search, np.mean(close, axis=(0, 1))) if close else None


def by_winner(fitting: Fitting, costs: Costs, winner: Candidate) -> Scored:
    """The last resort: it has learnt some of the wrong labels by heart."""
    count = costs.planner.label_check_allowance(costs.budget.seconds_left) / costs.test_image(winner.trial.params)
    return fitting.probabilities(winner, fitting.subsets.sample(fitting.subsets.search, max(LEAST_CHECKED, int(count))))


def _cached_rows(costs: Costs, extractor: Extractor, winner: Candidate) -> np.ndarray:
    """Without a clock, only those that this study needed: what others left in the cache must not matter."""
    subsets = costs.subsets
    if not costs.budget.uses_clock:
        is_whole = winner.trial.params.extractor == extractor and costs.features.has(extractor, winner.seen)
        return np.union1d(subsets.search, winner.seen) if is_whole else subsets.search
    filled = costs.features.file(extractor, subsets.search).filled
    assert filled
    return subsets.all_but_test[np.fromfile(filled, bool)[subsets.all_but_test]]


def _standardised(features: np.ndarray) -> np.ndarray:
    deviation = features.std(axis=0)
    return (features - features.mean(axis=0)) / (deviation + deviation.mean() + 1e-6)
