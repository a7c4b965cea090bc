"""Trains the finalists again, on fresh seeds and freshly drawn folds, and ranks them on those runs."""

import math
import time
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import numpy as np

from bench.data.split import draw_folds
from bench.errors import UserError
from bench.params import Params
from bench.records import Latency, Trial
from bench.report.calibration import calibrate
from bench.report.intervals import Judge
from bench.report.notation import counted
from bench.search import endgame
from bench.search.jobs import MeasureLatency, Trained
from bench.search.outcome import Images
from bench.search.workbench import Workbench
from bench.seeds import derive_seed


@dataclass
class Model:
    """A trial's network on its way to a model folder."""

    trial: Trial
    latency: Latency
    weights: bytes
    trained_on: int
    images_seen: int
    training: str
    """A sentence on where the weights come from."""
    held_out: np.ndarray
    """Rows that it, or its like, predicted without having trained on them."""
    logits: np.ndarray
    """Of those rows: repeats × rows × classes."""
    temperature: float = field(init=False, default=1.0)
    loss: float = field(init=False, default=math.inf)

    @classmethod
    def of_one_run(
        cls, bench: Workbench, trial: Trial, latency: Latency, trained: Trained, training: str, held_out: np.ndarray
    ) -> "Model":
        weights, seen, logits = trained.weights, trained.outcome.images_seen, trained.outcome.logits
        assert weights and logits is not None
        return cls(trial, latency, weights, trial.train_images, seen, training, held_out, logits[None]).calibrated(
            bench
        )

    def calibrated(self, bench: Workbench) -> "Model":
        logits, labels = np.concatenate(self.logits), np.tile(bench.dataset.labels[self.held_out], len(self.logits))
        self.temperature, _ = calibrate(logits, labels)
        _, self.loss = calibrate(logits, labels, bench.balance)
        return self


def without_early_stopping(trial: Trial) -> Params:
    """Settings that repeat the trial with no look at held-out images, since a choice made on them flatters their score.

    Early stopping becomes the epoch that the trial kept, and a rate cut on plateaus becomes one cycle.
    """
    params = trial.params
    kept = next((epoch.number for epoch in trial.history if epoch.validation == trial.scores), params.epochs)
    schedule = "one_cycle" if params.schedule == "plateau" else params.schedule
    epochs = kept if params.patience else params.epochs
    return params.model_copy(update={"patience": 0, "epochs": epochs, "schedule": schedule})


def measure_latency(bench: Workbench, trial: Trial) -> Latency:
    while not bench.dispatcher.is_idle:
        bench.dispatcher.wait()
    job = MeasureLatency(blueprint=bench.blueprint(trial.params), backbone=bench.checkpoint(trial.params))
    return bench.dispatcher.run(job)


def admit(
    bench: Workbench, ranked: list[Trial], holds_finals: bool
) -> tuple[endgame.FinalsPlan, Trial, dict[int, Latency]]:
    """The finals that there is time for, the leading trial, and their idle latencies, which all meet the limit."""
    latencies: dict[int, Latency] = {}
    limit = bench.aim.max_latency_ms or math.inf
    while ordered := endgame.candidates(bench, ranked):
        allowance = endgame.FINALS_SHARE * bench.budget.core_seconds
        plan = endgame.plan_finals(bench, ordered if holds_finals else [], allowance)
        if bench.budget.uses_clock and plan.finalists:
            left = bench.budget.seconds_left - endgame.closing_seconds(bench, ordered[:1])
            seconds = max(left - 0.8 * endgame.last_fit_seconds(bench, plan.finalists), 0.4 * left)
            plan = endgame.plan_finals(bench, ordered, 0.95 * seconds * bench.workers)
        entrants = plan.finalists or ordered[:1]
        for trial in entrants:
            if trial.number not in latencies:
                latencies[trial.number] = measure_latency(bench, trial)
        slow = {trial.number for trial in entrants if latencies[trial.number].milliseconds > limit}
        if not slow:
            return plan, ordered[0], latencies
        ranked = [trial for trial in ranked if trial.number not in slow]
    if latencies:
        fastest = min(latency.milliseconds for latency in latencies.values())
        raise UserError(f"No network met --max-latency-ms {limit:g} (the fastest took {fastest:.2f}): raise the limit.")
    raise UserError(
        "The stored trials need backbones that cannot be had now: run again with the network, or more --time."
    )


def hold_finals(
    bench: Workbench, plan: endgame.FinalsPlan, latencies: dict[int, Latency], seed: int
) -> tuple[list[Model], Images]:
    """The finalists whose every run completed, best first."""
    rows, dataset = bench.search_rows, bench.dataset
    splits = [draw_folds(dataset, rows, plan.folds, derive_seed(seed, repeat)) for repeat in range(plan.repeats)]
    held_out = [fold for folds in splits for fold in folds]
    deadline = bench.budget.deadline - endgame.closing_seconds(bench, plan.finalists)
    # They may take half of the last fit's time, and always get what they were planned to need.
    deadline = max(deadline - 0.5 * endgame.last_fit_seconds(bench, plan.finalists), time.time() + 1.3 * plan.seconds)
    runs: dict[int, list[Future]] = {trial.number: [] for trial in plan.finalists}
    for trial in endgame.in_running_order(plan.finalists):
        for index, fold in enumerate(held_out):
            params, run_seed = without_early_stopping(trial), derive_seed(seed, trial.number, index)
            job = bench.train_job(params, np.setdiff1d(rows, fold), fold, run_seed, deadline=deadline, watched=False)
            job = replace(job, keep_weights_below=-math.inf if index else math.inf)
            runs[trial.number].append(bench.dispatcher.submit(job))
    everything = [future for futures in runs.values() for future in futures]
    while (done := sum(future.done() for future in everything)) < len(everything):
        bench.watcher.progress(
            f"Finals: {counted(len(runs), 'architecture')} on {len(held_out)} folds", done, len(everything)
        )
        bench.dispatcher.wait()

    folds = np.zeros((plan.repeats, len(rows)), np.int64)
    for repeat, split in enumerate(splits):
        for index, fold in enumerate(split):
            folds[repeat, np.searchsorted(rows, fold)] = index
    models = []
    for trial in plan.finalists:
        futures = runs[trial.number]
        if any(future.exception() or future.result().outcome.state != "complete" for future in futures):
            continue
        logits = np.zeros((*folds.shape, len(dataset.classes)), np.float32)
        for index, future in enumerate(futures):
            repeat, fold_number = divmod(index, len(splits[0]))
            logits[repeat, folds[repeat] == fold_number] = future.result().outcome.logits
        images = len(rows) - len(held_out[0])
        training = f"Trained on {images:,} images, as the first fold of the finals."
        weights, seen = futures[0].result().weights, futures[0].result().outcome.images_seen
        model = Model(trial, latencies[trial.number], weights, images, seen, training, rows, logits)
        models.append(model.calibrated(bench))

    if dropped := len(plan.finalists) - len(models):
        bench.note(f"{counted(dropped, 'finalist')} stayed screened, since a fold failed or ran out of time.")
    labels, groups = dataset.labels[rows], dataset.groups[rows]
    judge = Judge(labels, groups, len(dataset.classes), bench.aim.metric, bench.positive)
    models.sort(key=lambda model: (-round(judge.estimate(model.logits.argmax(axis=2)).value, 12), model.loss))
    return models, Images(labels=labels.tolist(), groups=groups.tolist(), folds=folds.tolist())
