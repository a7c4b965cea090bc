"""A study's published recipes: each trained once, by the same loop, outside the search's budget."""

import math
import time
from dataclasses import replace

import numpy as np

from bench.atomic import write_atomically
from bench.errors import UserError
from bench.models.blueprint import MAX_PARAMETERS
from bench.records import Trial
from bench.search.budget import solo_speed
from bench.search.conclusion import contender
from bench.search.finals import Model, measure_latency
from bench.search.operating_point import set_threshold
from bench.search.outcome import Contender
from bench.search.testing import score_on_test
from bench.search.trials import TrialRunner
from bench.seeds import derive_seed
from bench.spec import Recipe
from bench.study_folder import StudyFolder, read_stored
from bench.summary import Baseline, DataSummary, Published

PATIENCES_EXPECTED = 4
"""How long a recipe with early stopping is expected to run."""


PENDING = "the study was stopped first; the same command trains it"


def plan_baseline(
    runner: TrialRunner, folder: StudyFolder, recipe: Recipe, wanted: bool | None, search_seconds: float
) -> Baseline:
    """`wanted` is `--baselines` or `--no-baselines`. With neither, it may take as long as the search.

    One that is still to be trained is `PENDING`.
    """
    bench, params, split = runner.bench, recipe.params, runner.bench.split
    entry = Baseline(
        name=recipe.name,
        params=params,
        parameter_count=bench.parameter_count(params),
        published=_published(recipe, bench.manifest.data),
    )
    for last in [trial for trial in runner.store.trials if trial.baseline == recipe.name and trial.params == params][
        -1:
    ]:
        stands = {
            "complete": _is_scored_for(folder, last, bench.aim.min_recall),
            "cut_off": not wanted and last.ended - last.started > 0.8 * search_seconds,
        }
        if stands.get(last.state, True):
            return _with_trial(entry, last)
    if wanted is False or entry.parameter_count > MAX_PARAMETERS:
        return entry.model_copy(update={"not_run": "turned off" if wanted is False else "above the parameter limit"})

    threads = bench.dispatcher.pool.solo_threads()
    expected = params.model_copy(
        update={"epochs": min(params.epochs, PATIENCES_EXPECTED * params.patience or math.inf)}
    )
    seconds = bench.training_seconds(expected, len(split.train), len(split.validation)) / solo_speed(threads)
    if bench.budget.uses_clock:
        seconds += bench.dataset.decode_seconds(params.image_size, np.concatenate([bench.all_rows, split.test]))
    if not wanted and seconds > search_seconds:
        reason = f"it would take about {seconds:,.0f} s, longer than the search; --baselines runs it"
        return entry.model_copy(update={"not_run": reason})
    return entry.model_copy(update={"not_run": PENDING})


def train_baseline(
    runner: TrialRunner, folder: StudyFolder, entry: Baseline, wanted: bool | None, search_seconds: float
) -> Baseline:
    bench, params, split = runner.bench, entry.params, runner.bench.split
    number, seed = runner.store.new_number(), derive_seed(bench.seed, "baseline", entry.name)
    threads = bench.dispatcher.pool.solo_threads()
    job = bench.train_job(params, split.train, split.validation, seed, balance=0.0)
    started = time.time()
    deadline = started + search_seconds if bench.budget.uses_clock and not wanted else math.inf
    job = replace(job, task=replace(job.task, deadline=deadline), threads=threads, time_inference=True)
    activity = f"Baseline, outside the time limit: {entry.name} (epochs)"
    bench.watcher.progress(activity, 0, params.epochs)
    future = bench.dispatcher.submit(job, lambda epoch: bench.watcher.progress(activity, epoch.number, params.epochs))
    bench.dispatcher.finish([future])
    trial = bench.record(number, job, future, started, entry.name)
    if trial.state == "complete":
        latency, trained = measure_latency(bench, trial), future.result()
        model = Model.of_one_run(bench, trial, latency, trained, "Trained by its recipe.")
        set_threshold(bench, model)
        [scored] = score_on_test(bench, [model], timed=False)
        write_atomically(folder.baseline(number), contender(bench, model, scored).model_dump_json())
    runner.keep(trial)
    return _with_trial(entry, trial)


def _is_scored_for(folder: StudyFolder, trial: Trial, min_recall: float | None) -> bool:
    """Its weights are not kept, so another threshold takes another training."""
    try:
        point = read_stored(folder.baseline(trial.number), Contender, "").operating_point
    except UserError:
        return False
    return (point and point.min_recall) == min_recall


def _with_trial(entry: Baseline, trial: Trial) -> Baseline:
    reasons = {"complete": None, "cut_off": "it took longer than the search; --baselines runs it to its end"}
    return entry.model_copy(update={"trial": trial.number, "not_run": reasons.get(trial.state, trial.error)})


def _published(recipe: Recipe, data: DataSummary) -> Published | None:
    published, images = recipe.published, sum(data.audit.class_counts.values())
    if published and sorted(published.classes) == sorted(data.classes) and images in (published.images or [images]):
        return Published(accuracy=published.accuracy, data=published.data)
    return None
