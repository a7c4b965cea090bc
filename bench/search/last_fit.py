"""Trains the winner again on training plus validation data, by a fixed rule; the other finalists too, as time allows.

The rule: the trial's own settings, with nothing held out. An augmented one-cycle network from scratch gets up to
three times its epochs. When time is short, the schedule is run through faster, on fewer images, and a cnn that has
many new ones goes on from its weights. Under `--min-recall`, the images that will set the threshold are left out.
"""

import math
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from bench.records import Trial
from bench.search import endgame
from bench.search.budget import solo_speed
from bench.search.features import Extractor
from bench.search.finals import Model, without_early_stopping
from bench.search.jobs import Trained
from bench.search.workbench import Workbench
from bench.seeds import derive_seed

STRETCH = 3
MIN_SECONDS = 1.5
WORTH_STARTING_AFRESH = 3
"""Times the training of the weights at hand. Below it, going on from them gave the lower validation loss."""


@dataclass(frozen=True)
class _Fit:
    model: Model
    rows: np.ndarray
    goes_on: bool = False
    """From the weights at hand, instead of afresh."""
    threads: int = 1
    stretch: int = 1
    share: float = 1.0
    """Of the model's own images: below 1 when holding some back leaves it fewer than a fold had."""

    @property
    def images_needed(self) -> float:
        """A fit that the clock squeezes below this is likely worse than the weights at hand, which then stay."""
        return (0.5 if self.goes_on else 0.9) * self.model.images_seen * self.share


def fit_again(bench: Workbench, models: list[Model], rows: np.ndarray, seed: int) -> None:
    """`models` has the winner first, to be trained on `rows`; then the others as they deserve the time."""
    budget, winner = bench.budget, models[0]
    deadline = budget.deadline - endgame.closing_seconds(bench, [model.trial for model in models], winner.trial)
    deadline -= endgame.further_test_seconds(bench, winner.trial)
    # Even when the study is late: the test scores can give way, by using fewer images.
    deadline = max(deadline, time.time() + min(MIN_SECONDS, 0.02 * budget.core_seconds))
    bench.watcher.progress("Training the winner on all training and validation images", 0, 0)
    first = _holding_back(bench, _winners_fit(bench, winner, rows, deadline))
    running = {}
    # The prediction may be somewhat short.
    if 1.3 * _images_in_reach(bench, first, deadline) > first.images_needed:
        running[_submit(bench, first, seed, deadline)] = first

    for model in models[1:] if first.threads == 1 else []:
        while not bench.dispatcher.has_room:
            bench.dispatcher.wait()
        if fit := _rivals_fit(bench, model, deadline):
            fit = _holding_back(bench, fit)
            running[_submit(bench, fit, seed, deadline)] = fit

    bench.dispatcher.finish(running)
    for future, fit in running.items():
        if not future.exception():
            _adopt(fit, future.result())
    if winner.trained_on < len(bench.all_rows) - len(bench.held_back):
        bench.note(
            f"The winner was trained on {winner.trained_on:,} of the {len(bench.all_rows):,} training and "
            "validation images: a longer --time would use more."
        )


def _holding_back(bench: Workbench, fit: _Fit) -> _Fit:
    model = fit.model
    rows = np.setdiff1d(fit.rows, bench.threshold_rows(model.seen) if fit.goes_on else bench.held_back)
    is_smaller = len(bench.held_back) and not model.operating_point and len(rows) < model.trained_on
    return replace(fit, rows=rows, share=len(rows) / model.trained_on if is_smaller else 1.0)


def _winners_fit(bench: Workbench, winner: Model, rows: np.ndarray, deadline: float) -> _Fit:
    budget, trial = bench.budget, winner.trial
    rows = _affordable_rows(bench, trial, rows, deadline)
    stretch = _stretch(bench, trial, rows)
    seconds = bench.seconds_like(trial, len(rows)) * stretch
    # A long one runs alone, on every core.
    is_long = seconds > (deadline - time.time() if budget.uses_clock else STRETCH * budget.trial_cap)
    fit = _Fit(winner, rows, threads=bench.dispatcher.pool.solo_threads() if is_long else 1, stretch=stretch)
    is_short = _images_in_reach(bench, fit, deadline) < WORTH_STARTING_AFRESH * winner.images_seen
    # Of stored weights with a threshold, it is not known which images they have seen.
    can_go_on = trial.params.family == "cnn" and not winner.operating_point
    return replace(fit, goes_on=can_go_on and is_short and len(rows) >= 2 * winner.trained_on)


