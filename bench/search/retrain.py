"""A model folder for a trial whose weights were not kept, or had no last fit."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from bench.errors import UserError
from bench.export.bundle import read_description, write_model
from bench.progress import Progress
from bench.records import Trial
from bench.search.budget import Budget
from bench.search.conclusion import model_of_trial
from bench.search.cost import CostModel
from bench.search.finals import Model, measure_latency
from bench.search.last_fit import fit_again
from bench.search.listed import prepare
from bench.search.manifest import Manifest, as_when_stored, count_test_use, read_split
from bench.search.operating_point import set_threshold
from bench.search.shipping import assemble, describe
from bench.search.store import read_trials
from bench.search.testing import score_on_test
from bench.search.workbench import NO_ROWS, Workbench
from bench.search.workers.local import LocalPool
from bench.seeds import derive_seed
from bench.study_folder import StudyFolder, locked
from bench.watcher import Watcher


def retrain(folder: StudyFolder, trial: int, into: Path, progress: Progress) -> None:
    """Trains it again with its own seed and images, scores it on the test split, and fills the folder `into`."""
    with _reopened(folder, trial, progress) as (bench, record):
        _test_and_write(bench, folder, model_of_trial(bench, record, measure_latency(bench, record), None), into)


def give_last_fit(folder: StudyFolder, trial: int, images: int, into: Path, progress: Progress) -> None:
    """The same for a finalist that the study had no time to train as it trained the winner, on so many images."""
    with _reopened(folder, trial, progress) as (bench, record):
        kept = read_description(folder.kept_model(trial))
        model = Model(record, kept.latency or measure_latency(bench, record), b"", 0, 0, "", NO_ROWS, kept.temperature)
        rows = bench.sample(np.setdiff1d(bench.all_rows, bench.held_back), images)
        fit_again(bench, [model], rows, derive_seed(bench.seed, "export"))
        if not model.weights:
            raise UserError(f"The training of trial {trial} failed: --trial {trial} exports its stored weights.")
        _test_and_write(bench, folder, model, into)


@contextmanager
def _reopened(folder: StudyFolder, trial: int, progress: Progress) -> Iterator[tuple[Workbench, Trial]]:
    with locked(folder):
        manifest, trials = Manifest.read(folder), read_trials(folder)
        record = next((stored for stored in trials if stored.number == trial), None)
        if record is None:
            raise UserError(f"The study '{manifest.name}' has no trial {trial}: trials.csv lists them.")
        source = Path(manifest.data.source)
        unusable = UserError(
            f"Trial {trial} must be trained again, but the data in {source} has changed or gone since the study: "
            "restore it, or export a finalist's stored weights with --trial."
        )
        if not source.exists():
            raise unusable
        with closing(LocalPool(None, "auto", "auto")) as pool:
            dataset = as_when_stored(manifest.load_data(source, progress), manifest, folder, progress)
            if dataset.fingerprint != manifest.data.fingerprint:
                raise unusable
            dataset.scale_by(manifest.data.audit.brightness)
            run = manifest.run.model_copy(update={"precision": pool.open().precision})
            watcher = Watcher()
            watcher.progress = progress  # type: ignore[method-assign, assignment]
            here, budget = manifest.model_copy(update={"run": run}), Budget.plan(math.inf, len(trials), pool.slots())
            bench = Workbench(here, dataset, read_split(folder), pool, budget, CostModel(), watcher)
            prepare(bench, record.params)
            yield bench, record


def _test_and_write(bench: Workbench, folder: StudyFolder, model: Model, into: Path) -> None:
    set_threshold(bench, model)
    count_test_use(folder)
    description = describe(bench, model, score_on_test(bench, [model])[0])
    write_model(into, description, bench.dispatcher.result(assemble(bench, model)))
