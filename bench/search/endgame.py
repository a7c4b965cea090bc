"""Plans what follows the search: who goes to the finals, on how many folds, and the time to keep for it all."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from bench.records import Trial
from bench.search.budget import solo_speed
from bench.search.features import Extractor
from bench.search.workbench import MIN_TEST_IMAGES, Workbench

MIN_FINALISTS, MAX_FINALISTS, MAX_OF_ONE_EXTRACTOR, CANDIDATES = 4, 6, 2, 40
FOLDS_AND_REPEATS = ((5, 3), (5, 2), (5, 1), (4, 1), (3, 1))
FINALS_SHARE, LAST_FIT_SHARE, WINNERS_TEST_SHARE = 0.27, 0.33, 0.08
CONTENDING_LOSS = 2.0
"""A trial with more than this many times the best loss is not expected to win."""
SECONDS_A_JOB = 0.02
SECONDS_TO_SHIP_A_BACKBONE, SECONDS_TO_CONVERT_A_BACKBONE = 0.5, 2.0


@dataclass(frozen=True)
class FinalsPlan:
    finalists: list[Trial]
    """In the order in which they deserve the time."""
    folds: int
    repeats: int
    seconds: float
    """On the clock, with all workers."""


def candidates(bench: Workbench, ranked: list[Trial]) -> list[Trial]:
    """The incumbent, the best, the other family's best, the smallest that is nearly as good, and the rest by loss."""
    usable: list[Trial] = []
    taken: Counter[Extractor] = Counter()
    for trial in ranked:
        if trial.params.family == "pretrained":
            extractor = Extractor.of(trial.params)
            is_crowded = trial.params.uses_frozen_features and taken[extractor] >= MAX_OF_ONE_EXTRACTOR
            if is_crowded or not can_train(bench, trial):
                continue
            taken[extractor] += trial.params.uses_frozen_features
        usable.append(trial)
    incumbent = [trial for trial in [bench.incumbent] if trial and can_train(bench, trial)]
    if not usable:
        return incumbent
    best = usable[0]
    other_family = [trial for trial in usable if trial.params.family != best.params.family][:1]
    floor = _score(bench, best) - bench.aim.tolerance / 100
    near = [trial for trial in usable[:CANDIDATES] if _score(bench, trial) >= floor]
    smallest = min(near, key=lambda trial: _operations(bench, trial))
    chosen = [*incumbent, best, *other_family, smallest, *usable[:CANDIDATES]]
    return list({trial.number: trial for trial in chosen}.values())


def can_train(bench: Workbench, trial: Trial) -> bool:
    return trial.params.family == "cnn" or bench.features.has(Extractor.of(trial.params), bench.search_rows)


def plan_finals(bench: Workbench, ordered: list[Trial], core_seconds: float) -> FinalsPlan:
    """Takes candidates while they fit on the fewest folds, then as many folds and repeats as fit."""
    finalists: list[Trial] = []
    for trial in ordered[: 2 * MAX_FINALISTS]:
        # Beyond the first few, which include the other family's best, a place is for those that may win.
        if len(finalists) >= MIN_FINALISTS and trial.loss > CONTENDING_LOSS * ordered[0].loss:
            continue
        needed = bench.workers * _clock_seconds(bench, [*finalists, trial], *FOLDS_AND_REPEATS[-1])
        needed += testing_seconds(bench, [*finalists, trial]) - testing_seconds(bench, ordered[:1])
        is_owed = not bench.budget.uses_clock and len(finalists) < 2
        if len(finalists) < MAX_FINALISTS and (needed <= core_seconds or is_owed):
            finalists.append(trial)
        elif not finalists:
            break
    for folds, repeats in FOLDS_AND_REPEATS:
        seconds = _clock_seconds(bench, finalists, folds, repeats)
        if seconds * bench.workers <= core_seconds:
            break
    return FinalsPlan(finalists, folds, repeats, seconds)


def in_running_order(finalists: list[Trial]) -> list[Trial]:
    """Should time run out, it is for the least deserving. Frozen heads cost next to nothing, so they go first."""
    return sorted(finalists, key=lambda trial: not trial.params.uses_frozen_features)


