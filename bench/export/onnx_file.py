"""Adds `model.onnx` to a model folder."""

import io
import warnings
from pathlib import Path

import onnx
import torch

from bench.atomic import write_atomically
from bench.errors import UserError
from bench.export.bundle import read_description
from bench.export.runtime import ONNX_FILE, ONNX_INPUT, ONNX_OUTPUT, onnx_metadata
from bench.export.torch_runtime import Classifier

OPSET = 18


def add_onnx(folder: Path) -> None:
    """One file for any batch size, with the standardising, the temperature and the softmax inside."""
    description = read_description(folder)
    size, channels = description.preprocessing.size, description.preprocessing.channels
    classifier = Classifier(folder, description)
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        try:
            # The tracing exporter takes a tenth of the time of the torch.export one, so a study can afford it.
            torch.onnx.export(
                classifier,
                (torch.zeros(2, size, size, channels, dtype=torch.uint8),),
                graph,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=OPSET,
                input_names=[ONNX_INPUT],
                output_names=[ONNX_OUTPUT],
                dynamic_axes={ONNX_INPUT: {0: "batch"}, ONNX_OUTPUT: {0: "batch"}},
            )
        except torch.onnx.OnnxExporterError as error:
            raise UserError(
                f"{description.architecture} has no ONNX form ({str(error).splitlines()[0]}): "
                "choose another with --trial, or use its folder with `predict`."
            ) from error
    model = onnx.load_from_string(graph.getvalue())
    onnx.helper.set_model_props(model, onnx_metadata(description))
    write_atomically(folder / ONNX_FILE, model.SerializeToString())
