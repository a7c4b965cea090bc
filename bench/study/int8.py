"""Turns an export's ONNX file into 8 bits, and measures again all that the folder says about it."""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.data.subsets import NO_ROWS, Subsets
from bench.export.benchmark import PROCESSOR, SECONDS, processor_name, start_onnx, time_calls
from bench.export.int8_file import in_int8
from bench.predict.runtime import ONNX_FILE, Answers, OnnxRuntime, batch_size, onnx_metadata, onnx_runtime_name
from bench.search.fitting import Candidate, Scored
from bench.search.judging import finals_judge, result_on_test
from bench.search.scoring import answers_on_test, images_of_test
from bench.search.screening import tested_screening
from bench.search.threshold import point_for_recall, tested_point
from bench.stats.calibration import decide
from bench.store.manifest import Manifest, count_test_use, read_split
from bench.store.model_folder import ModelDescription, Quantisation, read_description, write_description
from bench.store.outcome import Images
from bench.store.records import Latency
from bench.store.study_folder import StudyFolder
from bench.study.stored_data import same_data
from bench.system.errors import UserError
from bench.system.notation import METRIC_NAMES, percent, points, rounded
from bench.system.progress import Progress
from bench.system.threads import map_batches

CALIBRATION_IMAGES = 128
FEWEST_VALIDATION_IMAGES, MOST_VALIDATION_IMAGES = 500, 2000


