"""A study's published recipes: each trained once, by the same loop, outside the search's budget."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bench.config.spec import Published, Recipe
from bench.families.family import MAX_PARAMETERS
from bench.schedule.budget import solo_speed
from bench.schedule.costs import Costs
from bench.search.fitting import Fitting
from bench.search.scoring import contender
from bench.search.threshold import set_threshold
from bench.search.trials import Running, TrialRunner
from bench.store.notes import note
from bench.store.outcome import BaselineRecord, Contender
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder, read_stored
from bench.store.summary import DataSummary
from bench.system.atomic import write_atomically
from bench.system.errors import UserError
from bench.system.seeds import derive_seed

PATIENCES_EXPECTED = 4
"""How long a recipe with early stopping is expected to run."""
PENDING = note("pending")


@dataclass(frozen=True)
class Baselines:
    runner: TrialRunner
    fitting: Fitting
    costs: Costs
    folder: StudyFolder
    wanted: bool | None
    """`--baselines` or `--no-baselines`. With neither, one may take as long as the search."""
    search_seconds: float

    def plan(self, recipe: Recipe) -> BaselineRecord:
        """One that is still to be trained has the reason `PENDING`."""
        costs, params, split = self.costs, recipe.params, self.costs.subsets.split
        count, published = costs.parameter_count(params), _published(recipe, costs.data)
        entry = BaselineRecord(name=recipe.name, params=params, parameter_count=count, published=published)
        earlier = [
            trial for trial in self.runner.store.trials if (trial.baseline, trial.params) == (recipe.name, params)
        ]
        if earlier and self._stands(earlier[-1]):
            return _with_trial(entry, earlier[-1])
        if self.wanted is False or count > MAX_PARAMETERS:
            return entry.changed(reason=note("turned_off" if self.wanted is False else "above_limit"))
        rounds = min(params.rounds, PATIENCES_EXPECTED * getattr(params, "patience", 0) or params.rounds)
        seconds = costs.fitting(params.with_rounds(rounds), len(split.train), len(split.validation))
        seconds /= solo_speed(costs.pool.solo_threads())
        if costs.budget.uses_clock:
            seconds += costs.decoding(params, np.append(costs.subsets.all_but_test, split.test))
        is_costly = not self.wanted and seconds > self.search_seconds
        return entry.changed(reason=note("too_long", seconds=seconds) if is_costly else PENDING)

    def train(self, entry: BaselineRecord) -> BaselineRecord:
        fitting, params, subsets = self.fitting, entry.params, self.fitting.subsets
        number, seed = self.runner.store.new_number(), derive_seed(subsets.seed, "baseline", entry.name)
        job = fitting.job(params, subsets.split.train, subsets.split.validation, seed, balance=0.0)
        started = time.time()
        deadline = started + self.search_seconds if self.costs.budget.uses_clock and not self.wanted else math.inf
        threads = self.costs.pool.solo_threads()
        job = replace(job, task=replace(job.task, deadline=deadline), threads=threads, time_inference=True)
        show = partial(fitting.watcher.progress, f"Baseline, outside the time limit: {entry.name} (epochs)")
        show(0, params.rounds)
        future = fitting.dispatcher.submit(job, lambda epoch: show(epoch.number, params.rounds))
        fitting.dispatcher.finish([future])
        trial = self.runner.record(Running(number, job, started), future, entry.name)
        if trial.state == "complete":
            model = fitting.candidate(trial, fitting.latency(params), future.result(), note("recipe"))
            set_threshold(fitting, model)
            scores = contender(self.costs, fitting.aim, model, fitting.probabilities(model, subsets.split.test))
            write_atomically(self.folder.baseline(number), scores.model_dump_json())
        self.runner.keep(trial)
        return _with_trial(entry, trial)

    def _stands(self, trial: Trial) -> bool:
        """Its weights are not kept, so another threshold takes another training."""
        if trial.state == "cut_off":
            return not self.wanted and trial.ended - trial.started > 0.8 * self.search_seconds
        with suppress(UserError):
            point = read_stored(self.folder.baseline(trial.number), Contender, "").operating_point
            return (point and point.min_recall) == self.fitting.aim.min_recall
        return trial.state != "complete"


def _with_trial(entry: BaselineRecord, trial: Trial) -> BaselineRecord:
    reason = note("cut_off") if trial.state == "cut_off" else None
    return entry.changed(trial=trial.number, reason=reason, not_run=trial.error)


def _published(recipe: Recipe, data: DataSummary) -> Published | None:
    published, images = recipe.published, sum(data.audit.class_counts.values())
    if published and sorted(published.classes) == sorted(data.classes) and images in (published.images or [images]):
        return Published(accuracy=published.accuracy, data=published.data)
    return None
