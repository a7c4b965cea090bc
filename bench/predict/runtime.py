"""What runs a model folder's network. ONNX Runtime is preferred: it has answered before torch is imported."""

import json
import math
import os
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.config.params import Shape
from bench.store.model_folder import ModelDescription
from bench.system.errors import UserError

ONNX_FILE = "model.onnx"
ONNX_INPUT = "pixels"
ONNX_OUTPUT = "probabilities"
LARGEST_BATCH = 256


class Runtime(Protocol):
    batch_pixels: int
    """The size of a batch that it runs well, as images × height × width."""

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 N×H×W×C to calibrated float32 probabilities. Several threads may call it at once."""


def onnx_runtime_name() -> str:
    from importlib import metadata

    return f"ONNX Runtime {metadata.version('onnxruntime')}"


def batch_size(runtime: Runtime, shape: Shape) -> int:
    return min(max(runtime.batch_pixels // math.prod(shape), 1), LARGEST_BATCH)


def open_runtime(folder: Path, description: ModelDescription, device: str) -> Runtime:
    on_processor = device in ("auto", "cpu")
    if description.quantisation and not on_processor:
        raise UserError(f"{folder} is an int8 model, for the processor: leave out --device, or export without --int8.")
    if description.quantisation or (on_processor and (folder / ONNX_FILE).is_file()):
        return OnnxRuntime(folder / ONNX_FILE, description)
    from bench.predict.torch_runtime import TorchRuntime

    return TorchRuntime(folder, description, device)


def onnx_metadata(description: ModelDescription) -> dict[str, str]:
    """What a program needs beside the graph. Each value is JSON."""
    facts = description.model_dump(include={"classes", "positive", "threshold", "temperature", "generated_data"})
    facts |= description.preprocessing.model_dump(include={"size", "channels", "brightness"})
    facts["precision"] = description.precision
    return {key: json.dumps(value, ensure_ascii=False) for key, value in facts.items()}


class OnnxRuntime:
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
        remedy += ", or delete this file to predict from the safetensors weights" * (not description.quantisation)
        try:
            self._session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no common base class.
            raise UserError(f"{file} is {'damaged' if file.exists() else 'missing'}: {remedy}.") from error
        # Format version 1 names no precision.
        stored = {"precision": json.dumps("float32")} | self._session.get_modelmeta().custom_metadata_map
        expected = onnx_metadata(description)
        if any(stored.get(key) != expected[key] for key in ("classes", "temperature", "size", "channels", "precision")):
            raise UserError(f"{file} is not the model that the JSON beside it describes: {remedy}.")

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        return self._session.run([ONNX_OUTPUT], {ONNX_INPUT: pixels})[0]
