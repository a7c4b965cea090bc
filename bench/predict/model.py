"""`load_model`: a model folder, ready to classify images."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import numpy as np
from PIL import Image

import bench.families  # noqa: F401 (their parameter types are needed to read a model)
from bench.data.preprocess import ImageSource, UnreadableImage, load_pixels
from bench.predict.runtime import Runtime, batch_size, open_runtime
from bench.stats.calibration import decide
from bench.store.model_folder import DESCRIPTION_FILE, ModelDescription, read_description
from bench.system.errors import UserError
from bench.system.publication import is_publishing
from bench.system.threads import map_batches

OneImage = ImageSource | bytes


@dataclass(frozen=True)
class Prediction:
    label: str
    confidence: float
    """The probability of `label`. Under a threshold, another class's may be higher."""
    probabilities: dict[str, float]


@dataclass(frozen=True)
class Model:
    folder: Path
    description: ModelDescription
    runtime: Runtime

    @property
    def classes(self) -> list[str]:
        return list(self.description.classes)

    @property
    def positive(self) -> int | None:
        """The index of the positive class, if there is one."""
        return None if self.description.positive is None else self.classes.index(self.description.positive)

    @overload
    def predict(
        self, images: str | os.PathLike[str] | bytes | Image.Image, threshold: float | None = None
    ) -> Prediction: ...

    @overload
    def predict(self, images: list[Any] | tuple[Any, ...], threshold: float | None = None) -> list[Prediction]: ...

    @overload
    def predict(self, images: Any, threshold: float | None = None) -> Prediction | list[Prediction]: ...

    def predict(self, images: Any, threshold: float | None = None) -> Prediction | list[Prediction]:
        """One prediction for one image, and a list for several. `threshold` overrides the stored one."""
        self.check_threshold(threshold)
        probabilities = self.probabilities(images)
        classes = self.description.classes
        predictions = [
            Prediction(classes[chosen], row[chosen], dict(zip(classes, row, strict=True)))
            for chosen, row in zip(self.choose(probabilities, threshold), probabilities.tolist(), strict=True)
        ]
        return predictions[0] if _is_one_image(images) else predictions

    def probabilities(self, images: OneImage | Iterable[OneImage]) -> np.ndarray:
        """Calibrated, in float32: a row for each image (one row for one image) and a column for each class."""
        items = _listed(images)
        rows = np.empty((len(items), len(self.description.classes)), np.float32)
        for index, outcome in enumerate(self.each(items, _as_source)):
            if isinstance(outcome, UnreadableImage):
                item = items[index]
                name = os.fspath(item) if isinstance(item, str | os.PathLike) else f"image {index}"
                raise UserError(f"Cannot read {name}: {outcome}. Mend it, or leave it out.") from outcome
            rows[index] = outcome
        return rows

    def each[Item](
        self, items: Sequence[Item], source_of: Callable[[Item], ImageSource]
    ) -> Iterator[np.ndarray | UnreadableImage]:
        """Yield each item's probabilities, or why it cannot be read. `source_of` is called from several threads."""

        def classify(batch: Sequence[Item]) -> list[np.ndarray | UnreadableImage]:
            outcomes: list[np.ndarray | UnreadableImage] = []
            for item in batch:
                try:
                    outcomes.append(self.pixels(source_of(item)))
                except UnreadableImage as error:
                    outcomes.append(error)
            readable = [outcome for outcome in outcomes if isinstance(outcome, np.ndarray)]
            rows = iter(self.runtime(np.stack(readable)) if readable else ())
            return [next(rows) if isinstance(outcome, np.ndarray) else outcome for outcome in outcomes]

        return map_batches(classify, items, batch_size(self.runtime, self.description.preprocessing.shape))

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


def _as_source(image: OneImage) -> ImageSource:
    return io.BytesIO(image) if isinstance(image, bytes) else image