class Int8Export:
    """Hold the study's lock."""

    def __init__(self, study: StudyFolder, tolerance: float, progress: Progress) -> None:
        self._study, self._tolerance, self._progress = study, tolerance, progress
        self._manifest = manifest = Manifest.read(study)
        dataset = same_data(manifest, study, progress, "An int8 file must be scored", "export without --int8")
        self._subsets = Subsets(dataset, read_split(study), manifest.search_images, manifest.aim, manifest.run.seed)

    def convert(self, folder: Path, retrained: Candidate | None) -> ModelDescription:
        """The folder holds `retrained`, or else a finalist's stored weights. Raises if they lose too much."""
        subsets, exact = self._subsets, read_description(folder)
        held_out = self._held_out(exact, retrained)
        trained_on = retrained.trained_on if retrained else exact.test.trained_on if exact.test else 0
        validation = self._validation_rows(trained_on, retrained)
        exactly = self._run(folder, exact, validation, "Validating in float32")
        exact_score = self._score(exact, exactly)
        exact_latency = _latency(folder, exact)

        self._progress("Quantising", 0, 0)
        rows = subsets.sample(np.setdiff1d(subsets.train, held_out), CALIBRATION_IMAGES)
        pixels = subsets.dataset.pixels(exact.preprocessing.shape, rows).open()[rows]
        graph, method = in_int8(onnx.load(folder / ONNX_FILE), pixels)
        record = Quantisation(
            method=method,
            validation_images=len(validation),
            lent=int(np.isin(validation, subsets.split.train).sum()),
            float32_score=exact_score,
            tolerance=self._tolerance,
            float32_latency=exact_latency,
        )
        model = _save(folder, graph, exact.changed(quantisation=record))
        if exact.operating_point:
            scored = self._run(folder, model, held_out, "Setting the threshold in int8")
            point = point_for_recall(subsets, scored, exact.operating_point.min_recall)
            model = _save(folder, graph, model.changed(threshold=point.threshold, operating_point=point))
        roughly = self._run(folder, model, validation, "Validating in int8")
        record = record.changed(score=self._score(model, roughly))
        _require_small_loss(model, record)
        if model.screening and exactly.unfamiliarity is not None and roughly.unfamiliarity is not None:
            # Rounding moves all distances, and the limit moves with the far ones.
            before, after = (float(np.quantile(one, 0.9)) for one in (exactly.unfamiliarity, roughly.unfamiliarity))
            screening = model.screening.changed(unfamiliar_above=after / before if before > 0 else 1.0)
            model = _save(folder, graph, model.changed(screening=screening))

        count_test_use(self._study)
        scored = self._run(folder, model, subsets.split.test, "Scoring on the test split")
        data, aim = self._manifest.data, self._manifest.aim
        tested = answers_on_test(subsets, aim, scored, model.threshold, trained_on)
        model = model.changed(
            quantisation=record,
            test=result_on_test(data, aim, images_of_test(subsets), tested),
            operating_point=tested_point(subsets, model.operating_point, scored),
            latency=_latency(folder, model),
            screening=model.screening and tested_screening(subsets, model.screening, scored, model.threshold),
        )
        write_description(folder, model)
        return model

    def _validation_rows(self, trained_on: int, retrained: Candidate | None) -> np.ndarray:
        subsets, split = self._subsets, self._subsets.split
        rows = np.union1d(subsets.validation, subsets.sample(split.validation, MOST_VALIDATION_IMAGES))
        if retrained:
            saw_both = bool(np.isin(retrained.seen, split.validation).any())
        else:
            saw_both = trained_on > len(split.train) or bool(self._study.read_summary().finals)
        # Among a few, one image outweighs the tolerance. Weights that saw both splits know training images no better.
        if saw_both and len(rows) < FEWEST_VALIDATION_IMAGES:
            return np.union1d(
                rows, subsets.sample(np.setdiff1d(split.train, rows), FEWEST_VALIDATION_IMAGES - len(rows))
            )
        return rows

    def _held_out(self, model: ModelDescription, retrained: Candidate | None) -> np.ndarray:
        """The images that set its threshold. Confidences move in int8, so they must set it again."""
        if model.test_ignores_threshold:
            raise UserError(
                "Release 0.1.0 set this model's threshold on other weights: run the study's command again, "
                "and then export with --int8."
            )
        if not model.operating_point:
            return NO_ROWS
        return self._subsets.for_threshold(retrained.seen if retrained else self._study.read_seen(model.trial))

    def _run(self, folder: Path, model: ModelDescription, rows: np.ndarray, activity: str) -> Scored:
        """By the file, as `predict` runs it."""
        runtime, shape = OnnxRuntime(folder / ONNX_FILE, model), model.preprocessing.shape
        pixels = self._subsets.dataset.pixels(shape, rows, self._progress).open()

        def classify(batch: Sequence[int]) -> list[Answers]:
            return [runtime.answers(pixels[np.array(batch)])]

        batches: list[Answers] = []
        for answers in map_batches(classify, rows.tolist(), size := batch_size(runtime, shape)):
            batches.append(answers)
            self._progress(activity, min(len(rows), len(batches) * size), len(rows))
        return Scored(rows, *Answers.joined(batches, len(model.classes)))

    def _score(self, model: ModelDescription, scored: Scored) -> float:
        dataset = self._subsets.dataset
        images = Images(labels=dataset.labels[scored.rows].tolist(), groups=dataset.groups[scored.rows].tolist())
        judge = finals_judge(self._manifest.data, self._manifest.aim, images)
        return float(judge.estimate(decide(scored.probabilities, self._subsets.positive, model.threshold)).value)


def _save(folder: Path, graph: onnx.ModelProto, model: ModelDescription) -> ModelDescription:
    onnx.helper.set_model_props(graph, onnx_metadata(model))
    onnx.save(graph, folder / ONNX_FILE)
    return model


def _require_small_loss(model: ModelDescription, record: Quantisation) -> None:
    if (loss := record.float32_score - record.score) > record.tolerance + 1e-9:
        raise UserError(
            f"In int8, the {METRIC_NAMES[model.metric]} on {record.images} falls from "
            f"{percent(record.float32_score)} to {percent(record.score)}. That is {points(loss)} points, and the "
            f"tolerance is {rounded(100 * record.tolerance)}, so nothing was exported: leave out --int8, try another "
            "--trial, or accept more with `report --tolerance`."
        )


def _latency(folder: Path, model: ModelDescription) -> Latency:
    file, rule = folder / ONNX_FILE, model.preprocessing
    image = np.random.default_rng(0).integers(0, 256, (1, *rule.shape, rule.channels), np.uint8)
    return Latency(
        milliseconds=statistics.median(time_calls(partial(start_onnx(file, PROCESSOR, 1), image), SECONDS)),
        device=f"{processor_name()} (CPU)",
        runtime=onnx_runtime_name(),
        threads=1,
        precision=model.precision,
        megabytes=file.stat().st_size / 1e6,
    )
