"""Scores models on the test split, once the winner is fixed, by the rule that ships."""

import numpy as np

from bench.config.spec import BALANCE, AimSpec
from bench.data.subsets import Subsets
from bench.schedule.costs import Costs
from bench.search.finals import finals_answers
from bench.search.fitting import Candidate, Fitting, Scored
from bench.search.threshold import tested_point
from bench.stats.calibration import decide, image_weights
from bench.store.outcome import Contender, Images, Tested
from bench.store.records import Trial

GRACE_SECONDS = 2


def score_on_test(fitting: Fitting, costs: Costs, models: list[Candidate]) -> list[Scored]:
    """On all of it if time allows, with the first claim to the first model; else on a stratified sample."""
    fitting.watcher.progress("Scoring on the test split", 0, 0)
    if not costs.budget.uses_clock:
        return [fitting.probabilities(model, costs.subsets.split.test) for model in models]
    deadline, trials = costs.budget.deadline + GRACE_SECONDS, [model.trial for model in models]
    scored = [
        fitting.probabilities(model, affordable_test_rows(costs, trials[at:]), deadline)
        for at, model in enumerate(models)
    ]
    # The others may have left time, or features, that the winner can use.
    if trials[0].params.frozen_extractor and len(rows := affordable_test_rows(costs, trials[:1])) > len(scored[0].rows):
        scored[0] = max(scored[0], fitting.probabilities(models[0], rows, deadline), key=lambda each: len(each.rows))
    return scored


def affordable_test_rows(costs: Costs, trials: list[Trial]) -> np.ndarray:
    """For the first of these. A test split that nearly fits is taken whole."""
    params, test, planner = trials[0].params, costs.subsets.split.test, costs.planner
    count = planner.test_allowance(costs.quotes(trials), costs.budget.seconds_left) / costs.test_image(params)
    if params.frozen_extractor:
        count += costs.features.cached_count(params.frozen_extractor, test, exact=True)
    count = max(len(costs.subsets.least_test), int(count))
    return test if planner.policy.margin * count >= len(test) else costs.subsets.sample(test, count)


def images_of_test(subsets: Subsets) -> Images:
    dataset, test = subsets.dataset, subsets.split.test
    return Images(labels=dataset.labels[test].tolist(), groups=dataset.groups[test].tolist())


def contender(costs: Costs, aim: AimSpec, model: Candidate, scored: Scored) -> Contender:
    """All that is stored of a model's finals and its test."""
    subsets, point = costs.subsets, tested_point(costs.subsets, model.operating_point, scored)
    predicted, confidences = finals_answers(subsets, aim.min_recall, model)
    return Contender(
        trial=model.trial.number,
        latency=model.latency,
        test=answers_on_test(subsets, aim, scored, point.threshold if point else None, model.trained_on),
        predicted=predicted,
        loss=model.loss if np.isfinite(model.loss) else None,
        confidences=confidences,
        operating_point=point,
        parameter_count=costs.parameter_count(model.trial.params),
        images_seen=model.images_seen,
    )


def answers_on_test(subsets: Subsets, aim: AimSpec, scored: Scored, threshold: float | None, trained_on: int) -> Tested:
    all_labels = subsets.dataset.labels
    labels = all_labels[scored.rows]
    weights = image_weights(labels, BALANCE[aim.metric], np.bincount(all_labels[subsets.split.test]))
    of_the_truth: np.ndarray = scored.probabilities[np.arange(len(labels)), labels]
    logs: np.ndarray = np.log(np.maximum(of_the_truth, 1e-12))
    return Tested(
        positions=np.searchsorted(subsets.split.test, scored.rows).tolist(),
        predicted=decide(scored.probabilities, subsets.positive, threshold).tolist(),
        loss=float(-weights @ logs),
        trained_on=trained_on,
    )
