"""Writes model folders, and the pictures that the report shows."""

import base64
import io
import shutil
from concurrent.futures import Future

import numpy as np
from PIL import Image

from bench.atomic import write_atomically
from bench.errors import UserError
from bench.export.bundle import ModelDescription, Preprocessing, write_model
from bench.export.runtime import ONNX_FILE
from bench.report.judging import test_result
from bench.search.finals import Model
from bench.search.jobs import Assemble, ConvertToOnnx
from bench.search.operating_point import tested_point
from bench.search.testing import Scored, test_images
from bench.search.workbench import Workbench
from bench.search.workers.pool import JobFailed
from bench.space import ends_or_choices
from bench.study_folder import StudyFolder
from bench.summary import Picture, Pictures

ONNX_EXAMPLES = 3
PICTURE_SIZE = 128
MOST_SAMPLES, SAMPLES_A_CLASS, MISTAKES = 100, 6, 12
MOST_SECONDS_FOR_PICTURES = 0.7


def describe(bench: Workbench, model: Model, scored: Scored | None) -> ModelDescription:
    params, data, point = model.trial.params, bench.manifest.data, tested_point(bench, model, scored)
    return ModelDescription(
        architecture=params.architecture,
        blueprint=bench.blueprint(params),
        classes=data.classes,
        preprocessing=Preprocessing(
            size=params.image_size,
            channels=data.channels,
            native_size=data.native_size,
            brightness=data.audit.brightness,
        ),
        temperature=model.temperature,
        positive=bench.aim.positive,
        threshold=point.threshold if point else None,
        study=bench.manifest.name,
        trial=model.trial.number,
        training=model.training,
        images_seen=model.images_seen,
        generated_data=data.generated,
        fingerprint=data.fingerprint,
        parameter_count=bench.parameter_count(params),
        backbone_licence=bench.features.probes[params.backbone].licence if params.family == "pretrained" else None,
        latency=model.latency,
        metric=bench.aim.metric,
        test=test_result(bench.manifest, test_images(bench), scored.stored(bench, model)) if scored else None,
        operating_point=point,
    )


def assemble(bench: Workbench, model: Model) -> Future[bytes]:
    """The weights of the whole network."""
    params = model.trial.params
    job = Assemble(blueprint=bench.blueprint(params), weights=model.weights, backbone=bench.checkpoint(params))
    return bench.dispatcher.submit(job)


def convert(bench: Workbench, model: Model) -> Future[bytes]:
    """Its ONNX file. This is slow, so it is started before the test scores and runs beside them."""
    params, rows = model.trial.params, bench.train_rows[:ONNX_EXAMPLES]
    job = ConvertToOnnx(
        blueprint=bench.blueprint(params),
        weights=model.weights,
        backbone=bench.checkpoint(params),
        description=describe(bench, model, None),
        examples=bench.dataset.pixels(params.image_size, rows).open()[rows],
    )
    return bench.dispatcher.submit(job)


def ship(bench: Workbench, folder: StudyFolder, models: list[Model], scored: list[Scored], onnx: Future[bytes]) -> None:
    """Fills an empty folder. The first model is the winner, and `onnx` is its conversion."""
    weights = [assemble(bench, model) for model in models]
    write_atomically(folder.pictures, _pictures(bench, models[0], scored[0]).model_dump_json())
    for model, scores, whole in zip(models, scored, weights, strict=True):
        (home := folder.kept_model(model.trial.number)).mkdir(parents=True)
        write_model(home, describe(bench, model, scores), bench.dispatcher.result(whole))
    shutil.copytree(folder.kept_model(models[0].trial.number), folder.best)
    try:
        (folder.best / ONNX_FILE).write_bytes(bench.dispatcher.result(onnx))
    except (UserError, JobFailed) as error:
        bench.note(f"The winner has no ONNX form ({error}), so `predict` will run it with torch.")


def _pictures(bench: Workbench, model: Model, scored: Scored) -> Pictures:
    dataset, train = bench.dataset, bench.train_rows
    each = min(SAMPLES_A_CLASS, max(1, MOST_SAMPLES // len(dataset.classes)))
    by_class = [train[dataset.labels[train] == label][:each] for label in range(len(dataset.classes))]
    samples = np.concatenate(by_class)[:MOST_SAMPLES]
    predicted = scored.chosen(bench, model)
    confidence = scored.probabilities[np.arange(len(predicted)), predicted]
    wrong = np.flatnonzero(predicted != dataset.labels[scored.rows])
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]
    rows = np.concatenate([samples, scored.rows[wrong]])
    pictures = [
        Picture(name=dataset.names[row], label=dataset.classes[dataset.labels[row]], jpeg=_jpeg(pixels))
        for row, pixels in zip(rows, _thumbnails(bench, rows), strict=True)
    ]
    mistakes = [
        picture.model_copy(update={"predicted": dataset.classes[predicted[at]], "confidence": float(confidence[at])})
        for picture, at in zip(pictures[len(samples) :], wrong, strict=True)
    ]
    return Pictures(samples=pictures[: len(samples)], mistakes=mistakes)


def _thumbnails(bench: Workbench, rows: np.ndarray) -> np.ndarray:
    """Decoded afresh; or, for photos too large to decode again now, at the best size that is cached."""
    dataset = bench.dataset
    size = min(PICTURE_SIZE, max(dataset.native_size))
    if dataset.decode_seconds(size, rows) > MOST_SECONDS_FOR_PICTURES:
        searched = {size for space in bench.manifest.spaces.values() for size in ends_or_choices(space["image_size"])}
        cached = [int(other) for other in searched if not dataset.decode_seconds(int(other), rows)]
        if cached:
            return dataset.pixels(min(cached, key=lambda other: abs(other - size)), rows).open()[rows]
    return dataset.thumbnails(rows, size)


def _jpeg(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()
