"""The search: keeps every worker busy with the trial that is worth its cost, until the budget says stop."""

import math
import time
from collections import Counter
from functools import partial

from bench.errors import UserError
from bench.models.blueprint import MAX_PARAMETERS
from bench.params import Family, Params
from bench.records import Trial
from bench.search.endgame import reserved_seconds
from bench.search.features import Extractor
from bench.search.inheritance import Inheritance
from bench.search.ladder import RUNS_OF_A_FINALIST, Ladder
from bench.search.leaders import is_settled
from bench.search.pruning import Pruner
from bench.search.sampler import Sampler
from bench.search.trials import TrialRunner
from bench.space import Space, ends_or_choices, nearest
from bench.spec import Spec

# Of the trials' time. Heads are cheap and soon exhausted; their features are paid for separately.
SHARES: dict[Family, float] = {"cnn": 0.85, "pretrained": 0.15}
SHARE_FOR_NEW_FEATURES = 0.025
SECONDS_TO_RECORD = 0.05
MAX_FAILURES_IN_A_ROW, MAX_TOO_SLOW_IN_A_ROW = 10, 40
SECONDS_BETWEEN_PLANS = 0.5


class Search:
    def __init__(self, runner: TrialRunner, spec: Spec, spaces: list[Space], inherited: list[Params]) -> None:
        """`inherited` are tried before anything else."""
        self._runner, self._bench, self._budget = runner, runner.bench, runner.bench.budget
        self._prunes = spec.pruning
        stored = [trial for trial in runner.store.trials if not trial.baseline]
        # What only an earlier --max-latency-ms ruled out is open again.
        stored = [trial for trial in stored if is_settled(trial, self._bench.aim) or not trial.was_too_slow]
        self._inheritance = Inheritance(inherited, {space.family: space for space in spaces}, stored)
        self._too_slow: Counter[Family] = Counter()
        """In a row."""
        self._counted = Counter(trial.params.family for trial in stored if trial.counts)
        self._spent: dict[Family, float] = dict.fromkeys(SHARES, 0.0)
        self._exhausted: set[Family] = set()
        self._unfinished_heads: set[Params] = set()
        """The starts on frozen features that are running. The ladder decides on their scores."""
        self._failures = 0
        self._end, self._planned_at = self._budget.deadline, 0.0
        self.cheapest_refused = math.inf
        """The core-seconds of the cheapest trial that there was no time for."""
        self._samplers: dict[Family, Sampler] = {}
        self._pruners = {space.family: Pruner() for space in spaces}
        self._ladder: Ladder | None = None
        for space in spaces:
            own = [trial for trial in stored if trial.params.family == space.family]
            sampler = self._samplers[space.family] = Sampler(space, own, self._bench.seed, spec.sampler)
            for trial in own:
                self._pruners[space.family].observe(trial)
            earlier = [params for params in self._inheritance.waiting if params.family == space.family]
            if space.family == "cnn":
                taken = sum(params.family == "cnn" for params in inherited) - len(earlier)
                sampler.starts.extend(space.starts[max(0, self._counted["cnn"] - taken) :])
            else:
                self._ladder = Ladder(self._bench, sampler, runner.leaders, own, earlier, has_rival=len(spaces) > 1)

    def run(self) -> None:
        runner, ladder = self._runner, self._ladder
        while True:
            if ladder:
                ladder.end_of_search = self._end
                ladder.advance(may_climb=self._wants_trials() and not self._unfinished_heads)
            self._plan_end()
            while self._bench.dispatcher.has_room and self._wants_trials() and self._start_one():
                pass
            if not (runner.running or self._waits_for_ladder() or self._waits_for_workers()):
                break
            for trial in runner.collect():
                self._observe(trial)
        if ladder:
            ladder.give_up()
        self._inheritance.note_untried(self._bench, runner.store.trials)
        if runner.store.is_out_of_space:
            raise runner.store.space_error()

    def _observe(self, trial: Trial) -> None:
        family = trial.params.family
        self._samplers[family].observe(trial)
        self._pruners[family].observe(trial)
        self._counted[family] += trial.counts
        self._exhausted.discard(family)
        self._too_slow[family] = self._too_slow[family] + 1 if trial.was_too_slow else 0
        self._unfinished_heads.discard(trial.params)
        self._failures = self._failures + 1 if trial.state == "failed" else 0
        if self._failures == MAX_FAILURES_IN_A_ROW:
            raise UserError(
                f"{self._failures} trials in a row failed: check the study's space. The last: {trial.error}"
            )
        if trial.state == "complete" and not trial.params.uses_frozen_features:
            self._planned_at = 0.0

    def _plan_end(self) -> None:
        if self._budget.uses_clock and time.time() - self._planned_at > SECONDS_BETWEEN_PLANS:
            self._end = self._budget.deadline - reserved_seconds(self._bench, self._runner.leaders.ranked())
            self._planned_at = time.time()
        if self._ladder and self._ladder.offered_at:
            # Features are paid for, and useless without a few heads, which cost little.
            heads = self._ladder.offered_at + SHARE_FOR_NEW_FEATURES * self._budget.core_seconds / self._bench.workers
            self._end = max(self._end, min(heads, self._budget.deadline - 1))

    def _wants_trials(self) -> bool:
        return time.time() < self._end and not self._runner.store.is_out_of_space and self._places() > 0

    def _places(self) -> float:
        return (self._budget.trials or math.inf) - self._counted.total() - len(self._runner.running)

    def _waits_for_workers(self) -> bool:
        """A cluster may be without nodes for a while."""
        return self._bench.dispatcher.pool.slots() == 0 and self._wants_trials()

    def _waits_for_ladder(self) -> bool:
        ladder = self._ladder
        return bool(ladder and (ladder.is_extracting or (ladder.is_looking and time.time() < self._end)))

    def _start_one(self) -> bool:
        if params := self._next_inherited():
            self._start(params, {})
            return True
        if self._places() <= len(self._inheritance.waiting):
            return False
        for family in self._families_in_turn():
            sampler = self._samplers[family]
            params = self._next_fine_tune(sampler) or sampler.next_start(self._adapt)
            bars = {}
            if params and params.uses_frozen_features:
                self._unfinished_heads.add(params)
            if not params:
                # A space may hold nothing under the cap; then a trial is taken if it fits the time at all.
                params = sampler.next_sample(self._adapt) or sampler.next_sample(partial(self._adapt, lenient=True))
                bars = self._pruners[family].bars(params.epochs) if params and self._prunes else {}
            if not params:
                self._exhausted.add(family)
                continue
            self._start(params, bars)
            return True
        return False

    def _start(self, params: Params, bars: dict[int, float]) -> None:
        self._spent[params.family] += 0 if params.fine_tune else self._seconds(params) + SECONDS_TO_RECORD
        # A trial that runs a little over is worth more than the time that the finals lose by it.
        deadline = self._end + 0.2 * (self._budget.deadline - self._end) if self._budget.uses_clock else math.inf
        self._runner.start(params, deadline=deadline, loss_bars=bars)

    def _next_inherited(self) -> Params | None:
        """It may cost more than a trial's cap, as long as it fits the time."""
        ladder, inheritance = self._ladder, self._inheritance

        def is_ready(params: Params) -> bool:
            return params.family == "cnn" or bool(ladder and Extractor.of(params) in ladder.ready)

        if ladder and not ladder.is_looking:
            inheritance.waiting = list(filter(is_ready, inheritance.waiting))
        while params := inheritance.take(is_ready, self._places()):
            if params.fine_tune:
                fitted = params if self._seconds(params) < (self._end - time.time()) / RUNS_OF_A_FINALIST else None
            else:
                fitted = self._adapt(params, lenient=True)
            if fitted and self._samplers[fitted.family].claim(fitted):
                self._unfinished_heads |= {fitted} if fitted.uses_frozen_features else set()
                return fitted
        return None

    def _families_in_turn(self) -> list[Family]:
        ladder = self._ladder
        families = [family for family in self._samplers if family not in self._exhausted]
        families = [family for family in families if self._too_slow[family] < MAX_TOO_SLOW_IN_A_ROW]
        if ladder and not ladder.ready and "pretrained" in families:
            families.remove("pretrained")
        if self._budget.trials:
            started = self._counted + self._runner.running_by_family()
            keeps_places = ladder and ladder.is_looking and started["cnn"] >= self._budget.trials / 2
            return sorted((f for f in families if f != "cnn" or not keeps_places), key=lambda f: started[f])
        has_leader = self._runner.leaders.best() is not None
        if "cnn" in families and has_leader and self._end - time.time() < 0.4 * self._budget.trial_cap:
            families.remove("cnn")
        is_urgent = bool(ladder and (self._samplers["pretrained"].starts or ladder.fine_tunes))
        return sorted(families, key=lambda f: -1 if f == "pretrained" and is_urgent else self._spent[f] / SHARES[f])

    def _next_fine_tune(self, sampler: Sampler) -> Params | None:
        while self._ladder and sampler.space.family == "pretrained" and self._ladder.fine_tunes:
            params = self._ladder.fine_tunes.popleft()
            if self._seconds(params) < self._end - time.time() and sampler.claim(params):
                return params
        return None

    def _seconds(self, params: Params) -> float:
        return self._bench.training_seconds(params, *self._bench.manifest.search_images)

    def _adapt(self, params: Params, lenient: bool = False) -> Params | None:
        """Lowers the epochs until the trial fits its cap, so that no trial eats the budget."""
        bench, budget = self._bench, self._budget
        if self._ladder and params.family == "pretrained":
            params = self._ladder.nearest_ready(params)
        if bench.parameter_count(params) > min(MAX_PARAMETERS, bench.aim.max_params or math.inf):
            return None
        epochs = self._samplers[params.family].space.domains["epochs"]
        each = self._seconds(params) / params.epochs
        room = self._end - time.time()
        if budget.uses_clock and params.family == "cnn":
            room -= bench.dataset.decode_seconds(params.image_size, bench.search_rows)
        affordable = math.floor(min(budget.trial_cap, room) / each)
        fitting = [e for e in [*ends_or_choices(epochs), nearest(epochs, affordable)] if int(e) <= affordable]
        chosen = min(params.epochs, int(max(fitting, default=min(ends_or_choices(epochs)))))
        if budget.uses_clock and each * chosen > (room if lenient else min(room, budget.trial_cap)):
            self.cheapest_refused = min(self.cheapest_refused, each * chosen)
            return None
        return params.model_copy(update={"epochs": chosen})
