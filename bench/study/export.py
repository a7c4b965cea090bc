"""`export_model`: a study's network as a folder that works without this package."""

import json
import os
import shutil
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy

from bench.data import preprocess
from bench.export import benchmark
from bench.export.agreement import EXAMPLE_SOURCE, check_agreement
from bench.export.onnx_file import add_onnx
from bench.export.ownership import check_export_target, seal_export
from bench.predict.runtime import ONNX_FILE
from bench.report.model_card import CARD_FILE, model_card
from bench.store.model_folder import DESCRIPTION_FILE, WEIGHTS_FILE, ModelDescription, read_description
from bench.store.study_folder import StudyFolder, locked
from bench.store.summary import Summary
from bench.store.weights import read_weights
from bench.system.atomic import atomic_folder
from bench.system.errors import UserError
from bench.system.locations import DEFAULT_RESULTS
from bench.system.progress import Progress, no_progress


@dataclass(frozen=True)
class Export:
    folder: Path
    description: ModelDescription
    difference: float
    """The largest that the check of the export found between two probabilities."""
    is_winner: bool


def export_model(
    study: str,
    out: str | os.PathLike[str],
    *,
    pick: str | int = "best",
    int8: bool = False,
    all_data: bool = False,
    results: str | os.PathLike[str] = DEFAULT_RESULTS,
    progress: Progress = no_progress,
) -> Export:
    """`pick` is "best", "fastest" or a trial's number. One without kept weights is trained and scored again.

    With `int8`, the ONNX file is in 8 bits and is scored as such, or refused if it loses more than the tolerance.
    With `all_data`, it is trained again on the test images too, and its scores are those of the model that was not.
    """
    if int8 and all_data:
        raise UserError("An int8 file must be tested, and --all-data leaves no test images: give one of the two.")
    source = StudyFolder.existing(Path(results), study)
    summary = source.read_summary()
    # Release 0.1.0 could be stopped between writing the two.
    if (
        pick in ("best", "fastest")
        and source.best.exists()
        and read_description(source.best).trial != summary.best.trial
    ):
        raise UserError(f"The ranking of '{summary.name}' is older than its winner: run `report --study` on it first.")
    samples = source.read_pictures().samples
    check_export_target(Path(out))
    target = Path(out).resolve()
    trial, lacks_last_fit = _picked_trial(summary, pick), pick == "fastest" and summary.fastest_lacks_last_fit
    kept = None if lacks_last_fit else _kept_weights(source, trial)
    # The lock comes first, since taking it clears away unfinished folders in the study's.
    with locked(source) if int8 or all_data or not kept else nullcontext(), atomic_folder(target) as folder:
        if int8:
            from bench.study.int8 import Int8Export

            conversion = Int8Export(source, summary.tolerance, progress)
        if kept:
            _copy_model(kept, folder)
        else:
            from bench.study.retrain import retrain

            last_fit_on = summary.best.test.trained_on if lacks_last_fit and summary.best.test else None
            trained = retrain(source, trial, folder, progress, last_fit_on, tested=not int8)
        if all_data:
            from bench.study.retrain import train_on_all_data

            train_on_all_data(source, folder, progress)
        description = read_description(folder)
        _add_onnx_and_scripts(folder, progress)
        progress("Checking ONNX against torch", 0, 0)
        difference = check_agreement(folder, description, samples)
        if int8:
            description = conversion.convert(folder, None if kept else trained)
            difference = check_agreement(folder, description, samples)
        # Scoring a model again is one more use of the test set, which only the manifest has counted.
        summary = summary.changed(test_uses=json.loads(source.manifest.read_bytes())["test_uses"])
        (folder / CARD_FILE).write_text(model_card(description, summary, difference), encoding="utf-8")
        seal_export(folder)
        # Training again can take long enough for the user to have put something there.
        check_export_target(target)
    return Export(target, description, difference, trial == summary.best.trial)


def _picked_trial(summary: Summary, pick: str | int) -> int:
    if isinstance(pick, int):
        return pick
    if pick == "best":
        return summary.best.trial
    if pick != "fastest":
        raise UserError(f"There is no pick {pick!r}: give 'best', 'fastest' or a trial's number.")
    if summary.fastest is None:
        raise UserError(
            f"The study '{summary.name}' could not show any network to be within the tolerance of its best: "
            "use --pick best, or choose a --trial from its ranking."
        )
    return summary.fastest


def _kept_weights(source: StudyFolder, trial: int) -> Path | None:
    homes = source.best, source.kept_model(trial)
    return next((at for at in homes if (at / WEIGHTS_FILE).is_file() and read_description(at).trial == trial), None)


def _copy_model(kept: Path, into: Path) -> None:
    shutil.copyfile(kept / DESCRIPTION_FILE, into / DESCRIPTION_FILE)
    (into / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(read_weights(kept)))
    if read_description(kept).runs_only_in_onnx:
        shutil.copyfile(kept / ONNX_FILE, into / ONNX_FILE)


def _add_onnx_and_scripts(folder: Path, progress: Progress) -> None:
    progress("Converting to ONNX", 0, 0)
    if not read_description(folder).runs_only_in_onnx:
        add_onnx(folder)
    for script in (EXAMPLE_SOURCE, Path(preprocess.__file__), Path(benchmark.__file__)):
        shutil.copyfile(script, folder / script.name)