def fold_seconds(bench: Workbench, trial: Trial, folds: int) -> float:
    return bench.seconds_like(trial, len(bench.search_rows) * (folds - 1) // folds) + SECONDS_A_JOB


def seconds_for_finals(bench: Workbench, trial: Trial) -> float:
    """The time whose share for the finals would hold this trial's."""
    return _clock_seconds(bench, [trial], *FOLDS_AND_REPEATS[-1]) / FINALS_SHARE


def test_seconds(bench: Workbench, extractor: Extractor) -> float:
    """The core-seconds of the least that a backbone may be tested on, and of the images that set its threshold."""
    return bench.features.seconds(extractor, np.concatenate([bench.least_test_rows, bench.held_back]), exact=True)


def testing_seconds(bench: Workbench, trials: list[Trial]) -> float:
    """The same for these trials together. A cnn is cheap enough to be planned on the whole test split."""
    frozen = {Extractor.of(trial.params) for trial in trials if trial.params.uses_frozen_features}
    seconds = sum(test_seconds(bench, extractor) for extractor in frozen)
    for trial in trials:
        images = len(bench.split.test) if trial.params.family == "cnn" else min(len(bench.split.test), MIN_TEST_IMAGES)
        if not trial.params.uses_frozen_features:
            whole = images * image_test_seconds(bench, trial)
            seconds += min(whole, max(0.03 * bench.budget.core_seconds, whole * MIN_TEST_IMAGES / images))
            seconds += whole * len(bench.held_back) / images
    return seconds


def further_test_seconds(bench: Workbench, winner: Trial) -> float:
    """On the clock, beyond the least: a long study should not end on the test score of a short one."""
    if not bench.budget.uses_clock:
        return 0.0
    whole = len(bench.split.test) * image_test_seconds(bench, winner)
    wanted = min(whole, WINNERS_TEST_SHARE * bench.budget.core_seconds) - testing_seconds(bench, [winner])
    return max(0.0, min(wanted / bench.workers, bench.budget.seconds_left / 4))


def image_test_seconds(bench: Workbench, trial: Trial) -> float:
    params, test = trial.params, bench.split.test
    decoding = bench.dataset.decode_seconds(params.image_size, test) / len(test) * bench.workers
    if params.family == "cnn":
        return bench.costs.prediction(params, bench.trained_size(params), 1) + decoding * bench.budget.uses_clock
    return bench.features.image_seconds(Extractor.of(params), exact=True) + decoding * bench.budget.uses_clock


def closing_seconds(bench: Workbench, trials: list[Trial], winner: Trial | None = None) -> float:
    """On the clock, after the last fit: the test scores, the model folders, and the ONNX file of whichever may win."""
    backbones = [trial for trial in trials if trial.params.family == "pretrained"]
    converts_a_backbone = winner in backbones if winner else bool(backbones)
    return (
        1.1 * testing_seconds(bench, trials) / bench.workers
        + SECONDS_TO_SHIP_A_BACKBONE * len(backbones)
        + SECONDS_TO_CONVERT_A_BACKBONE * converts_a_backbone
        + 0.5
    )


def last_fit_seconds(bench: Workbench, trials: list[Trial]) -> float:
    """On the clock: enough for whichever of these may win, up to a share of the budget."""
    threads, longest = bench.dispatcher.pool.solo_threads(), 0.0
    for trial in trials:
        if trial.loss <= CONTENDING_LOSS * trials[0].loss:
            seconds = 2.2 * bench.seconds_like(trial, len(bench.all_rows)) / solo_speed(threads)
            if trial.params.family == "pretrained":
                seconds += bench.features.seconds(Extractor.of(trial.params), bench.all_rows) / bench.workers
            else:
                seconds += bench.dataset.decode_seconds(trial.params.image_size, bench.all_rows)
            longest = max(longest, seconds)
    return min(longest, LAST_FIT_SHARE * bench.budget.core_seconds / bench.workers)


def reserved_seconds(bench: Workbench, ranked: list[Trial], holds_finals: bool = True) -> float:
    """On the clock, for all that follows the search if it ended with this ranking."""
    ordered = candidates(bench, ranked)
    plan = plan_finals(bench, ordered if holds_finals else [], FINALS_SHARE * bench.budget.core_seconds)
    trials = plan.finalists or ordered[:1]
    timing = sum(0.1 + 5 * (trial.timing.busy_latency_ms or 0) / 1000 for trial in trials if trial.timing)
    training = 1.05 * plan.seconds + last_fit_seconds(bench, trials if holds_finals else [])
    return timing + training + closing_seconds(bench, trials)


def _clock_seconds(bench: Workbench, finalists: list[Trial], folds: int, repeats: int) -> float:
    ends = [0.0] * bench.workers
    for trial in in_running_order(finalists):
        seconds = fold_seconds(bench, trial, folds)
        for _ in range(folds * repeats):
            heapq.heapreplace(ends, ends[0] + seconds)
    return max(ends)


def _score(bench: Workbench, trial: Trial) -> float:
    return trial.scores.of(bench.aim.metric) if trial.scores else -math.inf


def _operations(bench: Workbench, trial: Trial) -> float:
    """Stands for latency, which would let the clock into the choice."""
    params = trial.params
    multiplies = float(bench.trained_size(params).multiplies)
    if params.family == "pretrained":
        probe = bench.features.probes[params.backbone]
        multiplies += probe.flops / 2 * (params.image_size / probe.image_size) ** 2
    return multiplies
