"""Trains the winner again on training plus validation data, by a fixed rule; the other finalists too, as time allows.

The rule: the trial's own settings, with nothing held out. An augmented, annealed network from scratch goes on from
the weights at hand, for as long as time and the policy's stretch allow. When time is short, the
schedule is run through faster, on fewer images. Under `--min-recall`, the threshold's images are left out.

A fit that could use more than one core's time becomes a committee. Two threads train one small network hardly faster
than one does, whereas two networks, trained apart and averaged, make fewer errors.
"""

import math
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from bench.data.subsets import Subsets
from bench.families import FAMILIES
from bench.schedule.budget import solo_speed
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.search.fitting import Candidate, Fitting
from bench.store.notes import Kind, note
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
    """Of each member."""
    members: int = 1
    share: float = 1.0
    """Of the model's own images: below 1 when holding some back leaves it fewer than a fold had."""

    @property
    def images_needed(self) -> float:
        """A fit that the clock squeezes below this is likely worse than the weights at hand, which then stay."""
        return (0.5 if self.goes_on else 0.9) * self.model.images_seen * self.share


def fit_again(
    fitting: Fitting,
    costs: Costs,
    models: list[Candidate],
    rows: np.ndarray,
    seed: int,
    committee: int = 1,
    kept: float = 0.0,
) -> None:
    """`models` has the winner first, to be trained on `rows`; then the others as they deserve the time.

    `kept` are seconds that the planner has set aside for later.
    """
    budget, subsets, winner = costs.budget, costs.subsets, models[0]
    members = _members_allowed(fitting, costs, winner, committee)
    quotes = costs.quotes([_with_members(winner.trial, members), *(model.trial for model in models[1:])])
    deadline = time.time() + costs.planner.last_fit_limit(quotes, budget.seconds_left - kept)
    fitting.watcher.progress("Training the winner on all training and validation images", 0, 0)
    first = _holding_back(subsets, _winners_fit(costs, winner, rows, deadline, members))
    running = []
    # The prediction may be somewhat short.
    reach = min(POLICY.margin * _images_in_reach(costs, first, deadline), first.rounds * len(first.rows))
    if reach > first.images_needed:
        running.append((first, _submit(fitting, first, seed, deadline)))

    for model in models[1:] if first.threads * first.members == 1 else []:
        while not fitting.dispatcher.has_room:
            fitting.dispatcher.wait()
        if fit := _rivals_fit(costs, model, deadline):
            running.append((fit, _submit(fitting, fit, seed, deadline)))

    for fit, futures in running:
        fitting.dispatcher.finish(futures)
        _adopt(fit, [future.result() for future in futures if not future.exception()])
    for model in models:
        _settle_committee(fitting, costs, model)
    if (members := len(_member_weights(winner))) > 1:
        fitting.watcher.note(note("shipped_committee", members=members))
    if winner.trained_on < len(subsets.all_but_test) - len(subsets.held_back):
        fitting.watcher.note(note("partly_trained", images=winner.trained_on, of=len(subsets.all_but_test)))


