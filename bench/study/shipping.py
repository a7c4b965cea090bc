"""Tests the chosen models, and writes their folders and the pictures that the report shows."""

import shutil
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

import numpy as np
from PIL import Image

from bench.config.params import Shape
from bench.config.space import Space
from bench.data.dataset import Dataset
from bench.data.grid import as_jpeg, as_picture, picture_shape
from bench.data.subsets import Subsets
from bench.predict.runtime import ONNX_FILE
from bench.report.notes import words
from bench.schedule.costs import Costs
from bench.search.fitting import Candidate, Fitting, Scored
from bench.search.judging import result_on_test
from bench.search.scoring import contender, images_of_test, score_on_test
from bench.search.screening import set_familiarity, tested_screening
from bench.store.manifest import Manifest
from bench.store.model_folder import (
    DESCRIPTION_FILE,
    WEIGHTS_FILE,
    ModelDescription,
    Preprocessing,
    Screening,
    read_description,
    write_model,
)
from bench.store.notes import note
from bench.store.outcome import Contender, Images, Outcome, Tested
from bench.store.study_folder import StudyFolder
from bench.store.summary import Picture, Pictures
from bench.store.weights import FinalistWeights, link_or_copy
from bench.study.inputs import shapes_of
from bench.system.atomic import write_atomically
from bench.system.errors import UserError
from bench.workers.jobs import Assemble, ConvertToOnnx
from bench.workers.pool import JobFailed

ONNX_EXAMPLES = 3
PICTURE_SIZE = 128
MOST_SAMPLES, SAMPLES_A_CLASS, MISTAKES = 100, 6, 12
MOST_SECONDS_FOR_PICTURES = 0.7


def ship(
    fitting: Fitting,
    costs: Costs,
    manifest: Manifest,
    models: list[Candidate],
    finals: Images | None,
    into: StudyFolder,
) -> Outcome:
    """Fills an empty folder. The first model is the winner."""
    subsets = fitting.subsets
    for model in models:
        set_familiarity(fitting, model)
    # This is slow, so it is started before the test and runs beside it. A user's own network runs in no other form.
    converted = [model for model in models if model is models[0] or model.trial.params.code_digest]
    graphs = {model.trial.number: convert(fitting, costs, manifest, model) for model in converted}
    scored = score_on_test(fitting, costs, models)
    weights = [assemble(fitting, model) for model in models]
    contenders = [contender(costs, manifest.aim, *pair) for pair in zip(models, scored, strict=True)]
    write_atomically(into.pictures, _pictures(subsets, manifest, scored[0], contenders[0].test).model_dump_json())
    shared = FinalistWeights()
    for model, scores, own, whole in zip(models, contenders, scored, weights, strict=True):
        (home := into.kept_model(number := model.trial.number)).mkdir(parents=True)
        stored = shared.to_store(number, fitting.dispatcher.result(whole))
        write_model(home, describe(costs, manifest, model, scores, own), stored)
        if model.operating_point:
            np.save(into.seen(number), model.seen)
    into.best.mkdir()
    winner = into.kept_model(models[0].trial.number)
    shutil.copyfile(winner / DESCRIPTION_FILE, into.best / DESCRIPTION_FILE)
    link_or_copy(winner / WEIGHTS_FILE, into.best / WEIGHTS_FILE)
    for model in converted:
        is_own = bool(model.trial.params.code_digest)
        homes = [into.best] * (model is models[0]) + [into.kept_model(model.trial.number)] * is_own
        try:
            for home in homes:
                (home / ONNX_FILE).write_bytes(fitting.dispatcher.result(graphs[model.trial.number]))
        except (UserError, JobFailed) as error:
            if is_own:
                raise _untraceable(model, error) from error
            fitting.watcher.note(note("no_onnx", error=str(error)))
    test, point = images_of_test(subsets), contenders[0].operating_point
    screening = read_description(into.best).screening
    return Outcome(
        contenders=contenders,
        finals=finals,
        test=test,
        operating_point=point,
        reviewed=screening.test if screening else None,
        notes=[*fitting.watcher.notes],
    )


def _untraceable(model: Candidate, error: Exception) -> UserError:
    return UserError(
        f"'{model.trial.params.architecture}' cannot be exported ({error}). Its forward pass must do the same for "
        "every image and batch size, with nothing random. The trials are stored: mend it, and use --name NEW --from."
    )


