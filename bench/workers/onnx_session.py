"""ONNX Runtime as `predict` runs it: on the processor, with one thread."""

import os
from typing import Any

import onnx

# Its official builds report usage unless this is set before the import.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def open_session(graph: onnx.ModelProto, lengths: dict[str, int] | None = None) -> Any:
    """`lengths` fixes free axes, by their names."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for axis, length in (lengths or {}).items():
        options.add_free_dimension_override_by_name(axis, length)
    return onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])
