"""Chooses the finalists, trains them again on fresh seeds and freshly drawn folds, and ranks them on those runs."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from bench.config.params import Extractor
from bench.config.spec import AimSpec
from bench.data.split import draw_folds
from bench.data.subsets import Subsets
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.evidence import FinalsPlan
from bench.search.fitting import Candidate, Fitting
from bench.search.folds import Runs, joined_logits, submit_folds, wait_for
from bench.search.judging import finals_judge
from bench.stats.calibration import decide, softmax
from bench.stats.estimates import misses_allowed
from bench.stats.thresholds import threshold_for_misses
from bench.store.notes import note
from bench.store.outcome import Images
from bench.store.records import Latency, Trial
from bench.system.errors import UserError, too_slow
from bench.system.notation import counted
from bench.system.seeds import derive_seed

MAX_OF_ONE_EXTRACTOR, CANDIDATES = 2, 40


def candidates(costs: Costs, aim: AimSpec, ranked: list[Trial], incumbent: Trial | None) -> list[Trial]:
    """The incumbent, the best, another family's best, each quicker class's, the smallest nearly as good, the rest."""
    usable: list[Trial] = []
    taken: Counter[Extractor | None] = Counter()
    for trial in ranked:
        # Lucky heads, of which there are many, must not crowd out the one that all images have judged.
        head_on = None if trial.params.is_closed_form else trial.params.frozen_extractor
        is_crowded = head_on and taken[head_on] >= MAX_OF_ONE_EXTRACTOR
        if not is_crowded and costs.features.has(trial.params.extractor, costs.subsets.search):
            taken[head_on] += 1
            usable.append(trial)
    chosen = [incumbent] if incumbent and costs.features.has(incumbent.params.extractor, costs.subsets.search) else []
    if usable:
        scores = [trial.scores.of(aim.metric) if trial.scores else -math.inf for trial in usable[:CANDIDATES]]
        near = [trial for trial, score in zip(usable, scores, strict=False) if score >= scores[0] - aim.tolerance / 100]
        other_family = [trial for trial in usable if trial.params.family != usable[0].params.family][:1]
        # Taken in reverse, the best of each class stays.
        front = {costs.speed_class(trial.params): trial for trial in reversed(usable)}
        quicker = [front[one] for one in sorted(front, reverse=True) if one < costs.speed_class(usable[0].params)]
        chosen += [usable[0], *other_family, *quicker, min(near, key=lambda trial: costs.operations(trial.params))]
    return list({trial.number: trial for trial in [*chosen, *usable[:CANDIDATES]]}.values())


def admit(
    fitting: Fitting,
    costs: Costs,
    ranked: list[Trial],
    incumbent: Trial | None,
    known: Latency | None,
    holds_finals: bool,
) -> tuple[FinalsPlan, list[Trial], dict[int, Latency]]:
    """The finals that there is time for, their entrants or else the leader, and latencies that meet the limits.

    The incumbent's `known` latency stands if the machine is too busy now to repeat it.
    """
    latencies: dict[int, Latency] = {}

    def is_over(latency: Latency) -> bool:
        return not fitting.aim.admits(latency.milliseconds, latency.megabytes)

    while ordered := candidates(costs, fitting.aim, ranked, incumbent):
        plan = costs.planner.finals(costs.quotes(ordered if holds_finals else []), costs.budget.seconds_left)
        numbers = {quote.trial for quote in plan.finalists}
        entrants = [one for one in ordered if one.number in numbers] or [min(ordered, key=lambda trial: trial.loss)]
        for trial in entrants:
            if trial.number not in latencies:
                measured = fitting.latency(trial.params)
                is_excused = trial is incumbent and measured.milliseconds > (fitting.aim.max_latency_ms or math.inf)
                latencies[trial.number] = known if known and is_excused else measured
        if not (slow := {trial.number for trial in entrants if is_over(latencies[trial.number])}):
            return plan, entrants, latencies
        ranked = [trial for trial in ranked if trial.number not in slow]
        incumbent = None if incumbent and incumbent.number in slow else incumbent
    if small := [one.milliseconds for one in latencies.values() if fitting.aim.admits(0, one.megabytes)]:
        raise too_slow(fitting.aim.max_latency_ms or math.inf, min(small))
    if latencies:
        least = min(latency.megabytes or 0 for latency in latencies.values())
        raise UserError(f"No network met --max-size-mb: the smallest file takes {least:.2g} MB. Raise the limit.")
    raise UserError(
        "The stored trials need backbones that cannot be had now: run again with the network, or more --time."
    )


def hold_finals(
    fitting: Fitting,
    plan: FinalsPlan,
    finalists: list[Trial],
    latencies: dict[int, Latency],
    seed: int,
    deadline: float,
) -> tuple[list[Candidate], Images]:
    """The finalists whose every run completed, best first."""
    rows, dataset = fitting.subsets.search, fitting.subsets.dataset
    splits = [draw_folds(dataset, rows, plan.folds, derive_seed(seed, repeat)) for repeat in range(plan.repeats)]
    folds = np.zeros((plan.repeats, len(rows)), np.int64)
    for repeat, split in enumerate(splits):
        for index, fold in enumerate(split):
            folds[repeat, np.searchsorted(rows, fold)] = index
    runs, rounds = dict[int, Runs](), dict[int, int]()
    elastic = {quote.trial for quote in plan.finalists if quote.is_elastic and plan.rounds_share < 1}
    # Should time run out, it is for the least deserving. Frozen heads cost next to nothing, so they go first.
    for trial in sorted(finalists, key=lambda trial: not trial.params.frozen_extractor):
        params = FAMILIES[trial.params.family].repeated(trial)
        if trial.number in elastic:
            params = params.with_rounds(max(1, round(params.rounds * plan.rounds_share)))
        runs[trial.number] = submit_folds(fitting, params, folds, (seed, trial.number), deadline)
        rounds[trial.number] = params.rounds
    wait_for(
        fitting, f"Finals: {counted(len(runs), 'architecture')} on {sum(map(len, splits))} folds", [*runs.values()]
    )

    models = []
    for trial in finalists:
        if (logits := joined_logits(runs[trial.number], folds, len(dataset.classes))) is None:
            continue
        seen, first, latency = rows[folds[0] != 0], runs[trial.number][0].result(), latencies[trial.number]
        assert first.weights is not None
        training = note("first_fold", images=len(seen))
        models.append(Candidate(trial, latency, first.weights, len(seen), first.outcome.images_seen, training, seen))
        fitting.calibrate(models[-1], logits, rows)
        models[-1].out_of_fold = softmax(logits.astype(np.float64), models[-1].temperature)

    if elastic:
        fitting.watcher.note(note("finals_shortened", share=plan.rounds_share))
    if dropped := len(plan.finalists) - len(models):
        fitting.watcher.note(note("finalists_dropped", count=dropped))
    labels, groups = dataset.labels[rows].tolist(), dataset.groups[rows].tolist()
    images = Images(labels=labels, groups=groups, folds=folds.tolist(), rounds=rounds)
    judge = replace(finals_judge(fitting.data, fitting.aim, images), min_recall=fitting.aim.min_recall)

    def order(model: Candidate) -> tuple[float, float]:
        predicted, confidences = finals_answers(fitting.subsets, fitting.aim.min_recall, model)
        return -round(judge.estimate(np.array(confidences or predicted)).value, 12), model.loss

    return sorted(models, key=order), images


def finals_answers(subsets: Subsets, min_recall: float | None, model: Candidate) -> tuple[list, list]:
    """The classes that it gave out of fold, and under `--min-recall` its confidences in the positive one."""
    if model.out_of_fold is None:
        return [], []
    if not min_recall:
        return model.out_of_fold.argmax(axis=2).tolist(), []
    is_positive = subsets.dataset.labels[subsets.search] == subsets.positive
    misses, confidences = misses_allowed(is_positive.sum(), min_recall), model.out_of_fold[..., subsets.positive]
    thresholds = [threshold_for_misses(own, is_positive, misses) for own in confidences]
    predicted = [decide(repeat, subsets.positive, at) for repeat, at in zip(model.out_of_fold, thresholds, strict=True)]
    return np.array(predicted).tolist(), confidences.tolist()
