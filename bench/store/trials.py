"""The record of a study's trials, in Optuna's own SQLite format: one Optuna study a family.

A trial is written once, whole, when it ends. So a killed run leaves nothing RUNNING and nothing half stored.
"""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.trial import TrialState

from bench.config.space import Domain
from bench.store.optuna_trials import as_optuna_trial
from bench.store.records import Trial
from bench.store.study_folder import NEW_STUDY, StudyFolder, damaged
from bench.system.atomic import atomic_path
from bench.system.errors import UserError

BALLAST_BYTES = 2**22


def read_trials(folder: StudyFolder) -> list[Trial]:
    # The study file is copied once the record has been made, and the record is made whole.
    if not (folder.database.exists() or folder.study_file.exists()):
        return []
    if not (folder.database.exists() and folder.database.stat().st_size):
        raise damaged(folder.database, NEW_STUDY)
    storage = _connect(folder.database)
    try:
        records = [
            Trial.model_validate(trial.user_attrs["record"])
            for study in storage.get_all_studies()
            for trial in storage.get_all_trials(study._study_id, deepcopy=False)
            if "record" in trial.user_attrs
        ]
    except (optuna.exceptions.StorageInternalError, sqlalchemy.exc.DatabaseError, ValueError) as error:
        raise damaged(folder.database, NEW_STUDY) from error
    finally:
        storage.engine.dispose()
    if {home.name for home in folder.finalists.glob("[0-9]*")} - {str(trial.number) for trial in records}:
        raise damaged(folder.database, NEW_STUDY)
    return sorted(records, key=lambda trial: trial.number)


class TrialStore:
    def __init__(self, folder: StudyFolder, trials: list[Trial]) -> None:
        self.trials = trials
        self.is_out_of_space = False
        """The trials that were running have been stored, but no more should start."""
        self._next_number = max((trial.number for trial in trials), default=-1) + 1
        if not folder.database.exists():
            with atomic_path(folder.database) as scratch:
                _connect(scratch).engine.dispose()
        self._storage = _connect(folder.database)
        self._studies: dict[str, optuna.Study] = {}
        # Deleted when the disk fills, to make room for the trials that are running then.
        self._ballast = folder.path / ".partial-ballast"
        self._ballast.write_bytes(os.urandom(BALLAST_BYTES))

    def reserve_numbers(self, count: int) -> None:
        self._next_number = max(self._next_number, count)

    def new_number(self) -> int:
        self._next_number += 1
        return self._next_number - 1

    def add(self, trial: Trial, searched: dict[str, Domain]) -> None:
        frozen = as_optuna_trial(trial, searched)
        if trial.state in ("failed", "cut_off"):
            frozen.state = TrialState.FAIL
        frozen.set_user_attr("record", trial.model_dump(exclude_none=False))
        frozen.datetime_start, frozen.datetime_complete = map(datetime.fromtimestamp, (trial.started, trial.ended))
        name = "baselines" if trial.baseline else trial.params.family
        try:
            self._study(name).add_trial(frozen)
        except optuna.exceptions.StorageInternalError as error:
            self.is_out_of_space = True
            if not self._ballast.exists():
                raise self.space_error() from error
            self._ballast.unlink()
            return self.add(trial, searched)
        self.trials.append(trial)
        return None

    def space_error(self) -> UserError:
        return UserError(
            f"The disk under {self._ballast.parent} is full or cannot be written. The {len(self.trials)} finished "
            "trials are stored: free some space, and the same command goes on."
        )

    def close(self) -> None:
        self._storage.engine.dispose()
        self._ballast.unlink(missing_ok=True)

    def _study(self, name: str) -> optuna.Study:
        if name not in self._studies:
            self._studies[name] = optuna.create_study(storage=self._storage, study_name=name, load_if_exists=True)
        return self._studies[name]


def _connect(file: Path) -> optuna.storages.RDBStorage:
    url = sqlalchemy.URL.create("sqlite", database=str(file.absolute())).render_as_string()
    try:
        storage = optuna.storages.RDBStorage(url, engine_kwargs={"connect_args": {"timeout": 60}})
    except (sqlalchemy.exc.DatabaseError, optuna.exceptions.StorageInternalError) as error:
        raise UserError(
            f"Cannot open {file} ({getattr(error, 'orig', error)}): check the disk, or restore the file."
        ) from error

    @sqlalchemy.event.listens_for(storage.engine, "connect")
    def tune(connection: Any, record: object) -> None:
        # With a write-ahead log, a reader such as optuna-dashboard never holds up the study.
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=NORMAL")

    storage.engine.dispose()
    return storage
