"""The model folder: weights as safetensors, and a JSON that says what they are. Reading it runs no code."""

import json
from pathlib import Path
from typing import Literal

from bench.config.params import Blueprint, Shape
from bench.config.spec import Metric
from bench.config.validation import Frozen
from bench.stats.scores import OperatingPoint, Reviewed, TestResult
from bench.store.records import Latency
from bench.system.errors import UserError, require_known_format

MODEL_FORMAT = 2
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "model.safetensors"


class Preprocessing(Frozen):
    """An image is turned upright and stretched to its shape; the network standardises it itself."""

    size: int | Shape
    """The side, or else the height and width."""
    channels: int
    native_size: tuple[int, int]
    """The median width and height of the training photos."""
    brightness: tuple[float, float] | None = None
    """Black and white in float and 16-bit images. None if it was trained on 8-bit ones, or is of format version 1."""

    @property
    def shape(self) -> Shape:
        return Shape(self.size, self.size) if isinstance(self.size, int) else self.size


class Quantisation(Frozen):
    """How an ONNX file was put in 8 bits, and the check that allowed it."""

    method: Literal["dynamic", "static"]
    validation_images: int
    lent: int
    """Those of them that are from the training split, since the validation split is small."""
    float32_score: float
    score: float = 0.0
    """The study's metric on those images, as is `float32_score`."""
    tolerance: float
    float32_latency: Latency
    """Measured beside the int8 file's."""

    @property
    def images(self) -> str:
        return f"{self.validation_images:,} validation {'and training ' * bool(self.lent)}images"


class Screening(Frozen):
    """Which images a person should see."""

    unfamiliar_above: float = 1.0
    """Of the graph's second output."""
    margin: float
    """An answer that is nearer to the decision than this, in log odds."""
    test: Reviewed | None = None


class ModelDescription(Frozen):
    format_version: int = MODEL_FORMAT
    architecture: str
    blueprint: Blueprint
    classes: list[str]
    preprocessing: Preprocessing
    temperature: float
    """Confidences are the softmax of the logits divided by this."""
    positive: str | None
    threshold: float | None
    """When set, an image is `positive` if that class's confidence reaches it, and else the likeliest other class."""
    study: str
    trial: int
    training: str
    """A sentence on how these weights were trained."""
    images_seen: int = 0
    """In that training, counting each time."""
    generated_data: bool
    fingerprint: str
    parameter_count: int
    backbone_licence: str | None
    latency: Latency | None
    metric: Metric
    test: TestResult | None
    operating_point: OperatingPoint | None = None
    """How `threshold` was chosen, and what it catches."""
    quantisation: Quantisation | None = None
    """When set, the model is its int8 ONNX file: `latency`, `test` and `threshold` are that file's."""
    screening: Screening | None = None
    """None in format version 1, whose graph has no second output."""
    trained_on_test: bool = False
    """Then `test` is that of its sibling, which was not."""

    @property
    def positive_index(self) -> int | None:
        return None if self.positive is None else self.classes.index(self.positive)

    @property
    def runs_only_in_onnx(self) -> bool:
        return bool(self.quantisation or self.blueprint.params.code_digest)

    @property
    def precision(self) -> str:
        return "int8" if self.quantisation else "float32"

    @property
    def test_ignores_threshold(self) -> bool:
        """As in format version 1."""
        return self.threshold is not None and self.operating_point is None


def write_model(folder: Path, description: ModelDescription, weights: bytes) -> None:
    """Fills a folder that `atomic_folder` gave. `weights` is the safetensors form of a `Network`'s state."""
    (folder / WEIGHTS_FILE).write_bytes(weights)
    write_description(folder, description)


def write_description(folder: Path, description: ModelDescription) -> None:
    (folder / DESCRIPTION_FILE).write_text(description.model_dump_json(indent=2), encoding="utf-8")


def read_description(folder: Path) -> ModelDescription:
    file = folder / DESCRIPTION_FILE
    if not file.is_file():
        raise UserError(f"{folder} is not a model folder: give a study's best/ folder, or one that `export` wrote.")
    try:
        stored = json.loads(file.read_bytes())
        require_known_format(stored["format_version"], MODEL_FORMAT, f"The model in {folder}")
        return ModelDescription.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{file} is damaged or is not a model description: export the model again.") from error
