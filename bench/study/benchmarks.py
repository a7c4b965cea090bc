"""Gives the timings of a study's models to its report and to MLflow."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bench.export.benchmark import Timing
from bench.predict.model import Model
from bench.report.files import rewrite_reports
from bench.store.benchmarks import add_benchmarks
from bench.store.manifest import Manifest
from bench.store.study_folder import StudyFolder, locked
from bench.store.summary import Benchmark
from bench.store.trials import read_trials
from bench.study.inputs import now
from bench.study.stages import MLFLOW_PATIENCE_SECONDS
from bench.system.addresses import DATABASE_FILE, OFF
from bench.system.errors import UserError
from bench.tracking.mirror import Mirror


def study_of(model: Model, results: Path) -> StudyFolder | None:
    """The study that holds the folder, or the one in `results` that it was exported from."""
    about = model.description
    for home in (*model.folder.resolve().parents[:2], results / Path(about.study).name):
        folder = StudyFolder(home)
        with suppress(UserError):
            # The mean is that of the training split, so it tells a study from one remade with another seed.
            data = Manifest.read(folder).data
            is_same_data = (data.fingerprint, data.mean) == (about.fingerprint, about.blueprint.mean)
            if is_same_data and (about.trial, about.architecture) in [
                (trial.number, trial.params.architecture) for trial in read_trials(folder)
            ]:
                return StudyFolder(home.resolve())
    return None


def as_benchmarks(model: Model, timings: list[Timing]) -> list[Benchmark]:
    about, when = model.description, now()
    return [
        Benchmark(trial=about.trial, architecture=about.architecture, measured=when, **t._asdict()) for t in timings
    ]


def record(folder: StudyFolder, new: list[Benchmark], tracking_uri: str | None, warn: Callable[[str], None]) -> None:
    with locked(folder):
        tolerance = folder.read_summary().tolerance
        add_benchmarks(folder, new)
        summary, trials = rewrite_reports(folder, tolerance)
        # Another address is not stored with its credentials, and no second store is begun in its place.
        is_local = "--tracking-uri" not in summary.run.command and (folder.path.parent / DATABASE_FILE).exists()
        if not (is_local or tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")):
            if f"--tracking-uri {OFF}" not in summary.run.command:
                warn("MLflow gets these timings with the study's next run, or with `benchmark --tracking-uri`.")
            return
        with Mirror(folder, tracking_uri) as mirror:
            mirror.begin(Manifest.read(folder).id, summary.name, {"fingerprint": summary.data.fingerprint}, trials)
            mirror.finish(summary)
            if warning := mirror.close(MLFLOW_PATIENCE_SECONDS):
                warn(warning)
