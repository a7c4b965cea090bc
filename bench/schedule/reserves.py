"""Plans what follows the search: how many go to the finals, on how many folds, and the time to keep for it all."""

import heapq
import math
import time
from typing import NamedTuple

import numpy as np

from bench.data.subsets import MIN_TEST_IMAGES
from bench.schedule.budget import solo_speed
from bench.schedule.costs import Costs
from bench.store.records import Trial

MIN_FINALISTS, MAX_FINALISTS = 4, 6
FOLDS_AND_REPEATS = ((5, 3), (5, 2), (5, 1), (4, 1), (3, 1))
FINALS_SHARE, LAST_FIT_SHARE, WINNERS_TEST_SHARE = 0.27, 0.33, 0.08
CONTENDING_LOSS = 2.0
"""A trial with more than this many times the best loss is not expected to win."""
SECONDS_TO_START_A_FOLD = 0.02
SECONDS_TO_SHIP_A_BACKBONE, SECONDS_TO_CONVERT_A_BACKBONE = 0.5, 2.0
NEARLY_ALL_TESTED = 0.9
"""From this share of the test split on, the rest is worth a moment over the plan."""


class FinalsPlan(NamedTuple):
    finalists: list[Trial]
    """In the order in which they deserve the time."""
    folds: int
    repeats: int
    seconds: float
    """On the clock, with all workers."""


def plan_finals(costs: Costs, ordered: list[Trial], core_seconds: float) -> FinalsPlan:
    """Takes candidates while they fit on the fewest folds, then as many folds and repeats as fit."""
    finalists: list[Trial] = []
    for trial in ordered[: 2 * MAX_FINALISTS]:
        # Beyond the first few, which include the other family's best, a place is for those that may win.
        if len(finalists) >= MIN_FINALISTS and trial.loss > CONTENDING_LOSS * ordered[0].loss:
            continue
        needed = costs.workers * _clock_seconds(costs, [*finalists, trial], *FOLDS_AND_REPEATS[-1])
        needed += testing_seconds(costs, [*finalists, trial]) - testing_seconds(costs, ordered[:1])
        is_owed = not costs.budget.uses_clock and len(finalists) < 2
        if len(finalists) < MAX_FINALISTS and (needed <= core_seconds or is_owed):
            finalists.append(trial)
        elif not finalists:
            break
    for folds, repeats in FOLDS_AND_REPEATS:
        seconds = _clock_seconds(costs, finalists, folds, repeats)
        if seconds * costs.workers <= core_seconds:
            break
    return FinalsPlan(finalists, folds, repeats, seconds)


def plan_finals_now(costs: Costs, ordered: list[Trial]) -> FinalsPlan:
    """When the search is over: with the time that is really left."""
    plan = plan_finals(costs, ordered, FINALS_SHARE * costs.budget.core_seconds)
    if not (costs.budget.uses_clock and plan.finalists):
        return plan
    left = costs.budget.seconds_left - closing_seconds(costs, ordered[:1])
    seconds = max(left - 0.8 * last_fit_seconds(costs, plan.finalists), 0.4 * left)
    return plan_finals(costs, ordered, 0.95 * seconds * costs.workers)


def finals_deadline(costs: Costs, plan: FinalsPlan) -> float:
    """They may take half of the last fit's time, and always get what they were planned to need."""
    deadline = costs.budget.deadline - closing_seconds(costs, plan.finalists)
    return max(deadline - 0.5 * last_fit_seconds(costs, plan.finalists), time.time() + 1.3 * plan.seconds)


def in_running_order(finalists: list[Trial]) -> list[Trial]:
    """Should time run out, it is for the least deserving. Frozen heads cost next to nothing, so they go first."""
    return sorted(finalists, key=lambda trial: not trial.params.frozen_extractor)


def seconds_for_finals(costs: Costs, trials: list[Trial]) -> float:
    """The time of a run whose share for the finals would hold these."""
    each = (_clock_seconds(costs, [trial], *FOLDS_AND_REPEATS[-1]) for trial in trials)
    return sum(each) / FINALS_SHARE + closing_seconds(costs, trials)


