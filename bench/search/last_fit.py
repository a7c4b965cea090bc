"""Trains the winner again on training plus validation data, by a fixed rule; the other finalists too, as time allows.

The rule: the trial's own settings, with nothing held out. An augmented, annealed network from scratch goes on from
the weights at hand, for as long as time and the policy's stretch allow. When time is short, the
schedule is run through faster, on fewer images. Under `--min-recall`, the threshold's images are left out.
"""

import math
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from bench.data.subsets import Subsets
from bench.families import FAMILIES
from bench.schedule.budget import solo_speed
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.search.fitting import Candidate, Fitting
from bench.store.notes import note
from bench.store.records import Trial
from bench.system.seeds import derive_seed
from bench.workers.jobs import Trained


@dataclass(frozen=True)
class _Fit:
    model: Candidate
    rows: np.ndarray
    rounds: int
    goes_on: bool = False
    """From the weights at hand, instead of afresh."""
    threads: int = 1
    share: float = 1.0
    """Of the model's own images: below 1 when holding some back leaves it fewer than a fold had."""

    @property
    def images_needed(self) -> float:
        """A fit that the clock squeezes below this is likely worse than the weights at hand, which then stay."""
        return (0.5 if self.goes_on else 0.9) * self.model.images_seen * self.share


def fit_again(fitting: Fitting, costs: Costs, models: list[Candidate], rows: np.ndarray, seed: int) -> None:
    """`models` has the winner first, to be trained on `rows`; then the others as they deserve the time."""
    budget, subsets, winner = costs.budget, costs.subsets, models[0]
    quotes = costs.quotes([model.trial for model in models])
    deadline = time.time() + costs.planner.last_fit_limit(quotes, budget.seconds_left)
    fitting.watcher.progress("Training the winner on all training and validation images", 0, 0)
    first = _holding_back(subsets, _winners_fit(costs, winner, rows, deadline))
    running = {}
    # The prediction may be somewhat short.
    reach = min(POLICY.margin * _images_in_reach(costs, first, deadline), first.rounds * len(first.rows))
    if reach > first.images_needed:
        running[_submit(fitting, first, seed, deadline)] = first

    for model in models[1:] if first.threads == 1 else []:
        while not fitting.dispatcher.has_room:
            fitting.dispatcher.wait()
        if fit := _rivals_fit(costs, model, deadline):
            running[_submit(fitting, fit, seed, deadline)] = fit

    fitting.dispatcher.finish(running)
    for future, fit in running.items():
        if not future.exception():
            _adopt(fit, future.result())
    if winner.trained_on < len(subsets.all_but_test) - len(subsets.held_back):
        fitting.watcher.note(note("partly_trained", images=winner.trained_on, of=len(subsets.all_but_test)))


def _holding_back(subsets: Subsets, fit: _Fit) -> _Fit:
    model = fit.model
    rows = np.setdiff1d(fit.rows, subsets.for_threshold(model.seen) if fit.goes_on else subsets.held_back)
    is_smaller = len(subsets.held_back) and not model.operating_point and len(rows) < model.trained_on
    return replace(fit, rows=rows, share=len(rows) / model.trained_on if is_smaller else 1.0)


def _winners_fit(costs: Costs, winner: Candidate, rows: np.ndarray, deadline: float) -> _Fit:
    budget, trial = costs.budget, winner.trial
    rows, rounds = _affordable_rows(costs, trial, rows, deadline), costs.last_fit_rounds(trial)
    a_round = costs.refitting(trial, len(rows)) / trial.rounds
    if not budget.uses_clock:
        rounds = min(rounds, max(trial.rounds, int(POLICY.last_fit_share * budget.core_seconds / a_round)))
    # A long one runs alone, on every core.
    room = deadline - time.time() if budget.uses_clock else POLICY.promotion * costs.planner.rungs[-1]
    fit = _Fit(winner, rows, rounds, threads=costs.pool.solo_threads() if a_round * rounds > room else 1)
    if not (winner.weights and trial.params.rounds_field) or trial.params.extractor:
        return fit
    if FAMILIES[trial.params.family].gains_from_more_rounds(trial.params) and not len(costs.subsets.held_back):
        # An earlier run's last fit counts toward this one's rounds.
        done = winner.images_seen // len(rows) if winner.training.kind == "stored" else 0
        return replace(fit, goes_on=True, rounds=max(0, rounds - done))
    # Others start afresh if there is time: they keep to their rounds, and a threshold needs images that are new to it.
    is_short = _images_in_reach(costs, fit, deadline) < POLICY.stretch * winner.images_seen
    # Of stored weights with a threshold, it is not known which images they have seen.
    return replace(fit, goes_on=is_short and not winner.operating_point and len(rows) >= 2 * winner.trained_on)


