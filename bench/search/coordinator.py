"""The search: keeps every worker busy with the trial that is worth its cost, until the budget says stop."""

import math
import time
from collections import Counter
from functools import partial

from bench.config.params import Params
from bench.config.space import Space, ends_or_choices, nearest
from bench.config.spec import Spec
from bench.families import FAMILIES
from bench.families.family import MAX_PARAMETERS
from bench.schedule.costs import Costs
from bench.schedule.reserves import reserved_seconds
from bench.search.backbone_choice import RUNS_OF_A_FINALIST, BackboneChoice
from bench.search.finals import candidates
from bench.search.fitting import Fitting
from bench.search.inheritance import Inheritance
from bench.search.leaders import is_settled
from bench.search.pruning import Pruner
from bench.search.sampler import Sampler
from bench.search.trials import TrialRunner
from bench.store.records import Trial
from bench.system.errors import UserError

SHARE_FOR_NEW_FEATURES = 0.025
SECONDS_TO_RECORD = 0.05
MAX_FAILURES_IN_A_ROW, MAX_TOO_SLOW_IN_A_ROW = 10, 40
SECONDS_BETWEEN_PLANS = 0.5


class Search:
    def __init__(
        self,
        runner: TrialRunner,
        fitting: Fitting,
        costs: Costs,
        spec: Spec,
        spaces: list[Space],
        inherited: list[Params],
    ) -> None:
        """`inherited` are tried before anything else."""
        self._runner, self._fitting, self._costs, self._budget = runner, fitting, costs, costs.budget
        self._prunes = spec.pruning
        # What only an earlier --max-latency-ms ruled out is open again.
        stored = [
            t for t in runner.store.trials if not t.baseline and (is_settled(t, fitting.aim) or not t.was_too_slow)
        ]
        self._inheritance = Inheritance(inherited, {space.family: space for space in spaces}, stored)
        self._counted = Counter(trial.params.family for trial in stored if trial.counts)
        self._too_slow_in_a_row: Counter[str] = Counter()
        self._spent = {space.family: 0.0 for space in spaces}
        self._exhausted: set[str] = set()
        self._unfinished_heads: set[Params] = set()
        """The starts on frozen features that are running. The choice of backbones waits for their scores."""
        self._failures = 0
        self._end, self._planned_at = self._budget.deadline, 0.0
        self.cheapest_refused = math.inf
        """The core-seconds of the cheapest trial that there was no time for."""
        self._samplers: dict[str, Sampler] = {}
        self._pruners = {space.family: Pruner() for space in spaces}
        self._choices: dict[str, BackboneChoice] = {}
        for space in spaces:
            family, own = space.family, [trial for trial in stored if trial.params.family == space.family]
            sampler = self._samplers[family] = Sampler(space, own, costs.subsets.seed, spec.sampler)
            for trial in own:
                self._pruners[family].observe(trial)
            earlier = [params for params in self._inheritance.waiting if params.family == family]
            if FAMILIES[family].extractors(space):
                has_rival = len(spaces) > 1
                self._choices[family] = BackboneChoice(
                    costs, fitting.watcher, sampler, runner.leaders, earlier, has_rival
                )
            else:
                taken = sum(params.family == family for params in inherited) - len(earlier)
                sampler.starts.extend(space.starts[max(0, self._counted[family] - taken) :])

    def run(self, incumbent: Trial | None) -> None:
        runner = self._runner
        while True:
            for choice in self._choices.values():
                choice.advance(self._wants_trials() and not self._unfinished_heads, self._end)
            self._plan_end(incumbent)
            while self._fitting.dispatcher.has_room and self._wants_trials() and self._start_one():
                pass
            if not (runner.running or self._is_waiting()):
                break
            for trial in runner.collect():
                self._observe(trial)
        for choice in self._choices.values():
            choice.give_up()
        for remark in self._inheritance.untried(self._costs, self._fitting.aim, runner.store.trials):
            self._fitting.watcher.note(remark)
        if runner.store.is_out_of_space:
            raise runner.store.space_error()

    def _observe(self, trial: Trial) -> None:
        family = trial.params.family
        self._samplers[family].observe(trial)
        self._pruners[family].observe(trial)
        self._counted[family] += trial.counts
        self._exhausted.discard(family)
        self._too_slow_in_a_row[family] = self._too_slow_in_a_row[family] + 1 if trial.was_too_slow else 0
        self._unfinished_heads.discard(trial.params)
        self._failures = self._failures + 1 if trial.state == "failed" else 0
        if self._failures == MAX_FAILURES_IN_A_ROW:
            raise UserError(
                f"{self._failures} trials in a row failed: check the study's space. The last: {trial.error}"
            )
        if trial.state == "complete" and not trial.params.frozen_extractor:
            self._planned_at = 0.0

    def _plan_end(self, incumbent: Trial | None) -> None:
        costs, budget = self._costs, self._budget
        if budget.uses_clock and time.time() - self._planned_at > SECONDS_BETWEEN_PLANS:
            ordered = candidates(costs, self._fitting.aim, self._runner.leaders.ranked(), incumbent)
            self._end, self._planned_at = budget.deadline - reserved_seconds(costs, ordered), time.time()
        for offered_at in filter(None, (choice.offered_at for choice in self._choices.values())):
            # Features are paid for, and useless without a few heads, which cost little.
            heads = offered_at + SHARE_FOR_NEW_FEATURES * budget.core_seconds / costs.workers
            self._end = max(self._end, min(heads, budget.deadline - 1))

    def _wants_trials(self) -> bool:
        return time.time() < self._end and not self._runner.store.is_out_of_space and self._places() > 0

    def _places(self) -> float:
        return (self._budget.trials or math.inf) - self._counted.total() - len(self._runner.running)

    def _is_looking(self) -> bool:
        return any(choice.is_looking for choice in self._choices.values())

    def _is_waiting(self) -> bool:
        """For features, for backbones, or for a cluster that is without nodes for a while."""
        is_extracting = any(choice.is_extracting for choice in self._choices.values())
        lacks_workers = self._costs.pool.slots() == 0 and self._wants_trials()
        return is_extracting or (self._is_looking() and time.time() < self._end) or lacks_workers

    def _start_one(self) -> bool:
        if params := self._next_inherited():
            return self._start(params, {})
        for family in self._families_in_turn() if self._places() > len(self._inheritance.waiting) else []:
            sampler = self._samplers[family]
            if params := self._next_refinement(family) or sampler.next_start(self._adapt):
                return self._start(params, {})
            # A space may hold nothing under the cap; then a trial is taken if it fits the time at all.
            if params := sampler.next_sample(self._adapt) or sampler.next_sample(partial(self._adapt, lenient=True)):
                return self._start(params, self._pruners[family].bars(params.rounds) if self._prunes else {}, False)
            self._exhausted.add(family)
        return False

    def _start(self, params: Params, bars: dict[int, float], is_planned: bool = True) -> bool:
        if is_planned and params.frozen_extractor:
            self._unfinished_heads.add(params)
        self._spent[params.family] += 0 if params.is_refinement else self._costs.trial(params) + SECONDS_TO_RECORD
        # A trial that runs a little over is worth more than the time that the finals lose by it.
        deadline = self._end + 0.2 * (self._budget.deadline - self._end) if self._budget.uses_clock else math.inf
        self._runner.start(params, deadline=deadline, loss_bars=bars)
        return True

    def _next_inherited(self) -> Params | None:
        """It may cost more than a trial's cap, as long as it fits the time."""

        def is_ready(params: Params) -> bool:
            return not params.extractor or params.extractor in self._choices[params.family].ready

        if not self._is_looking():
            self._inheritance.waiting = list(filter(is_ready, self._inheritance.waiting))
        while params := self._inheritance.take(is_ready, self._places()):
            if params.is_refinement:
                fitted = params if self._costs.trial(params) < (self._end - time.time()) / RUNS_OF_A_FINALIST else None
            else:
                fitted = self._adapt(params, lenient=True)
            if fitted and self._samplers[fitted.family].claim(fitted):
                return fitted
        return None

    def _families_in_turn(self) -> list[str]:
        choices = self._choices
        families = [
            family
            for family in self._samplers
            if family not in self._exhausted and self._too_slow_in_a_row[family] < MAX_TOO_SLOW_IN_A_ROW
            if family not in choices or choices[family].ready
        ]
        if self._budget.trials:
            started = self._counted + Counter(run.job.blueprint.params.family for run in self._runner.running.values())
            most = self._budget.trials / 2 if self._is_looking() else math.inf
            return sorted((f for f in families if f in choices or started[f] < most), key=lambda f: started[f])
        if self._runner.leaders.best() and self._end - time.time() < 0.4 * self._budget.trial_cap:
            families = [family for family in families if family in choices]
        urgent = [family for family in choices if self._samplers[family].starts or choices[family].refinements]
        return sorted(families, key=lambda f: -1 if f in urgent else self._spent[f] / FAMILIES[f].share)

    def _next_refinement(self, family: str) -> Params | None:
        while family in self._choices and self._choices[family].refinements:
            params = self._choices[family].refinements.popleft()
            if self._costs.trial(params) < self._end - time.time() and self._samplers[family].claim(params):
                return params
        return None

    def _adapt(self, params: Params, lenient: bool = False) -> Params | None:
        """Lowers its rounds until the trial fits its cap, so that no trial eats the budget."""
        costs, budget = self._costs, self._budget
        if params.family in self._choices:
            params = self._choices[params.family].nearest_ready(params)
        if costs.parameter_count(params) > min(MAX_PARAMETERS, self._fitting.aim.max_params or math.inf):
            return None
        rounds = self._samplers[params.family].space.domains.get(params.rounds_field or "", (params.rounds,))
        each, room = costs.trial(params) / params.rounds, self._end - time.time()
        if budget.uses_clock and not params.extractor:
            room -= costs.decoding(params, costs.subsets.search)
        affordable = math.floor(min(budget.trial_cap, room) / each)
        fitting = [one for one in [*ends_or_choices(rounds), nearest(rounds, affordable)] if int(one) <= affordable]
        chosen = min(params.rounds, int(max(fitting, default=min(ends_or_choices(rounds)))))
        if budget.uses_clock and each * chosen > (room if lenient else min(room, budget.trial_cap)):
            self.cheapest_refused = min(self.cheapest_refused, each * chosen)
            return None
        return params.with_rounds(chosen)
