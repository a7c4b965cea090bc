"""Fills a suite's table, a dataset at a time. Each column is stored when it ends."""

import math
import time
from contextlib import closing
from dataclasses import replace
from functools import cached_property

import numpy as np

from bench.config.options import Options
from bench.config.params import Params
from bench.report.notes import words
from bench.schedule.budget import CLOSING_SECONDS, Budget
from bench.schedule.prices import Prices
from bench.schedule.suite import COLUMN_WEIGHT, column_seconds
from bench.search.cross_training import CrossTraining
from bench.search.nominees import Searched, carried, leaders, nominate
from bench.search.watcher import Watcher
from bench.store.manifest import Manifest, read_split
from bench.store.study_folder import StudyFolder
from bench.store.suite import Nominee, SuiteRecord, TableColumn, digest
from bench.store.trials import read_trials
from bench.study.own_code import recall_code
from bench.study.run import start_pool
from bench.study.setup import equip
from bench.study.stored_data import same_data
from bench.system.notation import counted
from bench.workers.jobs import Hardware
from bench.workers.pool import Pool

WORTH_MEASURING_AGAIN = 1.5
"""Times the budget that a stored column had."""


def fill_table(
    record: SuiteRecord,
    folders: list[StudyFolder],
    options: Options,
    deadline: float,
    is_resumed: bool,
    watcher: Watcher,
) -> None:
    """`deadline` is the command's, in Unix time."""
    results, names = folders[0].path.parent, [folder.path.name for folder in folders]
    with closing(start_pool(options)) as pool:
        studies = [Searched(one.path.name, Manifest.read(one), one.read_summary(), read_trials(one)) for one in folders]
        for folder, study in zip(folders, studies, strict=True):
            for entry in leaders(study.summary):
                recall_code(entry.params, folder)
        nominees = nominate(studies)
        by_data: dict[str, list[Searched]] = {}
        for study in studies:
            by_data.setdefault(study.manifest.data.fingerprint, []).append(study)
        datasets = {_basis(alike, nominees, options): alike for alike in by_data.values()}
        columns = {column.basis: column for column in record.columns if column.basis in datasets}
        record = record.changed(nominees=nominees, nominated_from={s.name: s.summary.run.finished for s in studies})
        measurer = _Measurer(options, pool, deadline, watcher)

        def is_due(basis: str) -> bool:
            if not (column := columns.get(basis)) or column.holes:
                return True
            offered = measurer.budget(len(datasets))[0].core_seconds
            return not is_resumed and offered >= WORTH_MEASURING_AGAIN * column.core_seconds

        def store(**changes: object) -> None:
            ordered = [columns[basis] for basis in datasets if basis in columns]
            record.changed(columns=ordered, **changes).write(results, names)

        due = list(filter(is_due, datasets))
        for done, basis in enumerate(due):
            column = measurer.measure(datasets[basis], nominees, basis, len(due) - done)
            columns[basis] = min(column, columns.get(basis, column), key=lambda one: one.holes)
            store()
            measured = sum(not attempt.gap for attempt in columns[basis].attempts)
            watcher.say(f"{column.name}: measured {measured} of {counted(len(nominees), 'architecture')}.")
        store(unfinished=None)


def _wanted(study: Searched, nominees: list[Nominee]) -> list[Params]:
    return [carried(nominee.params, study) for nominee in nominees]


def _basis(alike: list[Searched], nominees: list[Nominee], options: Options) -> str:
    """Cells are comparable only if they were measured together, so a new nominee renews every column."""
    manifest = alike[0].manifest
    terms = manifest.search_images, manifest.aim.model_dump(exclude={"tolerance"}), options.device, options.precision
    return digest([study.manifest.id for study in alike], _wanted(alike[0], nominees), terms)


class _Measurer:
    def __init__(self, options: Options, pool: Pool, deadline: float, watcher: Watcher) -> None:
        self._options, self._pool, self._deadline, self._watcher = options, pool, deadline, watcher
        self._prices: Prices | None = None
        """Shared, since one study may not have timed a family that another has."""

    @cached_property
    def _hardware(self) -> Hardware:
        return self._pool.open()

    def budget(self, columns_left: int) -> tuple[Budget, float]:
        """For the next column, with the Unix time at which it is cut off."""
        now, workers = time.time(), self._pool.slots()
        if self._deadline == math.inf:
            whole = Budget.plan(math.inf, self._options.trials, workers)
            return replace(whole, core_seconds=COLUMN_WEIGHT * whole.core_seconds), math.inf
        planned, most = column_seconds(max(0.0, self._deadline - CLOSING_SECONDS - now), columns_left)
        return Budget(now + planned, None, planned * workers), now + most

    def measure(self, alike: list[Searched], nominees: list[Nominee], basis: str, columns_left: int) -> TableColumn:
        study, hardware = alike[0], self._hardware
        budget, cut_off = self.budget(columns_left)
        manifest, watcher = study.manifest, _Relay(self._watcher, study.name)
        folders = [StudyFolder(self._options.results.expanduser() / one.name) for one in alike]
        dataset = same_data(manifest, folders[0], watcher.progress, "The suite needs it", "run it with other --results")
        split, *others = map(read_split, folders)
        # Another study of this data may have drawn another test set.
        tested = np.concatenate([one.test for one in (split, *others)])
        split = replace(
            split, train=np.setdiff1d(split.train, tested), validation=np.setdiff1d(split.validation, tested)
        )
        fitting, costs = equip(manifest, dataset, split, self._pool, hardware, budget, watcher)
        self._prices = self._prices or costs.prices
        training = CrossTraining(fitting, replace(costs, prices=self._prices), cut_off, words)
        attempts, images, allowance = training.run(_wanted(study, nominees), study.trials)
        return TableColumn(
            studies=[one.name for one in alike],
            basis=basis,
            data=manifest.data,
            aim=manifest.aim,
            device=hardware.name,
            core_seconds=budget.core_seconds,
            allowance=allowance,
            uses_clock=budget.uses_clock,
            images=images,
            attempts=attempts,
        )


class _Relay(Watcher):
    """Passes on the progress, and not the notes, which speak of a study's own finals."""

    def __init__(self, watcher: Watcher, name: str) -> None:
        super().__init__()
        self._watcher, self._name = watcher, name

    def progress(self, activity: str, done: int, total: int) -> None:
        self._watcher.progress(f"On {self._name}. {activity}", done, total)
