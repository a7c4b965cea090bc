"""Proposes one family's next trial: its starts first, then by TPE (Bergstra et al., 2011).

A short search has too few trials to learn a dozen parameters, so most proposals change only a few of the leader's
values, as in PriorBand (Mallik et al., 2023, arXiv:2306.12370).
"""

import random
from collections import deque
from collections.abc import Callable

import optuna

from bench.config.params import Params
from bench.config.space import Space, Values
from bench.store.optuna_trials import as_optuna_trial, distribution
from bench.store.records import Trial
from bench.system.seeds import derive_seed

STARTUP_TRIALS = 4
CHANGES_TO_THE_LEADER = 3
SHARE_NEAR_THE_LEADER = 0.75
ATTEMPTS = 30
ATTEMPTS_BY_TPE = 6
# TPE's time grows with its history, so beyond this it is given only the best and the latest trials.
MAX_HISTORY, BEST_KEPT, LATEST_KEPT = 300, 25, 125

Adapt = Callable[[Params], Params | None]
"""Fits a proposal to the time and the limits, or turns it down."""


class Sampler:
    def __init__(
        self, space: Space, stored: list[Trial], seed: int, method: str = "tpe", fixed: Values | None = None
    ) -> None:
        """`fixed` values are in every proposal."""
        self.space = space
        self.starts: deque[Values] = deque()
        self._trials: list[Trial] = []
        self._best: Trial | None = None
        self._fixed = fixed or {}
        self._seen: set[Params] = set()
        self._distributions = {name: distribution(domain) for name, domain in space.searched.items()}
        # A continued study must not draw its first samples again.
        self._seed = derive_seed(seed, "sampler", space.family, len(stored))
        self._random = optuna.create_study(sampler=optuna.samplers.RandomSampler(self._seed))
        self._chance = random.Random(self._seed)
        self._attempts_by_tpe = ATTEMPTS_BY_TPE if method == "tpe" else 0
        self._study: optuna.Study | None = None
        self._history = 0
        for trial in stored:
            self.observe(trial)

    def observe(self, trial: Trial) -> None:
        if trial.state == "cut_off":
            self._seen.discard(trial.params)
            return
        self._seen.add(trial.params)
        if trial.params.is_refinement or trial.params.is_closed_form:
            return
        if trial.state == "complete" and (self._best is None or trial.loss < self._best.loss):
            self._best = trial
        # TPE compares configurations, and would credit these with their longer training.
        if trial.promoted_from is not None:
            return
        self._trials.append(trial)
        if self._study:
            self._study.add_trial(as_optuna_trial(trial, self.space.searched))
            self._history += 1

    def next_start(self, adapt: Adapt) -> Params | None:
        while self.starts:
            best = self._best.params.model_dump() if self._best else {}
            if params := self._accept(best | self.starts.popleft(), adapt, is_start=True):
                return params
        return None

    def next_sample(self, adapt: Adapt) -> Params | None:
        """None when no new configuration can be found that `adapt` takes."""
        for attempt in range(ATTEMPTS):
            study = self._tpe_study() if attempt < self._attempts_by_tpe else self._random
            asked = study.ask(self._distributions)
            # What is trained may differ from what was asked, so `observe` adds the real trial.
            study.tell(asked, state=optuna.trial.TrialState.FAIL)
            self._history += 1
            values = asked.params if study is self._random else self._near_the_leader(asked.params)
            if params := self._accept(values, adapt):
                return params
        return None

    def claim(self, params: Params) -> bool:
        """Whether this configuration is new. It will not be again."""
        is_new = params not in self._seen
        self._seen.add(params)
        return is_new

    def _near_the_leader(self, asked: Values) -> Values:
        has_prior = self.space.starts or len(self._trials) >= STARTUP_TRIALS
        if not (self._best and has_prior) or self._chance.random() > SHARE_NEAR_THE_LEADER:
            return asked
        names = [name for name in asked if name not in self._fixed]
        changed = self._chance.sample(names, min(len(names), CHANGES_TO_THE_LEADER))
        return self._best.params.model_dump() | {name: asked[name] for name in changed}

    def _accept(self, values: Values, adapt: Adapt, is_start: bool = False) -> Params | None:
        proposed = Params.of(self.space.snap(values | self._fixed))
        params = None if proposed.is_closed_form else adapt(proposed)
        # A start that turns out to change nothing but a few epochs would teach nothing.
        if params and is_start and any(_differ_little(params, seen) for seen in self._seen):
            return None
        return params if params and self.claim(params) else None

    def _tpe_study(self) -> optuna.Study:
        if self._study is None or self._history > MAX_HISTORY:
            complete = sorted((trial for trial in self._trials if trial.state == "complete"), key=lambda t: t.loss)
            kept = {trial.number: trial for trial in complete[:BEST_KEPT] + self._trials[-LATEST_KEPT:]}
            self._seed = derive_seed(self._seed, "again")
            tpe = optuna.samplers.TPESampler(n_startup_trials=STARTUP_TRIALS, multivariate=True, seed=self._seed)
            self._study = optuna.create_study(sampler=tpe)
            self._study.add_trials(as_optuna_trial(kept[number], self.space.searched) for number in sorted(kept))
            self._history = len(kept)
        return self._study


def _differ_little(new: Params, old: Params) -> bool:
    return new.rounds < 1.5 * old.rounds and new.with_rounds(old.rounds) == old
