"""Regrets and ranks on each dataset, their means, and what they show of datasets that were not measured."""

import math
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

import numpy as np
from scipy.special import bdtrc

from bench.stats.intervals import Judge
from bench.stats.metrics import CONFIDENCE
from bench.stats.scores import Interval

NOTHING = Interval(value=0, low=0, high=0)
EQUAL = 1e-12


class Contest:
    """The answers of several entrants, by number, on the same folds of one dataset."""

    def __init__(self, judge: Judge, answers: dict[int, np.ndarray], kinds: Sequence[str], datasets: int) -> None:
        """`kinds` has one for every number. An entrant's intervals hold together on all of so many `datasets`."""
        self._judge, self._answers, self._kinds = judge, answers, kinds
        self._pairs = max(1, math.comb(len(kinds), 2))
        self._leads = {(one, one): NOTHING for one in answers}
        for first, second in combinations(answers, 2):
            lead = self._leads[first, second] = self._lead(first, second, (len(kinds) - 1) * datasets)
            self._leads[second, first] = Interval(value=-lead.value, low=-lead.high, high=-lead.low)

    def score(self, entrant: int) -> Interval:
        return self._judge.score(self._answers[entrant])

    def lead(self, first: int, second: int) -> Interval:
        """For `mean_difference`, which makes one interval a pair out of all datasets."""
        return self._lead(first, second, self._pairs)

    def beats(self, first: int, second: int) -> bool:
        """As measured, by however little."""
        return self._leads[first, second].value > EQUAL

    def regret(self, entrant: int) -> Interval:
        """The best score minus its own.

        The upper ends need only the true best's leads to be covered, so they hold for all entrants together, and for
        one that is picked by looking at them (Hsu, 1996).
        """
        leads = [self._leads[other, entrant] for other in self._answers]
        return Interval(**{end: max(getattr(lead, end) for lead in leads) for end in Interval.model_fields})

    def rank(self, entrant: int, among: Sequence[int]) -> Interval:
        """Equals share the mean of their places. Only those that are shown to be ahead or behind bound it."""
        leads = [self._leads[other, entrant] for other in among if other != entrant]
        return Interval(
            value=1 + sum(0.5 if abs(lead.value) <= EQUAL else lead.value > 0 for lead in leads),
            low=1 + sum(lead.low > 0 for lead in leads),
            high=1 + sum(lead.high >= 0 for lead in leads),
        )

    def _lead(self, first: int, second: int, comparisons: int) -> Interval:
        kinds = {self._kinds[first], self._kinds[second]}
        peers = [answers for number, answers in self._answers.items() if self._kinds[number] in kinds]
        return self._judge.difference(self._answers[first], self._answers[second], comparisons, peers)


def mean_of_bounds(intervals: Sequence[Interval]) -> Interval:
    """For regrets and ranks. Among near equals those are biased, which no number of datasets averages away."""
    return Interval(**{end: fmean(getattr(one, end) for one in intervals) for end in Interval.model_fields})


def mean_difference(intervals: Sequence[Interval]) -> Interval:
    """Of independent differences, whose errors add in squares (Banerjee, 1961; Zou and Donner, 2008)."""
    value, count = fmean(one.value for one in intervals), len(intervals)
    below = math.hypot(*(one.value - one.low for one in intervals)) / count
    above = math.hypot(*(one.high - one.value for one in intervals)) / count
    return Interval(value=value, low=value - below, high=value + above)


def wins_most_datasets(wins: int, datasets: int, entrants: int) -> bool:
    """The sign test (Demšar, 2006), allowing for the leader's being any of the entrants. A tie is no win."""
    return wins > 0 and bool(bdtrc(wins - 1, datasets, 0.5) <= (1 - CONFIDENCE) / entrants)


def datasets_needed(entrants: int) -> int:
    """The fewest on which winning every time passes that test."""
    return math.ceil(math.log2(entrants / (1 - CONFIDENCE)))
