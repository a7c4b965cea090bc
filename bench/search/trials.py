"""Starts trials, and stores and announces each when it ends."""

import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from bench.config.params import Params
from bench.config.space import Space
from bench.schedule.costs import Costs
from bench.search.fitting import Fitting
from bench.search.leaders import BUSY_SLOWDOWN, Leaders
from bench.store.records import Trial
from bench.store.trials import TrialStore
from bench.system.seeds import derive_seed
from bench.training.task import Checkpoint
from bench.workers.jobs import Train, Trained
from bench.workers.pool import JobFailed

CHECKPOINTS_A_WORKER = 3


class Running(NamedTuple):
    number: int
    job: Train
    started: float
    allowance: float | None = None
    promoted_from: int | None = None
    repeat: int | None = None


class TrialRunner:
    def __init__(
        self,
        fitting: Fitting,
        costs: Costs,
        store: TrialStore,
        spaces: dict[str, Space],
        on_trial: Callable[[Trial], None],
    ) -> None:
        self._fitting, self._costs, self.store, self._spaces, self._on_trial = fitting, costs, store, spaces, on_trial
        self.leaders = Leaders(fitting.aim, store.trials)
        self.running: dict[Future, Running] = {}
        self.kept: dict[int, Trained] = {}
        """The leading trial's weights, by its number, for when no finals are held."""
        self._checkpoints: dict[int, tuple[float, Checkpoint]] = {}
        """Of the trials likeliest to be promoted, with their losses."""

    def start(
        self,
        params: Params,
        number: int | None = None,
        allowance: float | None = None,
        parent: Trial | None = None,
        repeat: int | None = None,
        **task: Any,
    ) -> int:
        """A promoted trial has its `parent`'s seed, so it ends the same with or without the parent's checkpoint."""
        fitting, rows, leader = self._fitting, self._fitting.subsets, self.leaders.best()
        number = self.store.new_number() if number is None else number
        seed = derive_seed(rows.seed, "trial", number) if repeat is None else derive_seed(rows.seed, "repeat", repeat)
        seed = parent.seed if parent else seed
        if parent and parent.params.with_rounds(params.rounds) == params and parent.number in self._checkpoints:
            task["resume"] = self._checkpoints.pop(parent.number)[1]
        job = replace(
            fitting.job(params, rows.train, rows.validation, seed, **task),
            keep_weights_below=leader.loss if leader else math.inf,
            time_inference=True,
            max_latency_ms=BUSY_SLOWDOWN * (fitting.aim.max_latency_ms or math.inf),
        )
        show = partial(fitting.watcher.training, number, params.architecture)
        show(0, params.rounds)
        future = fitting.dispatcher.submit(job, lambda epoch: show(epoch.number, params.rounds))
        self.running[future] = Running(number, job, time.time(), allowance, parent.number if parent else None, repeat)
        return number

    def collect(self) -> list[Trial]:
        """Waits a moment, and returns the trials that have ended."""
        self._fitting.dispatcher.wait()
        ended = []
        for future in [future for future in self.running if future.done()]:
            ended.append(trial := self.record(self.running.pop(future), future))
            self.keep(trial)
            self._costs.learn(trial)
            if self.leaders.best() is trial and future.result().weights:
                self.kept = {trial.number: future.result()}
            if trial.state == "complete" and (checkpoint := future.result().outcome.checkpoint):
                best = sorted(
                    [*self._checkpoints.items(), (trial.number, (trial.loss, checkpoint))], key=lambda one: one[1][0]
                )
                self._checkpoints = dict(best[: CHECKPOINTS_A_WORKER * self._costs.workers])
        return ended

    def keep(self, trial: Trial) -> None:
        self.store.add(trial, {} if trial.baseline else self._spaces[trial.params.family].searched)
        self.leaders.observe(trial)
        self._on_trial(trial)

    def record(self, run: Running, future: Future, baseline: str | None = None) -> Trial:
        """The trial that a finished job was."""
        params = run.job.blueprint.params
        try:
            outcome, timing = future.result().outcome, future.result().timing
            result = {"history": outcome.history, "scores": outcome.scores, "timing": timing}
            result |= {"state": outcome.state, "error": outcome.error}
            if run.repeat is not None and outcome.state == "complete":
                result["predicted"] = outcome.logits.argmax(axis=1).tolist()
        except JobFailed as error:
            result = {"state": "failed", "error": str(error)}
        result |= {"seed": run.job.task.seed, "train_images": len(run.job.task.train.rows), "baseline": baseline}
        result |= {"allowance": run.allowance, "promoted_from": run.promoted_from, "repeat": run.repeat}
        count = self._costs.parameter_count(params)
        return Trial(
            number=run.number, params=params, parameter_count=count, started=run.started, ended=time.time(), **result
        )
