"""A model folder's graph in 8 bits, in a form where no image's result depends on the others in its batch."""

from types import SimpleNamespace
from typing import Literal

import numpy as np
import onnx

from bench.export.batch_scan import image_by_image, is_image_by_image
from bench.export.int8_products import is_mostly_products, of_unfamiliarity, quantiser_output, with_int8_products
from bench.predict.runtime import ONNX_INPUT
from bench.system.errors import UserError

Method = Literal["dynamic", "static"]
_LAYERS = ("Conv", "Gemm", "MatMul")


def in_int8(model: onnx.ModelProto, calibration: np.ndarray) -> tuple[onnx.ModelProto, Method]:
    """`calibration` are images for a convolutional network, whose activations get fixed scales."""
    if is_image_by_image(model):
        raise UserError(
            "--int8 needs a network whose forward pass takes `x.size(0)`, not `len(x)`, for its batch size."
        )
    if is_mostly_products(model) or all(node.op_type != "Conv" for node in model.graph.node):
        return image_by_image(with_int8_products(model)), "dynamic"
    return _with_fixed_scales(model, calibration), "static"


def _with_fixed_scales(model: onnx.ModelProto, calibration: np.ndarray) -> onnx.ModelProto:
    from onnxruntime.quantization import QuantType, quantize_static

    feeds = ({ONNX_INPUT: image[None]} for image in calibration)
    with quantiser_output() as file:
        quantize_static(
            model,
            file,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            op_types_to_quantize=[*_LAYERS, "Relu", "Clip", "MaxPool"],
            nodes_to_exclude=[*_left_in_float(model.graph), *of_unfamiliarity(model.graph)],
            activation_type=QuantType.QUInt8,
            per_channel=True,
            # Without VNNI, sums of full 8-bit weights saturate.
            reduce_range=True,
        )
        return onnx.load(file)


def _left_in_float(graph: onnx.GraphProto) -> list[str]:
    """The last layer, so that a threshold has fine confidences to choose from; and convolutions of few inputs.

    The first and the depthwise ones hold few weights, are no faster in 8 bits, and cause most of the error.
    """
    exact = of_unfamiliarity(graph)
    *layers, last = (node for node in graph.node if node.op_type in _LAYERS and node.name not in exact)
    shapes = {weight.name: weight.dims for weight in graph.initializer}
    narrow = [node.name for node in layers if node.op_type == "Conv" and shapes.get(node.input[1], (0, 0))[1] <= 3]
    return [last.name, *(narrow if len(narrow) < len(layers) else [])]
