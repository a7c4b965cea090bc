"""A model folder for a trial whose weights were not kept, or had no last fit."""

import math
from contextlib import closing
from pathlib import Path

import numpy as np

from bench.data.subsets import NO_ROWS
from bench.report.notes import words
from bench.schedule.budget import Budget
from bench.search.fitting import Candidate
from bench.search.last_fit import fit_again
from bench.search.scoring import contender, score_on_test
from bench.search.threshold import set_threshold
from bench.search.watcher import Watcher
from bench.store.manifest import Manifest, count_test_use, read_split
from bench.store.model_folder import read_description, write_model
from bench.store.notes import Declined, note
from bench.store.study_folder import StudyFolder
from bench.store.trials import read_trials
from bench.study.setup import equip
from bench.study.shipping import assemble, describe
from bench.study.stored_data import same_data
from bench.system.errors import UserError
from bench.system.progress import Progress
from bench.system.seeds import derive_seed
from bench.workers.local import LocalPool


def retrain(
    folder: StudyFolder,
    number: int,
    into: Path,
    progress: Progress,
    last_fit_on: int | None = None,
    tested: bool = True,
) -> Candidate:
    """Trains it again, scores it on the test split if `tested`, and fills the folder `into`. Hold the study's lock.

    It gets its own seed and images; or, with `last_fit_on`, the winner's last fit on so many images.
    """
    with closing(LocalPool(None, "auto", "auto")) as pool:
        manifest, trials = Manifest.read(folder), read_trials(folder)
        if not (trial := next((stored for stored in trials if stored.number == number), None)):
            raise UserError(f"The study '{manifest.name}' has no trial {number}: trials.csv lists them.")
        instead = "export a finalist's stored weights with --trial"
        dataset = same_data(manifest, folder, progress, "That trial must be trained again", instead)
        hardware, watcher = pool.open(), Watcher()
        watcher.progress = progress  # type: ignore[method-assign, assignment]
        budget = Budget.plan(math.inf, len(trials), pool.slots())
        fitting, costs = equip(manifest, dataset, read_split(folder), pool, hardware, budget, watcher)
        try:
            fitting.prepare(trial.params)
        except Declined as error:
            raise UserError(words(error.reason)) from error
        latency, subsets, unknown = fitting.latency(trial.params), fitting.subsets, note("stored", sentence="")
        if last_fit_on is None:
            model = fitting.candidate(trial, latency, None, unknown)
        else:
            model = Candidate(
                trial, latency, b"", 0, 0, unknown, NO_ROWS, read_description(folder.kept_model(number)).temperature
            )
            rows = subsets.sample(np.setdiff1d(subsets.all_but_test, subsets.held_back), last_fit_on)
            fit_again(fitting, costs, [model], rows, derive_seed(subsets.seed, "export"))
            if not model.weights:
                raise UserError(f"The training of trial {number} failed: --trial {number} exports its stored weights.")
        set_threshold(fitting, model)
        scores = None
        if tested:
            count_test_use(folder)
            scores = contender(costs, manifest.aim, model, score_on_test(fitting, costs, [model])[0])
        write_model(into, describe(costs, manifest, model, scores), fitting.dispatcher.result(assemble(fitting, model)))
        return model