def _rivals_fit(costs: Costs, model: Candidate, deadline: float) -> _Fit | None:
    budget, trial, rows = costs.budget, model.trial, costs.subsets.all_but_test
    room = deadline - time.time() if budget.uses_clock else POLICY.promotion * costs.planner.rungs[-1]
    if not costs.features.has(trial.params.extractor, rows) or costs.refitting(trial, len(rows)) > room:
        rows = costs.subsets.search
    seconds = costs.refitting(trial, len(rows)) + costs.decoding(trial.params, rows) * budget.uses_clock
    return (
        _holding_back(costs.subsets, _Fit(model, rows, FAMILIES[trial.params.family].repeated(trial).rounds))
        if seconds <= room
        else None
    )


def _images_in_reach(costs: Costs, fit: _Fit, deadline: float) -> float:
    trial, rows = fit.model.trial, fit.rows
    decoding = 0 if trial.params.extractor else costs.decoding(trial.params, rows)
    core_seconds = (deadline - time.time() - decoding) * solo_speed(fit.threads)
    return core_seconds / costs.refitting(trial, len(rows)) * len(rows) * trial.rounds


def _adopt(fit: _Fit, trained: Trained) -> None:
    model, images, seen = fit.model, len(fit.rows), trained.outcome.images_seen
    if trained.weights and seen >= fit.images_needed:
        before = model.training if fit.goes_on else None
        model.training = note("trained_further" if before else "last_fit", before, images=images, epochs=seen / images)
        model.weights, model.trained_on = trained.weights, max(min(images, seen), model.trained_on * fit.goes_on)
        model.images_seen = seen + model.images_seen * fit.goes_on
        model.seen, model.operating_point = np.union1d(fit.rows, model.seen) if fit.goes_on else fit.rows, None


def _affordable_rows(costs: Costs, trial: Trial, rows: np.ndarray, deadline: float) -> np.ndarray:
    subsets, extractor, room = costs.subsets, trial.params.extractor, deadline - time.time()
    training = costs.refitting(trial, len(rows)) / solo_speed(costs.pool.solo_threads())
    getting = costs.inputs(trial.params, rows)
    if extractor:
        share = min(1.0, room / POLICY.margin / (getting + training))
    else:
        # Most of the time is for training, and no image is decoded that the training would not reach.
        share = min(1.0, room / (getting + max(1.5 * getting, training / trial.rounds))) if getting else 1.0
    if share < 1 and len(further := np.setdiff1d(rows, subsets.search)):
        rows = np.union1d(subsets.search, subsets.sample(further, max(0, int(share * len(further)))))
    if extractor:
        latest = deadline - min(share * training, room / 2) if deadline < math.inf else deadline
        rows = costs.features.complete(costs.features.extract(extractor, rows, deadline=latest))
    return rows


def _submit(fitting: Fitting, fit: _Fit, seed: int, deadline: float) -> Future[Trained]:
    params = FAMILIES[fit.model.trial.params.family].repeated(fit.model.trial)
    params = FAMILIES[params.family].lengthened(params, fit.rounds)
    job = fitting.job(params, fit.rows, None, derive_seed(seed, "last fit"), deadline=deadline, paced=True)
    start = fit.model.weights if fit.goes_on else None
    return fitting.dispatcher.submit(replace(job, threads=fit.threads, start_from=start))
