"""Adds `model.onnx` to a model folder."""

import io
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from bench.export.agreement import agree
from bench.export.batch_scan import image_by_image
from bench.predict.runtime import ONNX_FILE, ONNX_INPUT, ONNX_OUTPUT, ONNX_UNFAMILIARITY, OnnxRuntime, onnx_metadata
from bench.predict.torch_runtime import Answering, Classifier
from bench.store.model_folder import ModelDescription, read_description, write_model
from bench.system.atomic import write_atomically
from bench.system.errors import UserError

OPSET = 18


def checked_onnx(description: ModelDescription, weights: bytes, examples: np.ndarray) -> bytes:
    """For a study's `best/`, where it lets `predict` answer without importing torch."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_model(folder, description, weights)
        expected = add_onnx(folder)(torch.from_numpy(examples))[0].numpy()
        if not agree(OnnxRuntime(folder / ONNX_FILE, description)(examples), expected):
            raise UserError("ONNX and torch give different answers")
        return (folder / ONNX_FILE).read_bytes()


def add_onnx(folder: Path) -> Classifier:
    """One file for any batch size, with the standardising, the temperature and the softmax inside."""
    description = read_description(folder)
    shape, channels = description.preprocessing.shape, description.preprocessing.channels
    classifier = Classifier(folder, description)
    try:
        model = classifier_graph(classifier, (*shape, channels))
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"{description.architecture} has no ONNX form ({str(error).splitlines()[0]}): "
            "choose another with --trial, or use its folder with `predict`."
        ) from error
    onnx.helper.set_model_props(model, onnx_metadata(description))
    write_atomically(folder / ONNX_FILE, model.SerializeToString())
    return classifier


def classifier_graph(
    classifier: Answering, image: tuple[int, ...], dtype: torch.dtype = torch.uint8
) -> onnx.ModelProto:
    outputs = [ONNX_OUTPUT, *[ONNX_UNFAMILIARITY] * (classifier.unfamiliarity is not None)]
    any_batch = {name: {0: "batch"} for name in (ONNX_INPUT, *outputs)}
    graph = traced(classifier, torch.zeros(2, *image, dtype=dtype), outputs, any_batch)
    if classifier.network.is_users_own:
        # Tracing takes `len(images)` for a constant, and the two graphs then differ.
        of_one = traced(classifier, torch.zeros(1, *image, dtype=dtype), outputs, any_batch)
        return graph if of_one.graph.node == graph.graph.node else image_by_image(of_one)
    return graph


def traced(module: nn.Module, example: Tensor, outputs: list[str], free: dict[str, dict[int, str]]) -> onnx.ModelProto:
    """`free` names the axes that may have any length."""
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter takes a tenth of the time of the torch.export one, so a study can afford it.
        torch.onnx.export(
            module,
            (example,),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[ONNX_INPUT],
            output_names=outputs,
            dynamic_axes=free,
        )
    return onnx.load_from_string(graph.getvalue())
