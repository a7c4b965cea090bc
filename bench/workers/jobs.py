"""The work that a coordinator hands to a worker, and what comes back. Plain data: no torch, no database."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bench.config.params import Blueprint, Extractor, Shape
from bench.config.validation import Frozen
from bench.stats.familiarity import Familiarity
from bench.store.model_folder import ModelDescription
from bench.store.records import Timing
from bench.system.array_file import ArrayFile
from bench.system.user_code import Code
from bench.training.task import Fitted, Task


class Hardware(Frozen):
    kind: str
    name: str
    precision: str
    gpus: int
    gpu_fault: str | None = None
    """Why a GPU that torch sees was passed over."""


class HubFile(NamedTuple):
    repository: str
    name: str
    revision: str | None = None


class Cut(Frozen):
    """A backbone at one depth."""

    features: int
    parameters: int
    flops: float


class Anatomy(Frozen):
    """What is counted of a backbone, at one input shape."""

    shape: Shape
    cuts: dict[int, Cut]
    """By depth."""
    parameters_a_pixel: float
    """A transformer has a position embedding for each patch."""
    licence: str | None

    def parameters(self, extractor: Extractor) -> int:
        further = math.prod(extractor.shape) - math.prod(self.shape)
        return self.cuts[extractor.depth].parameters + round(further * self.parameters_a_pixel)


class Probe(Frozen):
    """A backbone on this device. Times are for one image of the anatomy's shape, at the full depth."""

    anatomy: Anatomy
    precision: str
    """Of the features of a cut, unless they must be exact."""
    seconds: float
    exact_seconds: float
    """In float32, as testing and prediction run."""
    latency_seconds: float
    """The same, at batch 1 on one thread of the processor."""
    shares: dict[int, float]
    """Of those times, by depth."""


@dataclass(frozen=True, kw_only=True)
class Job:
    threads: int = 1
    backbone: ArrayFile | None = None
    """The published checkpoint, of the extractor."""
    code: Code | None = None
    """The user's own, which builds its network. The dispatcher adds it."""


@dataclass(frozen=True, kw_only=True)
class DescribeHardware(Job):
    """Gives `Hardware`."""


@dataclass(frozen=True, kw_only=True)
class LocateBackbone(Job):
    """Gives the `HubFile` of its weights, or None if timm knows of none."""

    name: str


@dataclass(frozen=True, kw_only=True)
class ProbeBackbone(Job):
    """Gives a `Probe`."""

    extractor: Extractor


@dataclass(frozen=True, kw_only=True)
class ExtractFeatures(Job):
    """Gives an array of rows × features: those of each extractor, side by side."""

    extractors: list[Extractor]
    """Of one pass, the deepest last."""
    pixels: ArrayFile
    rows: np.ndarray
    exact: bool


@dataclass(frozen=True, kw_only=True)
class Train(Job):
    """Gives `Trained`. It has `features` if there is an extractor, and `pixels` unless that stays frozen."""

    blueprint: Blueprint
    task: Task
    pixels: ArrayFile | None = None
    features: ArrayFile | None = None
    start_from: bytes | None = None
    """Weights of the same network, in place of random ones."""
    keep_weights_below: float = -np.inf
    """The weights come back if the validation loss is below this."""
    time_inference: bool = False
    max_latency_ms: float = np.inf
    """Above this the network is not trained at all."""
    extractor_latency_ms: float = 0.0
    """Known already. Only what follows the extractor is timed."""
    tries_flips: bool = False


@dataclass(frozen=True)
class Trained:
    outcome: Fitted
    timing: Timing
    weights: bytes | None
    """Safetensors: of the head alone over a frozen backbone, else of the whole network."""
    kept_when_flipped: dict[str, float]
    """See `training.symmetry`. Empty unless it was asked for and the network has learnt something."""


@dataclass(frozen=True, kw_only=True)
class Predict(Job):
    """Gives float32 logits with the traits beside them. Over a frozen backbone, those are its `inputs`, not pixels."""

    blueprint: Blueprint
    weights: bytes
    inputs: ArrayFile
    rows: np.ndarray


@dataclass(frozen=True, kw_only=True)
class MeasureLatency(Job):
    """Gives a `Latency`."""

    blueprint: Blueprint


@dataclass(frozen=True, kw_only=True)
class Assemble(Job):
    """Gives the safetensors of the whole model, from those that `Train` gave."""

    blueprint: Blueprint
    weights: bytes
    familiarity: Familiarity | None = None


@dataclass(frozen=True, kw_only=True)
class ConvertToOnnx(Assemble):
    """Gives the bytes of `model.onnx` instead."""

    description: ModelDescription
    examples: np.ndarray
    """Pixels on which the graph must agree with torch."""
