"""Starts trials, and stores and announces each when it ends."""

import math
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from bench.params import Family, Params
from bench.records import Trial
from bench.search.jobs import Train, Trained
from bench.search.leaders import BUSY_SLOWDOWN, Leaders
from bench.search.store import TrialStore
from bench.search.workbench import Workbench
from bench.seeds import derive_seed
from bench.space import Domain


@dataclass(frozen=True)
class Running:
    number: int
    job: Train
    started: float


class TrialRunner:
    def __init__(
        self,
        bench: Workbench,
        store: TrialStore,
        searched: dict[Family, dict[str, Domain]],
        on_trial: Callable[[Trial], None],
    ) -> None:
        self.bench, self.store = bench, store
        self._searched, self._on_trial = searched, on_trial
        self.leaders = Leaders(bench.aim, store.trials)
        self.running: dict[Future, Running] = {}
        self.kept: dict[int, Trained] = {}
        """The leading trial's weights, by its number, for when no finals are held."""
        for trial in store.trials[-20:]:
            if trial.params.family == "cnn":
                self._learn_cost(trial)

    def start(self, params: Params, number: int | None = None, **task: Any) -> None:
        bench = self.bench
        number = self.store.new_number() if number is None else number
        seed = derive_seed(bench.seed, "trial", number)
        leader = self.leaders.best()
        job = replace(
            bench.train_job(params, bench.train_rows, bench.validation_rows, seed, **task),
            keep_weights_below=leader.loss if leader else math.inf,
            time_inference=True,
            max_latency_ms=BUSY_SLOWDOWN * (bench.aim.max_latency_ms or math.inf),
        )
        bench.watcher.training(number, params.architecture, 0, params.epochs)
        future = bench.dispatcher.submit(
            job, lambda epoch: bench.watcher.training(number, params.architecture, epoch.number, params.epochs)
        )
        self.running[future] = Running(number, job, time.time())

    def running_by_family(self) -> Counter[Family]:
        return Counter(running.job.blueprint.params.family for running in self.running.values())

    def collect(self) -> list[Trial]:
        """Waits a moment, and returns the trials that have ended."""
        self.bench.dispatcher.wait()
        ended = []
        for future in [future for future in self.running if future.done()]:
            running = self.running.pop(future)
            trial = self.bench.record(running.number, running.job, future, running.started)
            self.keep(trial)
            self._learn_cost(trial)
            if self.leaders.best() is trial and future.result().weights:
                self.kept = {trial.number: future.result()}
            ended.append(trial)
        return ended

    def keep(self, trial: Trial) -> None:
        self.store.add(trial, {} if trial.baseline else self._searched[trial.params.family])
        self.leaders.observe(trial)
        self._on_trial(trial)

    def _learn_cost(self, trial: Trial) -> None:
        bench, timing = self.bench, trial.timing
        is_comparable = timing and timing.device == bench.manifest.run.device and not trial.baseline
        if timing and is_comparable and bench.budget.uses_clock and trial.history and not trial.params.fine_tune:
            run = trial.params.model_copy(update={"epochs": len(trial.history)})
            bench.costs.observe(run, bench.trained_size(run), *bench.manifest.search_images, timing.train_seconds)
