"""One study in MLflow: an experiment, a parent run, and a child run for each trial."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run, ViewType
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID, MLFLOW_RUN_NAME

from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.summary import Benchmark, Summary
from bench.tracking import run_contents as contents
from bench.tracking.backlog import Begin
from bench.tracking.local_files import sharing_weights
from bench.tracking.saved_view import VARIED_TAG, publish_view
from bench.tracking.settings import uploading

_PAGE = 250
NOT_APPLICABLE = "n/a"
_STUDY_FILES = ("report.html", "ranking.csv", "ranking.md", "trials.csv", "summary.json", "study.toml")


@dataclass
class _Child:
    run_id: str
    whole: bool = False
    """The status is written last, so a run that is not RUNNING has everything."""
    ranked: bool = False
    params: dict[str, str] = field(default_factory=dict)


class StudyRuns:
    """Starts from what the store holds, and restores what was deleted there, since that refuses writes."""

    def __init__(self, client: MlflowClient, study: Begin, artifact_location: str | None) -> None:
        self.client = client
        self._name = study.name[:200]
        self.experiment_id = self._open_experiment(artifact_location)
        self._open_parent(study)
        self._children = self._find_children()
        self._param_names = {name for child in self._children.values() for name in child.params}
        self._fill_gaps()

    def log_trial(self, trial: Trial) -> None:
        child = self._children.get(trial.number)
        if child and child.whole:
            return
        if self._finished:
            self._mark_unfinished()
        if child is None:
            tags = {MLFLOW_PARENT_RUN_ID: self.parent_id, **contents.trial_tags(trial)}
            started = contents.milliseconds(trial.started)
            run = self.client.create_run(self.experiment_id, started, tags, contents.trial_name(trial))
            child = self._children[trial.number] = _Child(run.info.run_id)
        own = contents.trial_params(trial)
        child.params = dict.fromkeys(self._param_names, NOT_APPLICABLE) | own
        self.client.log_batch(child.run_id, contents.trial_metrics(trial), contents.as_params(child.params))
        self.client.set_terminated(child.run_id, contents.STATUSES[trial.state], contents.milliseconds(trial.ended))
        child.whole = True
        if own.keys() - self._param_names:
            self._param_names.update(own)
            self._fill_gaps()

    def _fill_gaps(self) -> None:
        """Gives each trial the others' parameters. The UI plots a missing word as "unknown", and invents a number."""
        for child in self._children.values():
            if child.whole and (gaps := dict.fromkeys(self._param_names - child.params.keys(), NOT_APPLICABLE)):
                self.client.log_batch(child.run_id, params=contents.as_params(gaps))
                child.params |= gaps

    def _varied_params(self) -> dict[str, bool]:
        """Each with whether every trial has it."""
        names = sorted(self._param_names.difference(contents.OF_THE_RUN))
        values = {name: {one.params.get(name, NOT_APPLICABLE) for one in self._children.values()} for name in names}
        return {name: NOT_APPLICABLE not in own for name, own in values.items() if len(own - {NOT_APPLICABLE}) > 1}

    def log_result(self, summary: Summary, folder: StudyFolder) -> None:
        finalists = {entry.trial: entry for entry in summary.ranking if entry.status == "finalist" or entry.rank == 1}
        for number, child in self._children.items():
            if entry := finalists.get(number):
                tags = contents.as_tags({"standing": contents.standing(entry, summary)})
                self.client.log_batch(child.run_id, contents.result_metrics(entry, summary), tags=tags)
            elif child.ranked:
                self.client.set_tag(child.run_id, "standing", "former finalist")
            child.ranked |= number in finalists
        for baseline in summary.baselines:
            if baseline.trial is not None and (run_id := self.run_of(baseline.trial)):
                self.client.log_batch(run_id, contents.result_metrics(baseline, summary))
        for _, benchmarks in groupby(summary.benchmarks, lambda one: (one.device, one.trial)):
            self._log_benchmarks(list(benchmarks))
        tags = contents.as_tags(contents.study_tags(summary) | {VARIED_TAG: json.dumps(self._varied_params())})
        self.client.log_batch(self.parent_id, contents.result_metrics(summary.best, summary), tags=tags)
        publish_view(self.client, self.client.get_run(self.parent_id))
        with uploading():
            for name in _STUDY_FILES:
                if (folder.path / name).is_file():
                    self.client.log_artifact(self.parent_id, str(folder.path / name))
        if folder.best.is_dir():
            self._upload_winner(folder.best)

    def _log_benchmarks(self, benchmarks: list[Benchmark]) -> None:
        """Those of one model on one device, as a child run."""
        first = benchmarks[0]
        key = hashlib.sha256(f"{self.parent_id} {first.trial} {first.device}".encode()).hexdigest()[:32]
        if run := next(self._search(f"tags.benchmark_key = '{key}'"), None):
            self._restore(run)
        else:
            tags = {MLFLOW_PARENT_RUN_ID: self.parent_id, "benchmark_key": key, "kind": "benchmark"}
            tags |= {"benchmarked_trial": str(first.trial), "architecture": first.architecture, "device": first.device}
            run = self.client.create_run(self.experiment_id, None, tags, f"#{first.trial} on {first.device}"[:200])
        self.client.log_batch(run.info.run_id, [one for row in benchmarks for one in contents.benchmark_metrics(row)])
        self.client.set_terminated(run.info.run_id)

    def _upload_winner(self, best: Path) -> None:
        """Once, so that a try which is cut short later on does not start over."""
        digest = hashlib.sha256()
        for file in sorted(best.iterdir()):
            digest.update(file.read_bytes())
        parent = self.client.get_run(self.parent_id)
        if parent.data.tags.get("best_digest") != digest.hexdigest():
            with uploading(), sharing_weights(best, parent.info.artifact_uri, best.name):
                self.client.log_artifacts(self.parent_id, str(best), best.name)
            self.client.set_tag(self.parent_id, "best_digest", digest.hexdigest())

    def run_of(self, trial: int) -> str | None:
        return self._children[trial].run_id if trial in self._children else None

    def mark_finished(self) -> None:
        self._mark_parent("FINISHED", self._name)

    def _mark_unfinished(self) -> None:
        # Never RUNNING: a killed process could not take that back.
        self._mark_parent("KILLED", f"{self._name} (unfinished)")

    def _mark_parent(self, status: str, name: str) -> None:
        self.client.set_tag(self.parent_id, MLFLOW_RUN_NAME, name)
        self.client.set_terminated(self.parent_id, status)
        self._finished = status == "FINISHED"

    def _open_experiment(self, artifact_location: str | None) -> str:
        experiment = self.client.get_experiment_by_name(self._name)
        if experiment is None:
            # Without its kind, the UI opens an experiment on the pages for language models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(self._name, artifact_location, tags)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:
            self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id

    def _open_parent(self, study: Begin) -> None:
        key = hashlib.sha256(study.study_id.encode()).hexdigest()[:32]  # Needs no quoting in a filter.
        parent = next(self._search(f"tags.study_key = '{key}'"), None)
        if parent is None:
            parent = self.client.create_run(self.experiment_id, None, {"study_key": key, "kind": "study"}, self._name)
        self.parent_id: str = parent.info.run_id
        self._restore(parent)
        self._finished = parent.info.status == "FINISHED"
        if not self._finished:
            self._mark_unfinished()
            publish_view(self.client, parent)
        self.client.log_batch(self.parent_id, tags=contents.as_tags(study.tags))

    def _find_children(self) -> dict[int, _Child]:
        children: dict[int, _Child] = {}
        for run in self._search(f"tags.`{MLFLOW_PARENT_RUN_ID}` = '{self.parent_id}' AND tags.trial != ''"):
            number, whole = int(run.data.tags["trial"]), run.info.status != "RUNNING"
            if number not in children:
                self._restore(run)
                children[number] = _Child(run.info.run_id, whole, "standing" in run.data.tags, run.data.params)
            elif run.info.lifecycle_stage == LifecycleStage.ACTIVE:
                # A server can carry out a request after it has timed out and been sent again.
                self.client.set_terminated(run.info.run_id, "KILLED")
                self.client.delete_tag(run.info.run_id, "trial")
                self.client.delete_run(run.info.run_id)
        return children

    def _restore(self, run: Run) -> None:
        if run.info.lifecycle_stage == LifecycleStage.DELETED:
            self.client.restore_run(run.info.run_id)

    def _search(self, condition: str) -> Iterator[Run]:
        """Runs that have ended come before those that have not."""
        token = None
        while True:
            page = self.client.search_runs([self.experiment_id], condition, ViewType.ALL, _PAGE, ["end_time"], token)
            yield from page
            if not (token := page.token):
                return
