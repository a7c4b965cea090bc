"""A model folder for a trial whose weights were not kept, had no last fit, or are to learn from all images."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from bench.data.subsets import NO_ROWS
from bench.families import FAMILIES
from bench.predict.runtime import ONNX_FILE
from bench.report.notes import words
from bench.schedule.budget import Budget
from bench.schedule.costs import Costs
from bench.search.fitting import Candidate, Fitting
from bench.search.last_fit import fit_again, fit_as_before
from bench.search.scoring import contender, score_on_test
from bench.search.screening import set_familiarity
from bench.search.threshold import set_threshold
from bench.search.watcher import Watcher
from bench.store.manifest import Manifest, count_test_use, read_split
from bench.store.model_folder import ModelDescription, read_description, write_model
from bench.store.notes import Declined, note
from bench.store.records import Trial
from bench.store.study_folder import StudyFolder
from bench.store.trials import read_trials
from bench.store.weights import read_weights
from bench.study.own_code import recall_code
from bench.study.setup import equip
from bench.study.shipping import assemble, convert, describe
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
    with _equipped(folder, number, progress, "export a finalist's stored weights with --trial") as equipment:
        manifest, trial, fitting, costs = equipment
        latency, subsets, unknown = fitting.latency(trial.params), fitting.subsets, note("stored", sentence="")
        if last_fit_on is None:
            model = fitting.candidate(trial, latency, None, unknown)
        else:
            model = _like(
                read_description(folder.kept_model(number)), Candidate(trial, latency, b"", 0, 0, unknown, NO_ROWS)
            )
            rows = subsets.sample(np.setdiff1d(subsets.all_but_test, subsets.held_back), last_fit_on)
            fit_again(fitting, costs, [model], rows, derive_seed(subsets.seed, "export"))
            if not model.weights:
                raise UserError(f"The training of trial {number} failed: --trial {number} exports its stored weights.")
        set_threshold(fitting, model)
        set_familiarity(fitting, model)
        scores, scored = None, None
        if tested:
            count_test_use(folder)
            scores = contender(costs, manifest.aim, model, scored := score_on_test(fitting, costs, [model])[0])
        _write(into, describe(costs, manifest, model, scores, scored), equipment, model)
        return model


def train_on_all_data(folder: StudyFolder, home: Path, progress: Progress) -> None:
    """Replaces the tested model in `home` by its like, trained on the test images too. Hold the study's lock."""
    sibling = read_description(home)
    with _equipped(folder, sibling.trial, progress, "export without --all-data") as equipment:
        manifest, trial, fitting, costs = equipment
        trial, subsets = trial.changed(params=sibling.blueprint.params), fitting.subsets
        weights = safetensors.numpy.save(FAMILIES[trial.params.family].fitted_weights(trial.params, read_weights(home)))
        trained_on, earlier = sibling.test.trained_on if sibling.test else 1, note("stored", sentence=sibling.training)
        latency = fitting.latency(trial.params)
        model = _like(sibling, Candidate(trial, latency, weights, trained_on, sibling.images_seen, earlier, NO_ROWS))
        rows = np.setdiff1d(np.union1d(subsets.all_but_test, subsets.split.test), subsets.held_back)
        progress(f"Training on all {len(rows):,} images", 0, 0)
        if not fit_as_before(fitting, costs, model, rows, derive_seed(subsets.seed, "all data")):
            raise UserError("The training on all images failed: export without --all-data.")
        set_threshold(fitting, model)
        set_familiarity(fitting, model)
        own = describe(costs, manifest, model)
        screening = own.screening and own.screening.changed(test=sibling.screening and sibling.screening.test)
        training = f"{own.training} Those include the test images."
        described = own.changed(test=sibling.test, screening=screening, trained_on_test=True, training=training)
        _write(home, described, equipment, model)


class _Equipment(NamedTuple):
    manifest: Manifest
    trial: Trial
    fitting: Fitting
    costs: Costs


@contextmanager
def _equipped(folder: StudyFolder, number: int, progress: Progress, instead: str) -> Iterator[_Equipment]:
    with closing(LocalPool(None, "auto", "auto")) as pool:
        manifest, trials = Manifest.read(folder), read_trials(folder)
        if not (trial := next((stored for stored in trials if stored.number == number), None)):
            raise UserError(f"The study '{manifest.name}' has no trial {number}: trials.csv lists them.")
        recall_code(trial.params, folder)
        dataset = same_data(manifest, folder, progress, "That trial must be trained again", instead)
        hardware, watcher = pool.open(), Watcher()
        watcher.progress = progress  # type: ignore[method-assign, assignment]
        budget = Budget.plan(math.inf, len(trials), pool.slots())
        fitting, costs = equip(manifest, dataset, read_split(folder), pool, hardware, budget, watcher)
        try:
            fitting.prepare(trial.params)
        except Declined as error:
            raise UserError(words(error.reason)) from error
        yield _Equipment(manifest, trial, fitting, costs)


def _like(stored: ModelDescription, model: Candidate) -> Candidate:
    """With what the finals found for its architecture."""
    return replace(
        model, temperature=stored.temperature, margin=stored.screening.margin if stored.screening else model.margin
    )


def _write(into: Path, description: ModelDescription, equipment: _Equipment, model: Candidate) -> None:
    manifest, _, fitting, costs = equipment
    write_model(into, description, fitting.dispatcher.result(assemble(fitting, model)))
    if model.trial.params.code_digest:
        (into / ONNX_FILE).write_bytes(fitting.dispatcher.result(convert(fitting, costs, manifest, model)))
