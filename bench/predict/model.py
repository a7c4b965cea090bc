"""`load_model`: a model folder, ready to classify images."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from PIL import Image

import bench.families  # noqa: F401 (their parameter types are needed to read a model)
from bench.data.inputs import Input, holds_many, list_inputs
from bench.data.preprocess import ImageSource, UnreadableImage, load_pixels
from bench.predict.predictions import Predictions, Skip, judged, prediction_rows
from bench.predict.runtime import ONNX_FILE, Answers, OnnxRuntime, Runtime, batch_size
from bench.stats.calibration import decide
from bench.store.model_folder import DESCRIPTION_FILE, ModelDescription, read_description
from bench.system import user_code
from bench.system.errors import UserError
from bench.system.progress import Progress, no_progress
from bench.system.publication import is_publishing
from bench.system.threads import map_batches

if TYPE_CHECKING:
    from pandas import DataFrame
    from torch.nn import Module

OneImage = ImageSource | bytes
_NO_IMAGE = np.empty(0)


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    """The probability of `label`. Under a threshold, another class's may be higher."""
    probabilities: dict[str, float]
    unfamiliar: bool | None = None
    """It is unlike the training images. None for a model of format version 1."""
    review: bool = False
    """A person should see it: it is unfamiliar, or near the decision."""
    path: str = field(default="", compare=False)


@dataclass(frozen=True, repr=False)
class Model:
    folder: Path
    description: ModelDescription
    runtime: Runtime

    def __repr__(self) -> str:
        return f"<Model {self.description.architecture!r} of {len(self.classes)} classes, in {self.folder}>"

    @property
    def classes(self) -> list[str]:
        return list(self.description.classes)

    @property
    def positive(self) -> int | None:
        """The index of the positive class, if there is one."""
        return self.description.positive_index

    @overload
    def predict(self, images: Any, threshold: float | None = None, *, as_frame: Literal[True]) -> DataFrame: ...

    @overload
    def predict(self, images: bytes | Image.Image, threshold: float | None = None) -> Prediction: ...

    @overload
    def predict(self, images: list[Any] | tuple[Any, ...], threshold: float | None = None) -> list[Prediction]: ...

    @overload
    def predict(self, images: Any, threshold: float | None = None) -> Any: ...

    def predict(self, images: Any, threshold: float | None = None, *, as_frame: bool = False) -> Any:
        """One prediction for one image, and a list for several or for a folder. `threshold` overrides the stored one.

        With `as_frame`, a DataFrame with the columns of `predict --csv`.
        """
        self.check_threshold(threshold)
        if is_folder := isinstance(images, str | os.PathLike) and holds_many(Path(images)):
            inputs = list_inputs([Path(images)])
            found = classify(self, inputs, threshold, no_progress, _warn_of_skipping)
        else:
            items = _listed(images)
            inputs = [Input(_name_of(item, index), (), _NO_IMAGE) for index, item in enumerate(items)]
            found = judged(self.description, inputs, self._answers(items), threshold)
        if as_frame:
            import pandas

            header, rows = prediction_rows(self.description, found)
            return pandas.DataFrame(list(rows), columns=header)
        classes, strange = (
            self.classes,
            [None] * len(found.chosen) if found.unfamiliar is None else found.unfamiliar.tolist(),
        )
        answers = zip(
            found.inputs, found.chosen, found.probabilities.tolist(), strange, found.review.tolist(), strict=True
        )
        predictions = [
            Prediction(
                classes[chosen], row[chosen], dict(zip(classes, row, strict=True)), unfamiliar, review, item.name
            )
            for item, chosen, row, unfamiliar, review in answers
        ]
        return predictions[0] if _is_one_image(images) and not is_folder else predictions

    def probabilities(self, images: OneImage | Iterable[OneImage]) -> np.ndarray:
        """Calibrated, in float32: a row for each image (one row for one image) and a column for each class."""
        return self._answers(_listed(images)).probabilities

    def torch_module(self, build: Callable[..., Any] | None = None) -> Module:
        """A copy of the network, from float images (N×C×H×W, 0 to 255) to logits before the temperature.

        A network of your own needs the function that built it, since a model folder holds no code.
        """
        from bench.predict.torch_runtime import Classifier

        description, params = self.description, self.description.blueprint.params
        if params.code_digest:
            if build is None:
                raise UserError("A model folder holds no code: pass the function that built it, as build=...")
            own = description.blueprint.changed(params=params.changed(code=user_code.register(build).digest))
            description = description.changed(blueprint=own)
        return Classifier(self.folder, description).network.requires_grad_(True)

    def _answers(self, items: list[OneImage]) -> Answers:
        answers = []
        for index, outcome in enumerate(self.each(items, _as_source)):
            if isinstance(outcome, UnreadableImage):
                name = _name_of(items[index], index)
                raise UserError(f"Cannot read {name}: {outcome}. Mend it, or leave it out.") from outcome
            answers.append(outcome)
        return Answers.joined(answers, len(self.classes))

    def each[Item](
        self, items: Sequence[Item], source_of: Callable[[Item], ImageSource]
    ) -> Iterator[Answers | UnreadableImage]:
        """Yield each item's answers, or why it cannot be read. `source_of` is called from several threads."""

        def answer(batch: Sequence[Item]) -> list[Answers | UnreadableImage]:
            outcomes: list[np.ndarray | UnreadableImage] = []
            for item in batch:
                try:
                    outcomes.append(self.pixels(source_of(item)))
                except UnreadableImage as error:
                    outcomes.append(error)
            readable = [outcome for outcome in outcomes if isinstance(outcome, np.ndarray)]
            outputs = [one for one in self.runtime.answers(np.stack(readable)) if one is not None] if readable else []
            rows = zip(*outputs, strict=True)
            return [Answers(*next(rows)) if isinstance(outcome, np.ndarray) else outcome for outcome in outcomes]

        return map_batches(answer, items, batch_size(self.runtime, self.description.preprocessing.shape))

    def pixels(self, source: ImageSource) -> np.ndarray:
        """What the network sees of an image."""
        rule = self.description.preprocessing
        return load_pixels(source, rule.shape, rule.channels, rule.brightness)

    def choose(self, probabilities: np.ndarray, threshold: float | None = None) -> np.ndarray:
        """The index of each row's class."""
        self.check_threshold(threshold)
        return decide(probabilities, self.positive, self.description.threshold if threshold is None else threshold)

    def check_threshold(self, threshold: float | None) -> None:
        if threshold is None:
            return
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold {threshold:g} is not a probability: give one from 0 to 1, such as 0.3.")
        if self.description.positive is None:
            raise UserError(
                "A threshold applies to the positive class, and this model has none: name it with --positive."
            )


