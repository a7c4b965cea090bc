"""Moves a backlog into MLflow, one step at a time. Any step can be repeated after a failure."""

from pathlib import Path

import mlflow
from mlflow import MlflowClient

from bench.store.study_folder import StudyFolder
from bench.system.addresses import ARTIFACTS_FOLDER, DATABASE_FILE
from bench.tracking import database
from bench.tracking.backlog import Backlog
from bench.tracking.champion import register_champion
from bench.tracking.study_runs import StudyRuns

_SERVER_SCHEMES = ("http:", "https:", "databricks")


class Writer:
    def __init__(self, folder: Path, uri: str) -> None:
        self._folder = StudyFolder(folder)
        self._uri = uri or database.address_of(folder.parent / DATABASE_FILE)
        self._artifacts: str | None = None
        self._runs: StudyRuns | None = None

    def connect(self) -> MlflowClient:
        if file := database.file_of(self._uri):
            database.prepare(file)
            self._artifacts = database.artifacts_of(file)
        elif not self._uri.startswith(_SERVER_SCHEMES):
            self._artifacts = (self._folder.path.parent / ARTIFACTS_FOLDER).as_uri()
        # The model registry finds a logged model through the global address.
        mlflow.set_tracking_uri(self._uri)
        return MlflowClient(self._uri)

    def has_written(self, backlog: Backlog) -> bool:
        return backlog.study is None or (self._runs is not None and not backlog.trials and not backlog.summary)

    def write_next(self, backlog: Backlog) -> bool:
        """Returns whether the backlog got shorter."""
        assert backlog.study is not None
        # Put back only on success: after a failure, only the store knows what arrived.
        runs, self._runs = self._runs, None
        if runs is None:
            self._runs = StudyRuns(self.connect(), backlog.study, self._artifacts)
            return self.has_written(backlog)
        if backlog.trials:
            trial = backlog.take_turn()
            runs.log_trial(trial)
            del backlog.trials[trial.number]
        elif summary := backlog.summary:
            runs.log_result(summary, self._folder)
            register_champion(runs, summary, self._folder.best)
            runs.mark_finished()
            backlog.summary = None
        self._runs = runs
        return True

    def close(self) -> None:
        database.close_connections()
