"""Trains the winner again on training plus validation data, by a fixed rule; the other finalists too, as time allows.

The rule: the trial's own settings, with nothing held out. An augmented one-cycle network from scratch gets up to
three times its epochs. When time is short, the schedule is run through faster and a backbone sees fewer images.
"""

import math
import time
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from bench.records import Trial
from bench.search import endgame
from bench.search.budget import solo_speed
from bench.search.features import Extractor
from bench.search.finals import Model, without_early_stopping
from bench.search.workbench import Workbench
from bench.seeds import derive_seed

STRETCH = 3
MIN_SECONDS = 1.5


def fit_again(bench: Workbench, models: list[Model], seed: int) -> None:
    """`models` has the winner first, then the others in the order in which they deserve the time."""
    budget, winner = bench.budget, models[0]
    deadline = budget.deadline - endgame.closing_seconds(bench, [model.trial for model in models])
    deadline -= endgame.further_test_seconds(bench, winner.trial)
    # Even when the study is late: the test scores can give way, by using fewer images.
    deadline = max(deadline, time.time() + min(MIN_SECONDS, 0.02 * budget.core_seconds))
    bench.watcher.progress("Training the winner on all training and validation images", 0, 0)
    rows = _affordable_rows(bench, winner.trial, deadline)
    stretch = _stretch(bench, winner.trial, rows)
    seconds = bench.seconds_like(winner.trial, len(rows)) * stretch
    # A long one runs alone, on every core.
    is_long = seconds > (deadline - time.time() if budget.uses_clock else STRETCH * budget.trial_cap)
    threads = bench.dispatcher.pool.solo_threads() if is_long else 1
    running = {}
    if (deadline - time.time()) * solo_speed(threads) > endgame.fold_seconds(bench, winner.trial, 2):
        running[_submit(bench, winner, rows, seed, deadline, threads, stretch)] = winner, rows

    for model in models[1:] if threads == 1 else []:
        while not bench.dispatcher.has_room:
            bench.dispatcher.wait()
        trial, rows = model.trial, bench.all_rows
        if trial.params.family == "pretrained" and not bench.features.has(Extractor.of(trial.params), rows):
            rows = bench.search_rows
        room = deadline - time.time() if budget.uses_clock else 2 * budget.trial_cap
        if bench.seconds_like(trial, len(rows)) > room:
            rows = bench.search_rows
        decoding = bench.dataset.decode_seconds(trial.params.image_size, rows) * budget.uses_clock
        if bench.seconds_like(trial, len(rows)) + decoding <= room:
            running[_submit(bench, model, rows, seed, deadline)] = model, rows

    bench.dispatcher.finish(running)
    for future, (model, rows) in running.items():
        seen = 0 if future.exception() or not future.result().weights else future.result().outcome.images_seen
        # One that the clock squeezed is likely worse than the weights at hand, which then stay.
        if seen >= 0.9 * model.images_seen:
            model.images_seen, epochs = seen, seen / len(rows)
            model.weights, model.trained_on = future.result().weights, min(len(rows), seen)
            model.training = f"Trained again after the ranking, on {len(rows):,} images for {epochs:.3g} epochs."
    if winner.trained_on < len(bench.all_rows):
        bench.note(
            f"The winner was trained on {winner.trained_on:,} of the {len(bench.all_rows):,} training and "
            "validation images: a longer --time would use more."
        )


def _stretch(bench: Workbench, trial: Trial, rows: np.ndarray) -> int:
    params, budget = trial.params, bench.budget
    if not (params.family == "cnn" and params.is_augmented and params.schedule == "one_cycle"):
        return 1
    if budget.uses_clock:
        return STRETCH
    return max(
        1, min(STRETCH, int(endgame.LAST_FIT_SHARE * budget.core_seconds / bench.seconds_like(trial, len(rows))))
    )


def _affordable_rows(bench: Workbench, trial: Trial, deadline: float) -> np.ndarray:
    rows, params = bench.all_rows, trial.params
    room = deadline - time.time()
    if params.family == "cnn":
        getting = bench.dataset.decode_seconds(params.image_size, rows)
        share = min(1.0, 0.4 * room / max(getting, 1e-9))
    else:
        getting = bench.features.seconds(Extractor.of(params), rows) / bench.workers
        training = bench.seconds_like(trial, len(rows)) / solo_speed(bench.dispatcher.pool.solo_threads())
        share = min(1.0, 0.9 * room / (getting + training))
    further = np.setdiff1d(rows, bench.search_rows)
    if share < 1 and len(further):
        rows = np.union1d(bench.search_rows, bench.sample(further, max(0, int(share * len(further)))))
    if params.family == "pretrained":
        latest = deadline - min(share * training, room / 2) if deadline < math.inf else deadline
        rows = bench.features.complete(bench.features.extract(Extractor.of(params), rows, deadline=latest))
    return rows


def _submit(
    bench: Workbench, model: Model, rows: np.ndarray, seed: int, deadline: float, threads: int = 1, stretch: int = 1
) -> Future:
    params = without_early_stopping(model.trial)
    params = params.model_copy(update={"epochs": params.epochs * stretch})
    job = bench.train_job(params, rows, None, derive_seed(seed, "last fit"), deadline=deadline, paced=True)
    return bench.dispatcher.submit(replace(job, threads=threads))