def convert(fitting: Fitting, costs: Costs, manifest: Manifest, model: Candidate) -> Future[bytes]:
    """To the bytes of model.onnx."""
    rows = fitting.subsets.train[:ONNX_EXAMPLES]
    examples = fitting.subsets.dataset.pixels(model.trial.params.shape, rows).open()[rows]
    untested = describe(costs, manifest, model)
    return assemble(fitting, model, partial(ConvertToOnnx, description=untested, examples=examples))


def describe(
    costs: Costs, manifest: Manifest, model: Candidate, scores: Contender | None = None, scored: Scored | None = None
) -> ModelDescription:
    params, data, point = model.trial.params, manifest.data, (scores or model).operating_point
    size = params.shape.height if params.shape.height == params.shape.width else params.shape
    screening, threshold = Screening(margin=model.margin), point.threshold if point else None
    return ModelDescription(
        architecture=params.architecture,
        blueprint=data.blueprint(params),
        classes=data.classes,
        preprocessing=Preprocessing(
            size=size, channels=data.channels, native_size=data.native_size, brightness=data.audit.brightness
        ),
        temperature=model.temperature,
        positive=manifest.aim.positive,
        threshold=threshold,
        study=manifest.name,
        trial=model.trial.number,
        training=words(model.training),
        images_seen=model.images_seen,
        generated_data=data.generated,
        fingerprint=data.fingerprint,
        parameter_count=costs.parameter_count(params),
        backbone_licence=costs.features.probes[params.extractor.backbone].anatomy.licence if params.extractor else None,
        latency=model.latency,
        metric=manifest.aim.metric,
        test=result_on_test(data, manifest.aim, images_of_test(costs.subsets), scores.test) if scores else None,
        operating_point=point,
        screening=tested_screening(costs.subsets, screening, scored, threshold) if scored else screening,
    )


def assemble(fitting: Fitting, model: Candidate, job: Callable[..., Assemble] = Assemble) -> Future[bytes]:
    """The weights of the whole network, unless `job` makes something else of them."""
    blueprint, backbone = fitting.data.blueprint(model.trial.params), fitting.features.checkpoint(model.trial.params)
    order = job(blueprint=blueprint, weights=model.weights, backbone=backbone, familiarity=model.familiarity)
    return fitting.dispatcher.submit(order)


def _pictures(subsets: Subsets, manifest: Manifest, scored: Scored, tested: Tested) -> Pictures:
    dataset, train, predicted = subsets.dataset, subsets.train, np.array(tested.predicted)
    each = min(SAMPLES_A_CLASS, max(1, MOST_SAMPLES // len(dataset.classes)))
    by_class = [train[dataset.labels[train] == label][:each] for label in range(len(dataset.classes))]
    samples = np.concatenate(by_class)[:MOST_SAMPLES]
    confidence = scored.probabilities[np.arange(len(predicted)), predicted]
    wrong = np.flatnonzero(predicted != dataset.labels[scored.rows])
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISTAKES]]
    rows = np.concatenate([samples, scored.rows[wrong]])
    searched = [shape for family, domains in manifest.spaces.items() for shape in shapes_of(Space(family, domains))]
    pictures = [
        Picture(name=dataset.names[row], label=dataset.classes[dataset.labels[row]], jpeg=as_jpeg(picture))
        for row, picture in zip(rows, thumbnails_of(dataset, rows, searched), strict=True)
    ]
    mistakes = [
        picture.changed(predicted=dataset.classes[predicted[at]], confidence=float(confidence[at]))
        for picture, at in zip(pictures[len(samples) :], wrong, strict=True)
    ]
    return Pictures(samples=pictures[: len(samples)], mistakes=mistakes)


def thumbnails_of(dataset: Dataset, rows: np.ndarray, searched: list[Shape]) -> list[Image.Image]:
    """In the data's shape. Decoded afresh; or, for photos too large to decode again now, from the best cached shape."""
    width, height = dataset.native_size
    wanted = min(picture_shape(dataset.native_size, PICTURE_SIZE), Shape(height, width), key=lambda shape: shape.side)
    is_slow = dataset.decode_seconds(wanted, rows) > MOST_SECONDS_FOR_PICTURES
    if cached := [shape for shape in searched if is_slow and not dataset.decode_seconds(shape, rows)]:
        images = dataset.pixels(min(cached, key=lambda shape: abs(shape.side - wanted.side)), rows).open()[rows]
    else:
        images = dataset.thumbnails(rows, wanted)
    return [as_picture(pixels).resize((wanted.width, wanted.height)) for pixels in images]
