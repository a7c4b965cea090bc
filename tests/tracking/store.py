"""Writing to a store in this process, and reading what it holds."""

import mlflow
from mlflow import MlflowClient

from bench.tracking import database
from bench.tracking.backlog import Backlog, Begin
from bench.tracking.writer import Writer


def write(folder, *messages, study_id="first", name="walls", tags=None):
    """What one invocation's writing process does."""
    writer, backlog = Writer(folder.path, ""), Backlog()
    for message in (Begin(study_id, name, tags or {}), *messages):
        backlog.add(message)
    while not writer.has_written(backlog):
        writer.write_next(backlog)
    writer.close()
    mlflow.set_tracking_uri(None)


def address(folder):
    return database.address_of(folder.path.parent / "mlflow.db")


class Store(MlflowClient):
    @classmethod
    def of(cls, folder):
        return cls(address(folder))

    def runs(self, condition="", name="walls"):
        experiment = self.get_experiment_by_name(name)
        return self.search_runs([experiment.experiment_id], condition, order_by=["start_time"]) if experiment else []

    def parent(self, name="walls"):
        (parent,) = self.runs("tags.kind = 'study'", name)
        return parent

    def children(self, name="walls"):
        return self.runs("tags.kind != 'study'", name)

    def numbers(self, name="walls"):
        """Of the trials that have arrived whole."""
        return [int(run.data.tags["trial"]) for run in self.children(name) if run.info.status != "RUNNING"]

    def files(self, run):
        return sorted(file.path for file in self.list_artifacts(run.info.run_id))
