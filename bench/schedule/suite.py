"""A suite's time: each study's part, and the terms on which one dataset measures all architectures alike."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from bench.config.params import Params
from bench.schedule.budget import NOMINAL_TRIAL_SECONDS
from bench.schedule.costs import Costs
from bench.schedule.evidence import FinalsPlan, Quote
from bench.schedule.planner import FOLDS_AND_REPEATS
from bench.schedule.policy import POLICY

COLUMN_WEIGHT = 2 / 3
"""A dataset's column of the table, against its study: 40% of the time."""
SPARE_COLUMN = 0.15
"""Kept back, since runs that are cut off are worth nothing."""
LEAST_ROUNDS = (POLICY.passes, POLICY.passes // POLICY.promotion)
"""The sample shrinks until each network has the first, and failing that the second. Less would misrepresent it."""
LEAST_IMAGES, LEAST_A_CLASS = 120, 6
FEWEST_FOLDS, MOST_FOLDS = FOLDS_AND_REPEATS[-1][0], FOLDS_AND_REPEATS[0][0]
DOUBT = 2
"""A run that is expected to end before its allowance is planned to take up to so many times as long."""
STEP = 0.85


class Terms(NamedTuple):
    costs: Costs
    """Their subsets are the images."""
    allowance: float
    """The core-seconds of one run."""
    entrants: dict[int, Params]
    """With their most rounds if a clock ends each run at its allowance, and else with those that it buys."""
    plan: FinalsPlan


def study_share(studies_left: int, columns: int) -> float:
    """Of the time that is left, for the next study."""
    return 1 / (studies_left + COLUMN_WEIGHT * columns)


def column_seconds(seconds_left: float, columns_left: int) -> tuple[float, float]:
    """What the next column is planned for, and when it is cut off."""
    planned = seconds_left / (columns_left + SPARE_COLUMN)
    return planned, seconds_left - (columns_left - 1) * planned * STEP


def sample_sizes(searched: tuple[int, int], classes: int) -> Iterator[tuple[int, int]]:
    """The search's training and validation images, then ever fewer."""
    share = 1.0
    while share == 1 or share * sum(searched) >= max(LEAST_IMAGES, LEAST_A_CLASS * classes):
        yield round(share * searched[0]), round(share * searched[1])
        share *= STEP


def equal_terms(samples: Sequence[Costs], entrants: dict[int, Params], *seconds: float) -> Terms | None:
    """In the first of `seconds`, and on the first sample, with room for all. Failing that, without the dearest."""
    last = samples[-1]
    if not last.budget.uses_clock:
        return _counted_terms(samples[0], entrants) if entrants else None

    def least_cost(params: Params) -> float:
        inputs = last.inputs(params, last.subsets.search) * last.workers
        return inputs + FEWEST_FOLDS * _run(last, params, LEAST_ROUNDS[-1])

    cheapest_first = sorted(entrants, key=lambda number: least_cost(entrants[number]))
    for count in range(len(entrants), 0, -1):
        chosen = {number: params for number, params in entrants.items() if number in cheapest_first[:count]}
        for available, rounds, costs in product(seconds, LEAST_ROUNDS, samples):
            if terms := _timed_terms(costs, chosen, rounds, available):
                return terms
    return None


def _counted_terms(costs: Costs, entrants: dict[int, Params]) -> Terms:
    """Without a clock, the allowance is the top rung, or what the dearest needs."""
    needs = (costs.trial(one.with_rounds(min(one.rounds, LEAST_ROUNDS[-1]))) for one in entrants.values())
    allowance = max(costs.planner.rungs[-1], *needs)
    fitted = {number: one.with_rounds(costs.rounds_within(one, allowance)) for number, one in entrants.items()}
    runs = {number: _run(costs, one, one.rounds) for number, one in fitted.items()}
    return Terms(costs, allowance, fitted, _plan(costs, runs, math.inf))


def _timed_terms(costs: Costs, entrants: dict[int, Params], least_rounds: int, seconds: float) -> Terms | None:
    """Longer runs come before more folds, until each has a nominal trial's time."""
    seconds = seconds / POLICY.margin - _inputs(costs, entrants)
    whole = {number: DOUBT * _run(costs, one, one.rounds) for number, one in entrants.items()}
    allowance = max(POLICY.briefest, *(_run(costs, one, least_rounds) for one in entrants.values()))
    feasible: list[Terms] = []
    while not feasible or feasible[-1].allowance < max(whole.values()):
        plan = _plan(costs, {number: min(run, allowance) for number, run in whole.items()}, seconds)
        if len(plan.finalists) < len(entrants):
            break
        feasible.append(Terms(costs, allowance, entrants, plan))
        allowance /= STEP
    ample = [terms for terms in feasible if terms.plan.folds == MOST_FOLDS and terms.allowance >= NOMINAL_TRIAL_SECONDS]
    return next(reversed(ample or feasible), None)


def _run(costs: Costs, params: Params, most_rounds: int) -> float:
    """The core-seconds of one of the fewest folds."""
    images = len(costs.subsets.search) * (FEWEST_FOLDS - 1) // FEWEST_FOLDS
    return costs.fitting(params.with_rounds(min(params.rounds, most_rounds)), images)


def _plan(costs: Costs, runs: dict[int, float], seconds: float) -> FinalsPlan:
    """Finals that have the whole budget, and in which everyone is owed a place."""
    policy = replace(POLICY, finals_share=1.0, last_fit_share=0.0, label_check_share=0.0, finalists=len(runs))
    on_all = FEWEST_FOLDS / (FEWEST_FOLDS - 1)
    quotes = [
        Quote(trial=number, loss=0, training=on_all * run, least_share=1, last_fit=0, least_test=0, whole_test=0)
        for number, run in runs.items()
    ]
    return replace(costs.planner, policy=policy).finals(quotes, seconds)


def _inputs(costs: Costs, entrants: dict[int, Params]) -> float:
    """On the clock. Those that share a pass or a shape pay once."""
    dearest: dict[object, float] = {}
    for params in entrants.values():
        shared = params.extractor.one_pass if params.extractor else params.shape
        dearest[shared] = max(dearest.get(shared, 0), costs.inputs(params, costs.subsets.search))
    return sum(dearest.values())