def classify(
    model: Model, inputs: Sequence[Input], threshold: float | None, progress: Progress, skip: Skip
) -> Predictions:
    model.check_threshold(threshold)
    readable: list[Input] = []
    answers: list[Answers] = []
    for done, (item, outcome) in enumerate(zip(inputs, model.each(inputs, Input.source), strict=True), 1):
        if isinstance(outcome, UnreadableImage):
            skip(item.name, outcome)
        else:
            answers.append(outcome)
            readable.append(item)
        progress("Classifying", done, len(inputs))
    return judged(model.description, readable, Answers.joined(answers, len(model.classes)), threshold)


def open_runtime(folder: Path, description: ModelDescription, device: str) -> Runtime:
    on_processor = device in ("auto", "cpu")
    if description.quantisation and not on_processor:
        raise UserError(f"{folder} is an int8 model, for the processor: leave out --device, or export without --int8.")
    if description.runs_only_in_onnx and not on_processor:
        raise UserError(f"{folder} holds a network of your own, which runs only from model.onnx: leave out --device.")
    if description.runs_only_in_onnx or (on_processor and (folder / ONNX_FILE).is_file()):
        return OnnxRuntime(folder / ONNX_FILE, description)
    from bench.predict.torch_runtime import TorchRuntime

    return TorchRuntime(folder, description, device)


def load_model(path: str | os.PathLike[str], device: str = "auto", positive: str | None = None) -> Model:
    """Load a model folder, or a study's folder for its winner. No code is run from it.

    `positive` names the class that a threshold applies to, in place of the study's.
    """
    folder = Path(path)
    for study in filter(is_publishing, (folder, folder.parent)):
        from bench.store.study_folder import StudyFolder

        StudyFolder(study).recover()
    if (folder / "best" / DESCRIPTION_FILE).is_file() and not (folder / DESCRIPTION_FILE).is_file():
        folder /= "best"
    description = read_description(folder)
    if not _is_consistent(description):
        raise UserError(f"{folder / DESCRIPTION_FILE} contradicts itself: undo any edit, or export the model again.")
    if positive not in (None, description.positive):
        if positive not in description.classes:
            raise UserError(f"The model has no class {positive!r}: choose among {description.classes}.")
        # The stored threshold was chosen for the other class.
        description = description.changed(positive=positive, threshold=None)
    return Model(folder.absolute(), description, open_runtime(folder, description, device))


def _is_consistent(description: ModelDescription) -> bool:
    blueprint, preprocessing = description.blueprint, description.preprocessing
    return (
        len(set(description.classes)) == len(description.classes) == blueprint.classes
        and (preprocessing.shape, preprocessing.channels) == (blueprint.params.shape, blueprint.channels)
        and description.positive in (None, *description.classes)
        and (description.threshold is None or description.positive is not None)
        and (preprocessing.brightness is None or preprocessing.brightness[0] < preprocessing.brightness[1])
        and min(description.temperature, *preprocessing.native_size) > 0
    )


def _is_one_image(images: object) -> bool:
    if isinstance(images, np.ndarray):
        # Three axes are one image when the last can be channels, and else a batch of grey ones.
        return images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4)
    return isinstance(images, str | bytes | io.IOBase) or not isinstance(images, Iterable)


def _listed(images: Any) -> list[OneImage]:
    items = [images] if _is_one_image(images) else list(images)
    for item in items:
        # Pillow decodes on first use, which two threads must not do to the same image.
        if isinstance(item, Image.Image):
            with suppress(OSError):
                item.load()
    return items


def _name_of(image: OneImage, index: int) -> str:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {index}"


def _warn_of_skipping(name: str, reason: UnreadableImage) -> None:
    warnings.warn(f"Skipped {name}: {reason}", stacklevel=4)


def _as_source(image: OneImage) -> ImageSource:
    return io.BytesIO(image) if isinstance(image, bytes) else image