def fit_as_before(fitting: Fitting, costs: Costs, model: Candidate, rows: np.ndarray, seed: int) -> bool:
    """Afresh, with as many members as it has, and over as many epochs. Says whether all of them were trained."""
    params, members = model.trial.params, len(_member_weights(model))
    family, rounds = FAMILIES[params.family], FAMILIES[params.family].repeated(model.trial).rounds
    if family.gains_from_more_rounds(params):
        rounds = max(rounds, round(model.images_seen / model.trained_on))
    if params.extractor:
        costs.features.complete(costs.features.extract(params.extractor, rows))
    model.images_seen = 0
    fit = _Fit(model, rows, rounds, members=members, threads=max(1, costs.pool.solo_threads() // members))
    fitting.dispatcher.finish(futures := _submit(fitting, fit, seed, math.inf))
    trained = [future.result() for future in futures if not future.exception() and future.result().weights]
    if len(trained) == members:
        _adopt(fit, trained)
    return len(trained) == members


def _with_members(trial: Trial, members: int) -> Trial:
    return trial.changed(params=FAMILIES[trial.params.family].committee(trial.params, members))


def _member_weights(model: Candidate) -> list[bytes]:
    return FAMILIES[model.trial.params.family].separated(model.trial.params, model.weights)


def _members_allowed(fitting: Fitting, costs: Costs, winner: Candidate, most: int) -> int:
    """By the workers, the family and the user's limits."""
    single, latency = _with_members(winner.trial, 1), winner.latency

    def is_allowed(members: int) -> bool:
        trial, milliseconds = _with_members(single, members), POLICY.margin * members * latency.milliseconds
        is_small = trial != single and costs.parameter_count(trial.params) <= fitting.aim.most_parameters
        return is_small and fitting.aim.admits(milliseconds, members * (latency.megabytes or 0))

    return max(filter(is_allowed, range(2, min(most, costs.workers) + 1)), default=1)


def _settle_committee(fitting: Fitting, costs: Costs, model: Candidate) -> None:
    """Its latency so far is one member's, which ships alone if they are over a limit together."""
    if len(weights := _member_weights(model)) == 1:
        return
    latency, count = fitting.latency(model.trial.params), costs.parameter_count(model.trial.params)
    if count <= fitting.aim.most_parameters and fitting.aim.admits(latency.milliseconds, latency.megabytes):
        model.latency = latency
    else:
        model.trial, model.weights, model.operating_point = _with_members(model.trial, 1), weights[0], None
        model.training = note("one_member", model.training)


def _holding_back(subsets: Subsets, fit: _Fit) -> _Fit:
    model = fit.model
    rows = np.setdiff1d(fit.rows, subsets.for_threshold(model.seen) if fit.goes_on else subsets.held_back)
    is_smaller = len(subsets.held_back) and not model.operating_point and len(rows) < model.trained_on
    return replace(fit, rows=rows, share=len(rows) / model.trained_on if is_smaller else 1.0)


def _winners_fit(costs: Costs, winner: Candidate, rows: np.ndarray, deadline: float, members: int) -> _Fit:
    budget, trial = costs.budget, _with_members(winner.trial, 1)
    rows, rounds = _affordable_rows(costs, trial, rows, deadline), costs.last_fit_rounds(trial)
    a_round = costs.refitting(trial, len(rows)) / trial.rounds
    if not budget.uses_clock:
        rounds = min(rounds, max(trial.rounds, int(POLICY.last_fit_share * budget.core_seconds / a_round)))
    # A long one runs alone, on every core.
    room = deadline - time.time() if budget.uses_clock else POLICY.promotion * costs.planner.rungs[-1]
    fit = _Fit(winner, rows, rounds)
    if a_round * rounds > room:
        fit = replace(fit, members=members, threads=max(1, costs.pool.solo_threads() // members))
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
    budget, trial, rows = costs.budget, _with_members(model.trial, 1), costs.subsets.all_but_test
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
    trial, rows = _with_members(fit.model.trial, 1), fit.rows
    decoding = 0 if trial.params.extractor else costs.decoding(trial.params, rows)
    core_seconds = (deadline - time.time() - decoding) * solo_speed(fit.threads)
    return core_seconds / costs.refitting(trial, len(rows)) * len(rows) * trial.rounds


def _adopt(fit: _Fit, members: list[Trained]) -> None:
    model, images = fit.model, len(fit.rows)
    enough = [one for one in members if one.outcome.images_seen >= fit.images_needed]
    if weights := [one.weights for one in enough if one.weights]:
        seen = min(one.outcome.images_seen for one in enough)
        before = model.training if fit.goes_on else None
        kind: Kind = "trained_further" if before else "solved" if model.trial.params.is_closed_form else "last_fit"
        model.training = note(kind, before, images=images, epochs=seen / images)
        if len(weights) > 1:
            model.training = note("committee", model.training, members=len(weights))
        model.trial = _with_members(model.trial, len(weights))
        model.weights = FAMILIES[model.trial.params.family].joined(weights)
        model.trained_on = max(min(images, seen), model.trained_on * fit.goes_on)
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


def _submit(fitting: Fitting, fit: _Fit, seed: int, deadline: float) -> list[Future[Trained]]:
    family = FAMILIES[fit.model.trial.params.family]
    params = family.lengthened(family.repeated(_with_members(fit.model.trial, 1)), fit.rounds)
    starts: Iterator[bytes | None] = cycle(_member_weights(fit.model) if fit.goes_on else [None])
    seeds = [derive_seed(seed, "last fit", member) for member in range(fit.members)]
    jobs = [fitting.job(params, fit.rows, None, own, deadline=deadline, paced=True) for own in seeds]
    return [fitting.dispatcher.submit(replace(job, threads=fit.threads, start_from=next(starts))) for job in jobs]
