"""A model folder for a trial whose weights were not kept."""

import math
from contextlib import closing
from pathlib import Path

from bench.data.dataset import load_dataset
from bench.errors import UserError
from bench.export.bundle import write_model
from bench.progress import Progress
from bench.search.budget import Budget
from bench.search.conclusion import count_test_use, model_of_trial
from bench.search.cost import CostModel
from bench.search.finals import measure_latency
from bench.search.listed import prepare
from bench.search.manifest import Manifest, read_split
from bench.search.shipping import assemble, describe
from bench.search.store import read_trials
from bench.search.testing import score_on_test
from bench.search.workbench import Workbench
from bench.search.workers.local import LocalPool
from bench.study_folder import StudyFolder, locked
from bench.watcher import Watcher


def retrain(folder: StudyFolder, trial: int, into: Path, progress: Progress) -> None:
    """Trains it again with its own seed and images, scores it on the test split, and fills the folder `into`."""
    with locked(folder):
        manifest = Manifest.read(folder)
        record = next((stored for stored in read_trials(folder) if stored.number == trial), None)
        if record is None:
            raise UserError(f"The study '{manifest.name}' has no trial {trial}: trials.csv lists them.")
        with closing(LocalPool(None, "auto", "auto")) as pool:
            source = Path(manifest.data.source)
            dataset = load_dataset(source, test_path=manifest.test_path, group_by=manifest.group_by, progress=progress)
            if dataset.fingerprint != manifest.data.fingerprint:
                raise UserError(f"The data in {source} has changed since the study: export a finalist, or restore it.")
            run = manifest.run.model_copy(update={"precision": pool.open().precision})
            watcher = Watcher()
            watcher.progress = progress  # type: ignore[method-assign, assignment]
            here, budget = manifest.model_copy(update={"run": run}), Budget.plan(math.inf, None, pool.slots())
            bench = Workbench(here, dataset, read_split(folder), pool, budget, CostModel(), watcher)
            prepare(bench, record.params)
            model = model_of_trial(bench, record, measure_latency(bench, record), None)
            count_test_use(manifest, folder, manifest.settled)
            description = describe(bench, model, score_on_test(bench, [model])[0])
            write_model(into, description, bench.dispatcher.result(assemble(bench, model)))
