"""Trains the finalists again, on fresh seeds and freshly drawn folds, and ranks them on those runs."""

import math
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from bench.data.split import draw_folds
from bench.errors import UserError, too_slow
from bench.evaluation import OperatingPoint
from bench.params import Params
from bench.records import Latency, Trial
from bench.report.calibration import calibrate, decide, softmax
from bench.report.estimates import misses_allowed
from bench.report.judging import finals_judge
from bench.report.notation import counted
from bench.report.thresholds import threshold_for_misses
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
    seen: np.ndarray
    """The rows that the weights were trained on."""
    temperature: float = 1.0
    loss: float = math.inf
    out_of_fold: np.ndarray | None = None
    """Its like's probabilities in the finals: repeats × the search's rows × classes."""
    operating_point: OperatingPoint | None = None
    """It belongs to these weights and this temperature."""

    @classmethod
    def of_one_run(cls, bench: Workbench, trial: Trial, latency: Latency, trained: Trained, training: str) -> "Model":
        """A baseline has the whole split, and a trial the search's sample of it."""
        split, outcome = bench.split, trained.outcome
        seen, held_out = (
            (split.train, split.validation) if trial.baseline else (bench.train_rows, bench.validation_rows)
        )
        assert trained.weights and outcome.logits is not None
        model = cls(trial, latency, trained.weights, trial.train_images, outcome.images_seen, training, seen)
        model.calibrate(bench, outcome.logits[None], held_out)
        return model

    def calibrate(self, bench: Workbench, logits: np.ndarray, rows: np.ndarray) -> None:
        """`logits` are repeats × rows × classes, by networks that were not trained on those rows."""
        pooled, labels = np.concatenate(logits), np.tile(bench.dataset.labels[rows], len(logits))
        self.temperature, _ = calibrate(pooled, labels)
        _, self.loss = calibrate(pooled, labels, bench.balance)


def finals_answers(bench: Workbench, model: Model) -> tuple[list[list[int]], list[list[float]]]:
    """The classes that it gave out of fold, and under `--min-recall` its confidences in the positive one."""
    if model.out_of_fold is None:
        return [], []
    if not bench.aim.min_recall:
        return model.out_of_fold.argmax(axis=2).tolist(), []
    is_positive = bench.dataset.labels[bench.search_rows] == bench.positive
    misses, confidences = (
        misses_allowed(is_positive.sum(), bench.aim.min_recall),
        model.out_of_fold[..., bench.positive],
    )
    predicted = [
        decide(repeat, bench.positive, threshold_for_misses(own, is_positive, misses)).tolist()
        for repeat, own in zip(model.out_of_fold, confidences, strict=True)
    ]
    return predicted, confidences.tolist()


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
    bench: Workbench, ranked: list[Trial], holds_finals: bool, known: dict[int, Latency]
) -> tuple[endgame.FinalsPlan, Trial, dict[int, Latency]]:
    """The finals that there is time for, the leading trial, and their idle latencies, which all meet the limit.

    A `known` latency within the limit stands if the machine is too busy now to repeat it.
    """
    latencies: dict[int, Latency] = {}
    limit = bench.aim.max_latency_ms or math.inf
    while ordered := endgame.candidates(bench, ranked):
        allowance = endgame.FINALS_SHARE * bench.budget.core_seconds
        plan = endgame.plan_finals(bench, ordered if holds_finals else [], allowance)
        if bench.budget.uses_clock and plan.finalists:
            left = bench.budget.seconds_left - endgame.closing_seconds(bench, ordered[:1])
            seconds = max(left - 0.8 * endgame.last_fit_seconds(bench, plan.finalists), 0.4 * left)
            plan = endgame.plan_finals(bench, ordered, 0.95 * seconds * bench.workers)
        leader = min(ordered, key=lambda trial: trial.loss)
        entrants = plan.finalists or [leader]
        for trial in entrants:
            if trial.number not in latencies:
                measured = measure_latency(bench, trial)
                latencies[trial.number] = (
                    known.get(trial.number, measured) if measured.milliseconds > limit else measured
                )
        slow = {trial.number for trial in entrants if latencies[trial.number].milliseconds > limit}
        if not slow:
            return plan, leader, latencies
        ranked = [trial for trial in ranked if trial.number not in slow]
        if bench.incumbent and bench.incumbent.number in slow:
            bench.incumbent = None
    if latencies:
        raise too_slow(limit, min(latency.milliseconds for latency in latencies.values()))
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
        seen, first = np.setdiff1d(rows, held_out[0]), futures[0].result()
        training = f"Trained on {len(seen):,} images, as the first fold of the finals."
        model = Model(
            trial, latencies[trial.number], first.weights, len(seen), first.outcome.images_seen, training, seen
        )
        model.calibrate(bench, logits, rows)
        model.out_of_fold = softmax(logits.astype(np.float64), model.temperature)
        models.append(model)

    if dropped := len(plan.finalists) - len(models):
        bench.note(f"{counted(dropped, 'finalist')} stayed screened, since a fold failed or ran out of time.")
    images = Images(labels=dataset.labels[rows].tolist(), groups=dataset.groups[rows].tolist(), folds=folds.tolist())
    judge = replace(finals_judge(bench.manifest, images), min_recall=bench.aim.min_recall)

    def order(model: Model) -> tuple[float, float]:
        predicted, confidences = finals_answers(bench, model)
        return -round(judge.estimate(np.array(confidences or predicted)).value, 12), model.loss

    return sorted(models, key=order), images
