"""Trains one configuration on each fold of the search's images, and joins its predictions."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from bench.config.params import Params
from bench.search.fitting import Fitting
from bench.system.seeds import derive_seed
from bench.workers.jobs import Trained

Runs = list[Future[Trained]]


def submit_folds(
    fitting: Fitting,
    params: Params,
    folds: np.ndarray,
    seeding: tuple[int, int],
    deadline: float,
    thinned: Callable[[np.ndarray], np.ndarray] = lambda rows: rows,
) -> Runs:
    """`folds` is repeats × the search's rows. Only the first run gives its weights."""
    rows, runs = fitting.subsets.search, Runs()
    for index, is_held_out in enumerate(repeat == fold for repeat in folds for fold in np.unique(repeat)):
        train, seed = thinned(rows[~is_held_out]), derive_seed(*seeding, index)
        job = fitting.job(params, train, rows[is_held_out], seed, deadline=deadline, watched=False)
        runs.append(fitting.dispatcher.submit(replace(job, keep_weights_below=-math.inf if index else math.inf)))
    return runs


def wait_for(fitting: Fitting, activity: str, everything: list[Runs]) -> None:
    futures = [future for runs in everything for future in runs]
    while (done := sum(future.done() for future in futures)) < len(futures):
        fitting.watcher.progress(activity, done, len(futures))
        fitting.dispatcher.wait()


def joined_logits(runs: Runs, folds: np.ndarray, classes: int) -> np.ndarray | None:
    """Repeats × rows × classes; None unless every run completed."""
    if any(future.exception() or future.result().outcome.state != "complete" for future in runs):
        return None
    logits = np.zeros((*folds.shape, classes), np.float32)
    for index, future in enumerate(runs):
        repeat, fold = divmod(index, len(runs) // len(folds))
        logits[repeat, folds[repeat] == fold] = future.result().outcome.logits
    return logits
