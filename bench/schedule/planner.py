"""The one owner of time: from the evidence, the costs and the seconds left, to the next work. It changes nothing.

The search is asynchronous successive halving (Li et al., 2020, arXiv:1810.05934). It ends when the time left is what
the finals, the last fit and the test of its leaders need. Without a time limit, the seconds left are infinite.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from bench.schedule.budget import NOMINAL_TRIAL_SECONDS, solo_speed
from bench.schedule.evidence import FinalsPlan, Quote, Standing, Step
from bench.schedule.policy import POLICY, Policy

FOLDS_AND_REPEATS = ((5, 3), (5, 2), (5, 1), (4, 1), (3, 1))
SECONDS_TO_START_A_FOLD = 0.02


@dataclass(frozen=True)
class Planner:
    core_seconds: float
    workers: int
    solo_threads: int
    uses_clock: bool = True
    spent_before: float = 0.0
    """The core-seconds of the study's earlier runs."""
    halves: bool = True
    policy: Policy = POLICY

    # The search

    @cached_property
    def rungs(self) -> list[float]:
        """The core-seconds of a trial on each, rising. The top is what the finals can pay for a training."""
        policy, top = self.policy, NOMINAL_TRIAL_SECONDS
        if self.uses_clock:
            top = policy.finals_share * (self.core_seconds + self.spent_before) / policy.finalists
            top = max(top / FOLDS_AND_REPEATS[-1][0], policy.briefest)
            # However many workers there are, a trial must climb every rung while the search lasts.
            top = min(top, policy.search_share * self._seconds / policy.rungs)
        lower = (top / policy.promotion**down for down in range(policy.rungs - 1, 0, -1))
        return [*(seconds for seconds in lower if self.halves and seconds >= policy.briefest), top]

    @property
    def top(self) -> int:
        return len(self.rungs) - 1

    def rung_of(self, allowance: float | None) -> int:
        """For a trial of an earlier run, which had other rungs."""
        return min(range(self.top + 1), key=lambda at: abs(math.log1p(self.rungs[at]) - math.log1p(allowance or 0)))

    def allowance(self, rung: int, relative_cost: float) -> float:
        """For a network whose step costs so many times the first start's.

        At equal time a brief trial favours whatever is cheapest, though the last fit will have time for more.
        """
        most = self.policy.promotion**self.policy.size_exponent
        return self.rungs[rung] * min(max(relative_cost**self.policy.size_exponent, 1 / most), most)

    def sample_size(self, seconds_an_image: float) -> int:
        return max(int(self.rungs[-1] / self.policy.passes / seconds_an_image), self.policy.least_images)

    def next_steps(self, standings: list[Standing], seconds: float, fills: bool = False) -> Iterator[Step]:
        """Best first, for `seconds` of search. If the study `fills` a number of trials, no family is given up."""
        best = min(standing.loss for standing in standings)

        def is_worth_more(standing: Standing) -> bool:
            is_behind = self.has_entry(standing) and standing.loss > self.policy.contending * best
            return len(standings) == 1 or not (is_behind or standing.spent > standing.share * self.core_seconds)

        worthy = {standing.family for standing in standings if is_worth_more(standing)}
        for standing in sorted(standings, key=lambda one: (one.family not in worthy, one.spent / one.share)):
            if standing.is_open and (fills or standing.family in worthy):
                yield from self._steps_of(standing, seconds)

    def has_entry(self, standing: Standing) -> bool:
        """A fair one in the report: a few trials, and one of them at the top rung."""
        ended = [one.rung for one in standing.tried.values() if one.loss is not None and one.loss < math.inf]
        return len(ended) >= self.policy.promotion and self.top in ended

    def _steps_of(self, standing: Standing, seconds: float) -> Iterator[Step]:
        family, tried = standing.family, standing.tried.values()
        # The best guess is trained properly before anything is tried briefly.
        if not standing.has_rungs or not any(one.loss != math.inf for one in tried):
            yield Step(family, self.top)
            return
        for rung in reversed(range(self.top)):
            if self.rungs[rung + 1] <= self.policy.margin * seconds:
                # When no newcomer could climb in time, the best that wait need not.
                is_last_call = sum(self.rungs[: rung + 2]) > seconds
                yield from (Step(family, rung + 1, one) for one in self._promotable(standing, rung, is_last_call))
        if sum(self.rungs) <= self.policy.margin * seconds or standing.loss == math.inf:
            yield Step(family, 0)

    def _promotable(self, standing: Standing, rung: int, is_last_call: bool) -> list[int]:
        """Only each architecture's best goes up, so that the top rung has several for the finals."""
        ended = sorted(
            (one.loss, number) for number, one in standing.tried.items() if one.rung == rung and one.loss is not None
        )
        firsts: dict[str, int] = {}
        for number in (number for loss, number in ended if loss < math.inf):
            firsts.setdefault(standing.tried[number].architecture, number)
        places = len(ended) if is_last_call else len(ended) // self.policy.promotion
        return [number for number in list(firsts.values())[:places] if standing.tried[number].may_rise]

    # What follows it. Quotes come in the order in which they deserve the time.

    def reserve(self, quotes: list[Quote], holds_finals: bool = True) -> float:
        """On the clock, for all that follows the search if it ended with these candidates."""
        if not holds_finals:
            return self.closing(quotes[:1])
        plan = self._finals_within(quotes, self.policy.finals_share * self.core_seconds)
        entrants = plan.finalists or quotes[:1]
        return self.policy.margin * plan.seconds + self._last_fit(entrants) + self.closing(entrants)

    def finals(self, quotes: list[Quote], seconds: float) -> FinalsPlan:
        """When the search is over. If it ran late, the finals and the last fit give way alike."""
        policy = self.policy
        plan = self._finals_within(quotes, policy.finals_share * self.core_seconds)
        if not (self.uses_clock and plan.finalists):
            return plan
        left = seconds - self.closing(quotes[:1])
        own_part = left * policy.finals_share / (policy.finals_share + policy.last_fit_share)
        return self._finals_within(quotes, max(left - self._last_fit(plan.finalists), own_part) * self.workers)

    def finals_limit(self, plan: FinalsPlan, seconds: float) -> float:
        """Finals that are cut off are worth nothing, so they may take half of the last fit's time."""
        left = seconds - self.closing(plan.finalists) - self._last_fit(plan.finalists) / 2
        return max(left, self.policy.margin * plan.seconds)

    def seconds_for_finals(self, quotes: list[Quote]) -> float:
        """The time of a run whose finals would hold these."""
        least = self._plan(quotes, *FOLDS_AND_REPEATS[-1], 1 / self.policy.promotion)
        return self.policy.margin * least.seconds / self.policy.finals_share + self.closing(quotes)

    def last_fit_limit(self, quotes: list[Quote], seconds: float) -> float:
        """For the first of these. A long study should not end on the test score of a short one."""
        winner = quotes[0]
        wanted = min(winner.whole_test, self.policy.test_share * self.core_seconds) - winner.least_test
        further_test = max(0.0, min(wanted / self.workers, seconds / 4))
        # Even when the study is late: the test scores can give way, by using fewer images.
        least = min(self.policy.briefest, self.policy.test_share * self._seconds)
        return max(seconds - self.closing(quotes, winner) - further_test, least)

    def test_allowance(self, quotes: list[Quote], seconds: float) -> float:
        """The core-seconds for the first of these, leaving the rest the least that they need."""
        spare = (seconds - self.closing(quotes)) * self.workers / self.policy.margin
        return quotes[0].least_test + max(0.0, spare)

    def closing(self, quotes: list[Quote], winner: Quote | None = None) -> float:
        """On the clock, after the last fit: the test scores, the model folders, ONNX, and the check of labels."""
        conversion = winner.conversion if winner else max((quote.conversion for quote in quotes), default=0.0)
        testing = self.policy.margin * _testing(quotes) / self.workers
        return testing + sum(quote.files for quote in quotes) + conversion + self._label_check

    def label_check_allowance(self, seconds: float) -> float:
        """Core-seconds: what was kept for it, or more if that is left over."""
        spare = min(seconds / self.policy.margin, self.policy.test_share * self._seconds)
        return max(spare, self._label_check) if self.uses_clock else NOMINAL_TRIAL_SECONDS

    def curve_reserve(self, training: float, folds: int) -> float:
        """On the clock, for one more training on each fold; 0 if the last fit would miss that much."""
        needed = self.policy.margin * self._on_the_clock([training] * folds)
        return needed if self.uses_clock and needed <= self.policy.curve_share * self._seconds else 0.0

    def experiments(self, trainings: list[float], folds: int, seconds: float) -> list[int]:
        """Which of these to train on each fold in the time left over. Each is the core-seconds of one fold's run."""
        room = min(seconds, self.policy.experiments_share * self._seconds) if self.uses_clock else 0.0
        chosen: list[int] = []
        for index in range(len(trainings)):
            if self._on_the_clock([trainings[one] for one in (*chosen, index) for _ in range(folds)]) <= room:
                chosen.append(index)
        return chosen

    def has_time_for_backbones(self, seconds: float) -> bool:
        """A shorter search would only wait for the first to load."""
        return self.policy.search_share * seconds >= self.policy.promotion * self.policy.briefest

    def backbone_allowance(self, share: float, seconds: float) -> float:
        """Core-seconds. Whatever is bought must leave time for the finals in which it is to win."""
        return min(share * self.core_seconds, (1 - self.policy.search_share) * seconds * self.workers)

    @property
    def _seconds(self) -> float:
        return self.core_seconds / self.workers

    @property
    def _label_check(self) -> float:
        return min(self.policy.label_check_share * self._seconds, self.policy.longest_label_check)

    def _last_fit(self, quotes: list[Quote]) -> float:
        """On the clock: enough for the leader or any that is level with it, up to its share."""
        best = min((quote.loss for quote in quotes), default=0.0)
        needs = [quote.last_fit for quote in quotes if quote.loss <= self.policy.margin * best]
        wanted = self.policy.margin * max(needs, default=0.0) / solo_speed(self.solo_threads)
        return min(wanted, self.policy.last_fit_share * self._seconds)

    def _finals_within(self, quotes: list[Quote], core_seconds: float) -> FinalsPlan:
        """Takes candidates while they fit on the fewest folds, then as many folds and repeats as fit."""
        policy, finalists = self.policy, list[Quote]()

        def fits(plan: FinalsPlan) -> bool:
            further_tests = _testing(plan.finalists) - _testing(quotes[:1])
            return plan.seconds * self.workers + further_tests <= core_seconds

        for quote in quotes[: 4 * policy.finalists]:
            is_on_front = not any(one.speed_class <= quote.speed_class and one.loss <= quote.loss for one in finalists)
            may_win = len(finalists) < 2 * policy.finalists and quote.loss <= policy.contending * quotes[0].loss
            is_owed = len(finalists) < policy.finalists or (is_on_front and self.uses_clock)
            least = self._plan([*finalists, quote], *FOLDS_AND_REPEATS[-1], 1 / policy.promotion if is_owed else 1)
            if (is_owed and not self.uses_clock) or ((is_owed or may_win or is_on_front) and fits(least)):
                finalists.append(quote)
            elif not finalists:
                break
        # Finals of one decide nothing, and are not worth time that its last fit could use.
        if self.uses_clock and len(finalists) == 1 and finalists[0].last_fit > self.core_seconds:
            finalists = []
        plans = [self._plan(finalists, *each, 1.0) for each in FOLDS_AND_REPEATS]
        if self.uses_clock:
            shares = (policy.promotion ** (-tenths / 10) for tenths in range(1, 11))
            plans += [self._plan(finalists, *FOLDS_AND_REPEATS[-1], share) for share in shares]
        return next(filter(fits, plans), plans[-1])

    def _plan(self, finalists: list[Quote], folds: int, repeats: int, rounds_share: float) -> FinalsPlan:
        each = [quote.training * max(rounds_share, quote.least_share) * (folds - 1) / folds for quote in finalists]
        seconds = self._on_the_clock([one for one in each for _ in range(folds * repeats)])
        return FinalsPlan(finalists, folds, repeats, seconds, rounds_share)

    def _on_the_clock(self, runs: list[float]) -> float:
        """When each goes to the first worker that is free."""
        ends = [0.0] * self.workers
        for seconds in runs:
            heapq.heapreplace(ends, ends[0] + seconds + SECONDS_TO_START_A_FOLD)
        return max(ends)


def _testing(quotes: list[Quote]) -> float:
    dearest_last = sorted(quotes, key=lambda quote: quote.least_test)
    distinct = {quote.test_inputs or quote.trial: quote.least_test for quote in dearest_last}
    return sum(distinct.values())
