"""A model folder's graph in 8 bits, in a form where no image's result depends on the others in its batch."""

from types import SimpleNamespace
from typing import Literal

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.export.int8_products import is_mostly_products, of_unfamiliarity, quantiser_output, with_int8_products
from bench.predict.runtime import ONNX_INPUT

Method = Literal["dynamic", "static"]
_LAYERS = ("Conv", "Gemm", "MatMul")


def in_int8(model: onnx.ModelProto, calibration: np.ndarray) -> tuple[onnx.ModelProto, Method]:
    """`calibration` are images for a convolutional network, whose activations get fixed scales."""
    if is_mostly_products(model) or all(node.op_type != "Conv" for node in model.graph.node):
        return _image_by_image(with_int8_products(model)), "dynamic"
    return _with_fixed_scales(model, calibration), "static"


def _image_by_image(model: onnx.ModelProto) -> onnx.ModelProto:
    """Wraps the graph in a scan over its batch."""
    inner = model.graph
    (pixels,), outputs = inner.input, [output.name for output in inner.output]
    renamed = {name: f"{name}_of_one" for name in (ONNX_INPUT, *outputs)}
    for names in (names for node in inner.node for names in (node.input, node.output)):
        names[:] = [renamed.get(name, name) for name in names]
    shape = [axis.dim_value for axis in pixels.type.tensor_type.shape.dim[1:]]
    body = helper.make_graph(
        [
            helper.make_node("Unsqueeze", ["one_image", "batch_axis"], [renamed[ONNX_INPUT]]),
            *inner.node,
            *(helper.make_node("Squeeze", [renamed[name], "batch_axis"], [f"own_{name}"]) for name in outputs),
        ],
        "one image",
        [helper.make_tensor_value_info("one_image", onnx.TensorProto.UINT8, shape)],
        [helper.make_tensor_value_info(f"own_{name}", onnx.TensorProto.FLOAT, None) for name in outputs],
        [*inner.initializer, numpy_helper.from_array(np.zeros(1, np.int64), "batch_axis")],
    )
    scan = helper.make_node("Scan", [ONNX_INPUT], outputs, body=body, num_scan_inputs=1)
    graph = helper.make_graph([scan], inner.name, [pixels], inner.output)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)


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
