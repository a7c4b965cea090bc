"""Matrix products in 8 bits, which is where a transformer spends its time."""

import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx


def is_mostly_products(model: onnx.ModelProto) -> bool:
    """By its weights. Convolutions gain nothing from this kind of quantisation."""
    factors = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    sizes = {weight.name: math.prod(weight.dims) for weight in model.graph.initializer}
    return 2 * sum(size for name, size in sizes.items() if name in factors) > sum(sizes.values())


def with_int8_products(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each product takes one scale over its whole input, so the result must be run on one image at a time."""
    from onnxruntime.quantization import quantize_dynamic

    with quantiser_output() as file:
        # Without VNNI, sums of full 8-bit weights saturate.
        quantize_dynamic(
            model,
            file,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
            nodes_to_exclude=of_unfamiliarity(model.graph),
        )
        return onnx.load(file)


def of_unfamiliarity(graph: onnx.GraphProto) -> list[str]:
    """Its nodes, by their module's name. It is a small difference of large sums, which 8 bits would lose."""
    return [node.name for node in graph.node if node.name.startswith("/unfamiliarity/")]


@contextmanager
def quantiser_output() -> Iterator[Path]:
    """A file for it to write. Meanwhile it may not warn on the root logger, of steps that these graphs do not need."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch) / "int8.onnx"
    finally:
        logging.disable(before)
