"""What runs a model folder's network. ONNX Runtime is preferred: it has answered before torch is imported."""

import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from bench.config.params import Shape
from bench.store.model_folder import ModelDescription
from bench.system.errors import UserError

ONNX_FILE = "model.onnx"
ONNX_INPUT = "pixels"
ONNX_OUTPUT = "probabilities"
ONNX_UNFAMILIARITY = "unfamiliarity"
LARGEST_BATCH = 256


class Answers(NamedTuple):
    probabilities: np.ndarray
    """Calibrated, in float32."""
    unfamiliarity: np.ndarray | None = None
    """None for a model of format version 1."""

    @classmethod
    def joined(cls, parts: Sequence[Answers], classes: int) -> Answers:
        """Of batches, or of single images."""
        probabilities = np.vstack([np.empty((0, classes), np.float32), *(part.probabilities for part in parts)])
        distances = [part.unfamiliarity for part in parts if part.unfamiliarity is not None]
        return cls(probabilities, np.hstack(distances) if distances else None)


class Runtime(Protocol):
    batch_pixels: int
    """The size of a batch that it runs well, as images × height × width."""

    def answers(self, pixels: np.ndarray) -> Answers:
        """Of uint8 N×H×W×C. Several threads may call it at once."""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self.answers(pixels).probabilities


def onnx_runtime_name() -> str:
    from importlib import metadata

    return f"ONNX Runtime {metadata.version('onnxruntime')}"


def batch_size(runtime: Runtime, shape: Shape) -> int:
    return min(max(runtime.batch_pixels // math.prod(shape), 1), LARGEST_BATCH)


def onnx_metadata(description: ModelDescription) -> dict[str, str]:
    """What a program needs beside the graph. Each value is JSON."""
    facts = description.model_dump(include={"classes", "positive", "threshold", "temperature", "generated_data"})
    facts |= description.preprocessing.model_dump(include={"size", "channels", "brightness"})
    facts["precision"] = description.precision
    facts["unfamiliar_above"] = description.screening and description.screening.unfamiliar_above
    return {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()}


class OnnxRuntime(Runtime):
    # Small enough for the activations to stay in a core's cache.
    batch_pixels = 16 * 64 * 64

    def __init__(self, file: Path, description: ModelDescription) -> None:
        # Its official builds report usage unless this is set before the import.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # The caller runs one batch a core, which is faster than sharing each batch among the cores.
        options.intra_op_num_threads = 1
        remedy = "export the model again"
        remedy += ", or delete this file to predict from the safetensors weights" * (not description.runs_only_in_onnx)
        try:
            self._session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no common base class.
            raise UserError(f"{file} is {'damaged' if file.exists() else 'missing'}: {remedy}.") from error
        # Format version 1 names no precision.
        stored = {"precision": json.dumps("float32")} | self._session.get_modelmeta().custom_metadata_map
        expected = onnx_metadata(description)
        if any(stored.get(key) != expected[key] for key in ("classes", "temperature", "size", "channels", "precision")):
            raise UserError(f"{file} is not the model that the JSON beside it describes: {remedy}.")

    def answers(self, pixels: np.ndarray) -> Answers:
        return Answers(*self._session.run(None, {ONNX_INPUT: pixels}))
