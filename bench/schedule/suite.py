"""A suite's time: each study's part, and the terms on which one dataset measures all architectures alike."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bench.config.params import Params
from bench.schedule.costs import Costs
from bench.schedule.evidence import FinalsPlan, Quote
from bench.schedule.policy import POLICY

COLUMN_WEIGHT = 2 / 3
"""A dataset's column of the table, against its study: 40% of the time."""
SPARE_COLUMN = 0.15
"""Kept back, since runs that are cut off are worth nothing."""
LEAST_ROUNDS = (POLICY.passes, POLICY.passes // POLICY.promotion)
"""The sample shrinks until each network has the first, and failing that the second. Less would misrepresent it."""
LEAST_IMAGES, LEAST_A_CLASS = 200, 10
STEP = 0.85


class Terms(NamedTuple):
    costs: Costs
    """Their subsets are the images."""
    allowance: float
    """The core-seconds of one run."""
    entrants: dict[int, Params]
    """With the rounds that it buys."""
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


def equal_terms(samples: Sequence[Costs], entrants: dict[int, Params], seconds: float) -> Terms | None:
    """On the first sample that has room for all. If none has, the dearest is left out, and so on."""
    last = samples[-1]

    def least_cost(params: Params) -> float:
        inputs = last.inputs(params, last.subsets.search) * last.workers if last.budget.uses_clock else 0
        return inputs + POLICY.promotion * last.trial(_at_most(params, LEAST_ROUNDS[-1]))

    cheapest_first = sorted(entrants, key=lambda number: least_cost(entrants[number]))
    for count in range(len(entrants), 0, -1):
        chosen = {number: params for number, params in entrants.items() if number in cheapest_first[:count]}
        for rounds in LEAST_ROUNDS if last.budget.uses_clock else LEAST_ROUNDS[-1:]:
            if terms := next(filter(None, (_terms(costs, chosen, rounds, seconds) for costs in samples)), None):
                return terms
    return None


def _terms(costs: Costs, entrants: dict[int, Params], least_rounds: int, seconds: float) -> Terms | None:
    """The allowance is the study's top rung, or what the dearest needs, or the most that fits between the two."""
    policy = replace(POLICY, finals_share=1.0, last_fit_share=0.0, finalists=len(entrants))
    planner, images = replace(costs.planner, policy=policy), len(costs.subsets.search)
    seconds = seconds / policy.margin - _inputs(costs, entrants) if planner.uses_clock else seconds
    needed = max(costs.trial(_at_most(params, least_rounds)) for params in entrants.values())
    allowance = max(needed, costs.planner.rungs[-1])
    while True:
        fitted = {number: one.with_rounds(costs.rounds_within(one, allowance)) for number, one in entrants.items()}
        quotes = [
            Quote(trial=number, loss=0, training=costs.fitting(one, images), last_fit=0, least_test=0, whole_test=0)
            for number, one in fitted.items()
        ]
        plan = planner.finals(quotes, seconds)
        if len(plan.finalists) == len(entrants) and plan.rounds_share == 1:
            return Terms(costs, allowance, fitted, plan)
        if allowance == needed:
            return None
        allowance = max(needed, STEP * allowance)


def _inputs(costs: Costs, entrants: dict[int, Params]) -> float:
    """On the clock. Those that share a pass or a shape pay once."""
    dearest: dict[object, float] = {}
    for params in entrants.values():
        shared = params.extractor.one_pass if params.extractor else params.shape
        dearest[shared] = max(dearest.get(shared, 0), costs.inputs(params, costs.subsets.search))
    return sum(dearest.values())


def _at_most(params: Params, rounds: int) -> Params:
    return params.with_rounds(min(params.rounds, rounds))
