"""The search: tells the planner what is known, and keeps every worker busy with the steps that it answers."""

import math
import time
from collections import Counter
from functools import partial

from bench.config.params import Params
from bench.config.space import Space, Values
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.evidence import Standing, Step, Tried
from bench.schedule.policy import POLICY
from bench.search.allowances import Allowances
from bench.search.backbone_choice import RUNS_OF_A_FINALIST, BackboneChoice
from bench.search.finals import candidates
from bench.search.fitting import Fitting
from bench.search.inheritance import Inheritance
from bench.search.leaders import is_settled
from bench.search.sampler import Sampler
from bench.search.trials import TrialRunner
from bench.store.records import Trial
from bench.system.errors import UserError

SECONDS_TO_RECORD = 0.05
MAX_FAILURES_IN_A_ROW, MAX_TOO_SLOW_IN_A_ROW = 10, 40
SECONDS_BETWEEN_PLANS = 0.5


class Search:
    def __init__(
        self,
        runner: TrialRunner,
        fitting: Fitting,
        costs: Costs,
        method: str,
        spaces: list[Space],
        piloted: dict[str, Values],
        inherited: list[Params],
    ) -> None:
        """`inherited` are tried before anything else."""
        self._runner, self._fitting, self._costs, self._budget = runner, fitting, costs, costs.budget
        self.allowances = Allowances(costs, fitting.aim)
        # What only an earlier --max-latency-ms ruled out is open again.
        stored = [
            t for t in runner.store.trials if not t.baseline and (is_settled(t, fitting.aim) or not t.was_too_slow)
        ]
        self._inheritance = Inheritance(inherited, {space.family: space for space in spaces}, stored)
        self._counted = Counter(trial.params.family for trial in stored if trial.counts)
        self._too_slow_in_a_row: Counter[str] = Counter()
        self._exhausted: set[str] = set()
        self._unfinished_heads: set[Params] = set()
        """The lined-up trials on frozen features that are running. The choice of backbones waits for their scores."""
        self._failures = 0
        self._end, self._planned_at = self._budget.deadline, 0.0
        self._samplers: dict[str, Sampler] = {}
        self._standings: dict[str, Standing] = {}
        self._choices: dict[str, BackboneChoice] = {}
        for space in spaces:
            family, own = space.family, [trial for trial in stored if trial.params.family == space.family]
            fixed = FAMILIES[family].fixed_in_samples(space) | piloted.get(family, {})
            sampler = self._samplers[family] = Sampler(space, own, costs.subsets.seed, method, fixed)
            earlier = [params for params in self._inheritance.waiting if params.family == family]
            if FAMILIES[family].backbones(space):
                has_rival = len(spaces) > 1
                self._choices[family] = BackboneChoice(
                    costs, fitting.watcher, space, runner.leaders, [trial.params for trial in own], earlier, has_rival
                )
            else:
                taken = sum(params.family == family for params in inherited) - len(earlier)
                begun = sum(trial.counts and trial.promoted_from is None for trial in own)
                sampler.starts.extend(space.starts[max(0, begun - taken) :])
            has_rungs = family not in self._choices and bool(FAMILIES[family].params.rounds_field)
            self._standings[family] = Standing(
                family, 1.0 if self._budget.trials else FAMILIES[family].share, has_rungs
            )
            for trial in own:
                self._enter(trial)

    def run(self, incumbent: Trial | None) -> None:
        runner = self._runner
        while True:
            for choice in self._choices.values():
                choice.advance(self._wants_trials(), self._has_evidence(), self._end)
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

    def _enter(self, trial: Trial) -> None:
        standing, planner = self._standings[trial.params.family], self._costs.planner
        rung = planner.rung_of(trial.allowance) if standing.has_rungs else planner.top
        loss = trial.loss if self._runner.leaders.allows(trial) else math.inf
        standing.tried[trial.number] = Tried(trial.params.architecture, rung, loss)
        if trial.promoted_from is not None and trial.state != "cut_off":
            self._close(trial.params.family, trial.promoted_from)

    def _close(self, family: str, number: int) -> None:
        tried = self._standings[family].tried
        tried[number] = tried[number]._replace(may_rise=False)

    def _observe(self, trial: Trial) -> None:
        family = trial.params.family
        self._samplers[family].observe(trial)
        self._enter(trial)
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
            self._end, self._planned_at = budget.deadline - costs.planner.reserve(costs.quotes(ordered)), time.time()
        for offered_at in filter(None, (choice.offered_at for choice in self._choices.values())):
            # Features are paid for, and useless without a few heads, which cost little.
            self._end = max(self._end, min(offered_at + costs.planner.rungs[-1], budget.deadline - POLICY.briefest))

    def _has_evidence(self) -> bool:
        """For the choice of backbones: their own starts have ended, and a proper trial of each rival that runs."""
        if not self._runner.running:
            return True
        top = self._costs.planner.top
        rivals = [
            standing.tried.values() for family, standing in self._standings.items() if family not in self._choices
        ]
        return not self._unfinished_heads and all(
            any(one.rung == top and one.loss is not None for one in tried)
            or (len(tried) and all(one.loss is not None for one in tried))
            for tried in rivals
        )

    def _wants_trials(self) -> bool:
        return time.time() < self._end and not self._runner.store.is_out_of_space and self._places() > 0

    def _places(self) -> float:
        return (self._budget.trials or math.inf) - self._counted.total() - len(self._runner.running)

    def _is_looking(self) -> bool:
        return any(choice.is_looking for choice in self._choices.values())

    def _is_waiting(self) -> bool:
        """For features, for backbones, or for a cluster that is without nodes for a while."""
        is_extracting = any(choice.is_extracting for choice in self._choices.values())
        is_choosing = not all(choice.is_done for choice in self._choices.values())
        has_more = (is_choosing or self._costs.pool.slots() == 0) and self._wants_trials()
        return is_extracting or (self._is_looking() and time.time() < self._end) or has_more

    def _start_one(self) -> bool:
        planner, standings = self._costs.planner, self._standings
        if params := self._next_inherited():
            return self._start(params, planner.top, is_awaited=True)
        if self._places() <= len(self._inheritance.waiting):
            return False
        started = self._counted + Counter(run.job.blueprint.params.family for run in self._runner.running.values())
        for family, standing in standings.items():
            standing.is_open = self._is_open(family, started[family])
            # With a number of trials to share out, that is what a family spends.
            standing.spent = started[family] if self._budget.trials else standing.spent
        for family in (family for family in self._choices if standings[family].is_open):
            if params := self._next_lined_up(family):
                return self._start(params, planner.top, is_awaited=True)
        steps = planner.next_steps([*standings.values()], self._end - time.time(), fills=bool(self._budget.trials))
        return any(self._promote(step) if step.promotes is not None else self._explore(step) for step in steps)

    def _is_open(self, family: str, started: int) -> bool:
        if self._too_slow_in_a_row[family] >= MAX_TOO_SLOW_IN_A_ROW:
            return False
        if family in self._choices:
            return bool(self._choices[family].ready)
        return not self._is_looking() or started < (self._budget.trials or math.inf) / 2

    def _explore(self, step: Step) -> bool:
        sampler, adapt = self._samplers[step.family], partial(self._adapt, rung=step.rung)
        if step.family in self._exhausted or (step.family in self._choices and not self._choices[step.family].is_done):
            return False
        # A start need only fit the time: whatever fits the rung in its place is likely a worse network.
        # So need a sample, if the space holds nothing that fits the rung.
        lenient = partial(adapt, lenient=True)
        if params := sampler.next_start(lenient) or sampler.next_sample(adapt) or sampler.next_sample(lenient):
            return self._start(params, step.rung)
        self._exhausted.add(step.family)
        return False

    def _promote(self, step: Step) -> bool:
        parent = next(trial for trial in reversed(self._runner.store.trials) if trial.number == step.promotes)
        self._close(step.family, parent.number)
        params = self.allowances.promoted(parent.params, step.rung, POLICY.margin * (self._end - time.time()))
        return bool(params and self._samplers[step.family].claim(params) and self._start(params, step.rung, parent))

    def _start(self, params: Params, rung: int, parent: Trial | None = None, is_awaited: bool = False) -> bool:
        standing, planner = self._standings[params.family], self._costs.planner
        if is_awaited and params.frozen_extractor:
            self._unfinished_heads.add(params)
        is_sampled = not (params.is_refinement or params.is_closed_form)
        standing.spent += (self._costs.trial(params) + SECONDS_TO_RECORD) * is_sampled
        # A trial that runs a little over is worth more than the time that the later stages lose by it.
        overrun = (POLICY.margin - 1) * (self._budget.deadline - self._end) if self._budget.uses_clock else 0
        number = self._runner.start(
            params, None, planner.rungs[rung], parent, deadline=self._end + overrun, may_resume=rung < planner.top
        )
        standing.tried[number] = Tried(params.architecture, rung)
        return True

    def _next_inherited(self) -> Params | None:
        """It may cost more than the top rung, as long as it fits the time."""

        def is_ready(params: Params) -> bool:
            return not params.extractor or params.extractor in self._choices[params.family].ready

        if not self._is_looking():
            self._inheritance.waiting = list(filter(is_ready, self._inheritance.waiting))
        while params := self._inheritance.take(is_ready, self._places()):
            if claimed := self._claimed(params, RUNS_OF_A_FINALIST):
                return claimed
        return None

    def _next_lined_up(self, family: str) -> Params | None:
        waiting = self._choices[family].waiting
        while waiting:
            if claimed := self._claimed(waiting.popleft()):
                return claimed
        return None

    def _claimed(self, params: Params, runs: float = 1) -> Params | None:
        """Fitted to the top rung, unless it has been tried. A refinement stays as it is, if so many `runs` fit."""
        room = self._end - time.time()
        if params.is_refinement:
            fitted = params if self._costs.trial(params) < room / runs else None
        else:
            fitted = self.allowances.fitted(params, self._costs.planner.top, room, lenient=True)
        return fitted if fitted and self._samplers[fitted.family].claim(fitted) else None

    def _adapt(self, params: Params, rung: int, lenient: bool = False) -> Params | None:
        if params.family in self._choices:
            params = self._choices[params.family].on_promising_features(params)
        return self.allowances.fitted(params, rung, self._end - time.time(), lenient)
