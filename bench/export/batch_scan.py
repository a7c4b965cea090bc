"""A graph that holds for one image, as one for any batch."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.predict.runtime import ONNX_INPUT


def is_image_by_image(model: onnx.ModelProto) -> bool:
    return [node.op_type for node in model.graph.node] == ["Scan"]


def image_by_image(model: onnx.ModelProto) -> onnx.ModelProto:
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