def _rivals_fit(bench: Workbench, model: Model, deadline: float) -> _Fit | None:
    budget, trial, rows = bench.budget, model.trial, bench.all_rows
    if trial.params.family == "pretrained" and not bench.features.has(Extractor.of(trial.params), rows):
        rows = bench.search_rows
    room = deadline - time.time() if budget.uses_clock else 2 * budget.trial_cap
    if bench.seconds_like(trial, len(rows)) > room:
        rows = bench.search_rows
    decoding = bench.dataset.decode_seconds(trial.params.image_size, rows) * budget.uses_clock
    return _Fit(model, rows) if bench.seconds_like(trial, len(rows)) + decoding <= room else None


def _images_in_reach(bench: Workbench, fit: _Fit, deadline: float) -> float:
    trial, rows = fit.model.trial, fit.rows
    decoding = bench.dataset.decode_seconds(trial.params.image_size, rows) if trial.params.family == "cnn" else 0
    core_seconds = (deadline - time.time() - decoding) * solo_speed(fit.threads)
    return core_seconds / bench.seconds_like(trial, len(rows)) * len(rows) * len(trial.history)


def _adopt(fit: _Fit, trained: Trained) -> None:
    model, images, seen = fit.model, len(fit.rows), trained.outcome.images_seen
    if trained.weights and seen >= fit.images_needed:
        how = f"after the ranking, on {images:,} images for {seen / images:.3g} epochs."
        model.training = f"{model.training} Then trained further {how}" if fit.goes_on else f"Trained again {how}"
        model.weights, model.trained_on = trained.weights, max(min(images, seen), model.trained_on * fit.goes_on)
        model.images_seen = seen + model.images_seen * fit.goes_on
        model.seen, model.operating_point = np.union1d(fit.rows, model.seen) if fit.goes_on else fit.rows, None


def _stretch(bench: Workbench, trial: Trial, rows: np.ndarray) -> int:
    params, budget = trial.params, bench.budget
    if not (params.family == "cnn" and params.is_augmented and params.schedule == "one_cycle"):
        return 1
    if budget.uses_clock:
        return STRETCH
    return max(
        1, min(STRETCH, int(endgame.LAST_FIT_SHARE * budget.core_seconds / bench.seconds_like(trial, len(rows))))
    )


def _affordable_rows(bench: Workbench, trial: Trial, rows: np.ndarray, deadline: float) -> np.ndarray:
    params = trial.params
    room = deadline - time.time()
    training = bench.seconds_like(trial, len(rows)) / solo_speed(bench.dispatcher.pool.solo_threads())
    if params.family == "cnn":
        getting = bench.dataset.decode_seconds(params.image_size, rows)
        # Most of the time is for training, and no image is decoded that the training would not reach.
        share = min(1.0, room / (getting + max(1.5 * getting, training / len(trial.history)))) if getting else 1.0
    else:
        getting = bench.features.seconds(Extractor.of(params), rows) / bench.workers
        share = min(1.0, 0.9 * room / (getting + training))
    further = np.setdiff1d(rows, bench.search_rows)
    if share < 1 and len(further):
        rows = np.union1d(bench.search_rows, bench.sample(further, max(0, int(share * len(further)))))
    if params.family == "pretrained":
        latest = deadline - min(share * training, room / 2) if deadline < math.inf else deadline
        rows = bench.features.complete(bench.features.extract(Extractor.of(params), rows, deadline=latest))
    return rows


def _submit(bench: Workbench, fit: _Fit, seed: int, deadline: float) -> Future[Trained]:
    params = without_early_stopping(fit.model.trial)
    params = params.model_copy(update={"epochs": params.epochs * fit.stretch})
    job = bench.train_job(params, fit.rows, None, derive_seed(seed, "last fit"), deadline=deadline, paced=True)
    start = fit.model.weights if fit.goes_on else None
    return bench.dispatcher.submit(replace(job, threads=fit.threads, start_from=start))
