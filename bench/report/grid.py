"""Every cell of a grid: its mean over the seeds, and how far it is behind the leading cell."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from bench.config.params import Params
from bench.search.judging import finals_judge
from bench.stats.intervals import Judge
from bench.store.manifest import Manifest
from bench.store.outcome import GridRecord
from bench.store.records import Trial
from bench.store.summary import GridCell, GridSummary

PEERS = 10
"""The leading cells, from which the variance between seeds is pooled."""

Runs = dict[int, Trial]
"""By repeat."""


def summarise_grid(manifest: Manifest, record: GridRecord, trials: list[Trial]) -> GridSummary | None:
    cells: dict[Params, Runs] = defaultdict(dict)
    for trial in trials:
        if trial.predicted and trial.repeat is not None:
            cells[trial.params][trial.repeat] = trial
    if not cells:
        return None

    def judge(seeds: int) -> Judge:
        """Each seed is one run, which predicts all the images."""
        folds = [[0] * len(record.validation.labels)] * seeds if seeds > 1 else None
        return finals_judge(manifest.data, manifest.aim, record.validation.changed(folds=folds))

    scores = {params: judge(1).estimate(_answers(runs, sorted(runs))).value for params, runs in cells.items()}
    losses = {params: fmean(trial.loss for trial in runs.values()) for params, runs in cells.items()}
    ranked = sorted(cells, key=lambda params: (-round(scores[params], 9), losses[params]))

    def peers(repeats: list[int]) -> list[np.ndarray]:
        return [_answers(cells[one], repeats) for one in ranked[:PEERS] if cells[one].keys() >= set(repeats)]

    def cell(params: Params) -> GridCell:
        runs, leader, gap = cells[params], cells[ranked[0]], None
        if runs is not leader and (shared := sorted(runs.keys() & leader.keys())):
            pair, pairs = (_answers(leader, shared), _answers(runs, shared)), len(cells) * (len(cells) - 1) // 2
            gap = judge(len(shared)).difference(*pair, pairs, peers(shared))
        return GridCell(
            params=params,
            seeds=len(runs),
            score=judge(len(runs)).score(_answers(runs, sorted(runs)), peers(sorted(runs))),
            behind_leader=gap,
            loss=losses[params],
            train_seconds=fmean(trial.timing.train_seconds for trial in runs.values() if trial.timing),
            latency=record.latencies.get(params.architecture),
            parameter_count=next(iter(runs.values())).parameter_count,
        )

    return GridSummary(
        axes=record.axes,
        planned=record.cells,
        repeats=record.repeats,
        images=len(record.validation.labels),
        cells=list(map(cell, ranked)),
    )


def _answers(runs: Runs, repeats: list[int]) -> np.ndarray:
    return np.array([runs[repeat].predicted for repeat in repeats])