def testing_seconds(costs: Costs, trials: list[Trial]) -> float:
    """The core-seconds of the least test. A model without a backbone is cheap enough to be planned on all of it."""
    seconds = sum(map(costs.test_features, filter(None, {trial.params.frozen_extractor for trial in trials})), 0.0)
    for params in (trial.params for trial in trials if not trial.params.frozen_extractor):
        images = min(len(costs.subsets.split.test), MIN_TEST_IMAGES if params.extractor else math.inf)
        whole = images * costs.test_image(params)
        seconds += min(whole, max(0.03 * costs.budget.core_seconds, whole * MIN_TEST_IMAGES / images))
        seconds += whole * len(costs.subsets.held_back) / images
    return seconds


def further_test_seconds(costs: Costs, winner: Trial) -> float:
    """On the clock, beyond the least: a long study should not end on the test score of a short one."""
    if not costs.budget.uses_clock:
        return 0.0
    whole = len(costs.subsets.split.test) * costs.test_image(winner.params)
    wanted = min(whole, WINNERS_TEST_SHARE * costs.budget.core_seconds) - testing_seconds(costs, [winner])
    return max(0.0, min(wanted / costs.workers, costs.budget.seconds_left / 4))


def affordable_test_rows(costs: Costs, trials: list[Trial]) -> np.ndarray:
    """For the first of these, leaving the rest the least that they need."""
    params, test = trials[0].params, costs.subsets.split.test
    spare = (costs.budget.seconds_left - closing_seconds(costs, trials)) * costs.workers
    affordable = (testing_seconds(costs, trials[:1]) + max(0.0, 0.9 * spare)) / costs.test_image(params)
    if params.frozen_extractor:
        affordable += costs.features.cached_count(params.frozen_extractor, test, exact=True)
    count = max(len(costs.subsets.least_test), int(affordable))
    return test if count >= NEARLY_ALL_TESTED * len(test) else costs.subsets.sample(test, count)


def closing_seconds(costs: Costs, trials: list[Trial], winner: Trial | None = None) -> float:
    """On the clock, after the last fit: the test scores, the model folders, and the ONNX file of whichever may win."""
    large = [trial for trial in trials if trial.params.extractor]
    converting = SECONDS_TO_CONVERT_A_BACKBONE * (winner in large if winner else bool(large))
    testing = 1.1 * testing_seconds(costs, trials) / costs.workers
    return testing + SECONDS_TO_SHIP_A_BACKBONE * len(large) + converting + 0.5


def last_fit_seconds(costs: Costs, trials: list[Trial]) -> float:
    """On the clock: enough for whichever of these may win, up to a share of the budget."""
    rows, speed = costs.subsets.all_but_test, solo_speed(costs.pool.solo_threads())
    contenders = [trial for trial in trials if trial.loss <= CONTENDING_LOSS * trials[0].loss]
    needs = [2.2 * costs.refitting(trial, len(rows)) / speed + costs.inputs(trial.params, rows) for trial in contenders]
    return min(max(needs, default=0.0), LAST_FIT_SHARE * costs.budget.core_seconds / costs.workers)


def reserved_seconds(costs: Costs, ordered: list[Trial], holds_finals: bool = True) -> float:
    """On the clock, for all that follows the search if it ended with these candidates."""
    plan = plan_finals(costs, ordered if holds_finals else [], FINALS_SHARE * costs.budget.core_seconds)
    trials = plan.finalists or ordered[:1]
    timing = sum(0.1 + 5 * (trial.timing.busy_latency_ms or 0) / 1000 for trial in trials if trial.timing)
    training = 1.05 * plan.seconds + last_fit_seconds(costs, trials if holds_finals else [])
    return timing + training + closing_seconds(costs, trials)


def _clock_seconds(costs: Costs, finalists: list[Trial], folds: int, repeats: int) -> float:
    ends = [0.0] * costs.workers
    for trial in in_running_order(finalists):
        seconds = costs.refitting(trial, len(costs.subsets.search) * (folds - 1) // folds) + SECONDS_TO_START_A_FOLD
        for _ in range(folds * repeats):
            heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)
