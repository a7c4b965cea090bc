"""A backbone in ONNX Runtime, which on a processor is far quicker than torch.

Each machine converts it once, into one graph that takes any shape and has an output for every depth.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from importlib import metadata
from typing import Any

import numpy as np
import onnx
import torch
from filelock import FileLock
from torch import Tensor, nn
from torch.onnx.utils import register_custom_op_symbolic

from bench.config.params import Shape
from bench.data.cache import claim_entry, writing_to_cache
from bench.export.int8_products import is_mostly_products, with_int8_products
from bench.export.onnx_file import OPSET, traced
from bench.families.backbones import Backbone
from bench.predict.runtime import ONNX_INPUT
from bench.system.atomic import write_atomically
from bench.training.batches import as_images
from bench.workers.anatomy import dissect
from bench.workers.jobs import Anatomy
from bench.workers.onnx_session import open_session

GRAPH_VERSION = 1
"""Raise it when a cut's features change."""
TRACED_AT, CHECKED_AT = Shape(112, 224), Shape(112, 112)
"""Whole patches of 14 or 16 pixels."""
AXES = ("height", "width", "channels")
ANATOMY_FILE, EXACT_FILE, INT8_FILE = "anatomy.json", "float32.onnx", "int8.onnx"


class BackboneGraph:
    def __init__(self, name: str, revision: str, weights: Callable[[], dict[str, Tensor]]) -> None:
        self._name, self._weights = name, weights
        versions = [metadata.version(library) for library in ("torch", "timm", "onnxruntime")]
        self._home = claim_entry("graph", f"{GRAPH_VERSION} {name} {revision} {versions}")

    @cached_property
    def anatomy(self) -> Anatomy | None:
        """None if the backbone has no such graph."""
        stored = self._stored(ANATOMY_FILE, self._convert)
        return Anatomy.model_validate_json(stored) if stored else None

    @cached_property
    def precision(self) -> str:
        """Of its quickest form."""
        return "int8" if is_mostly_products(self._exact()) else "float32"

    def cut(self, depths: Sequence[int], exact: bool) -> onnx.ModelProto:
        """ONNX Runtime runs all of a graph, whichever outputs are asked for."""
        is_exact = exact or self.precision == "float32"
        model = self._exact() if is_exact else onnx.load_from_string(self._stored(INT8_FILE, self._quantise))
        return onnx.utils.Extractor(model).extract_model([ONNX_INPUT], list(map(_output, depths)))

    def _exact(self) -> onnx.ModelProto:
        return onnx.load(self._home / EXACT_FILE)

    def _stored(self, file: str, make: Callable[[], bytes]) -> bytes:
        with writing_to_cache(), FileLock(self._home / f"{file}.lock"):
            if not (self._home / file).exists():
                write_atomically(self._home / file, make())
            return (self._home / file).read_bytes()

    def _quantise(self) -> bytes:
        return with_int8_products(self._exact()).SerializeToString()

    def _convert(self) -> bytes:
        """The graph must give what ships: the backbone as it is built for a shape and cut, here at another shape."""
        pixels = np.random.default_rng(0).integers(0, 256, (1, *CHECKED_AT, 3), np.uint8)
        weights = self._weights()
        try:
            shipped = Backbone(self._name, CHECKED_AT, dict(weights))
            anatomy, expected = dissect(self._name, shipped, as_images(torch.from_numpy(pixels)))
            depths = range(1, shipped.stages + 1)
            model = _trace(Backbone(self._name, None, weights), depths)
            found = runner(model, pixels.shape[1:])(pixels)
            np.testing.assert_allclose(found, torch.cat([expected[depth] for depth in depths], 1), 1e-3, 1e-3)
        except MemoryError:
            raise
        except Exception:  # timm, the exporter and ONNX Runtime each refuse in ways of their own.
            return b""
        write_atomically(self._home / EXACT_FILE, model.SerializeToString())
        return anatomy.model_dump_json().encode()


def runner(graph: onnx.ModelProto, image: Sequence[int]) -> Callable[[np.ndarray], np.ndarray]:
    """From pixels to the outputs side by side. Images go singly, so that none has a bearing on another's rounding."""
    session = open_session(graph, dict(zip(AXES, image, strict=True)))
    return lambda pixels: np.concatenate([np.hstack(session.run(None, {ONNX_INPUT: one[None]})) for one in pixels])


def _output(depth: int) -> str:
    return f"depth_{depth}"


class _EveryDepth(nn.Module):
    def __init__(self, backbone: Backbone, depths: Sequence[int]) -> None:
        super().__init__()
        self.backbone, self._depths = backbone, depths

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.backbone.at_depths(as_images(pixels), self._depths))


def _trace(backbone: Backbone, depths: Sequence[int]) -> onnx.ModelProto:
    register_custom_op_symbolic("aten::_upsample_bicubic2d_aa", _resize_positions, OPSET)
    example, free = torch.zeros(1, *TRACED_AT, 3, dtype=torch.uint8), {ONNX_INPUT: dict(enumerate(AXES, 1))}
    return traced(_EveryDepth(backbone, depths).eval().requires_grad_(False), example, list(map(_output, depths)), free)


def _resize_positions(graph: Any, embedding: Any, size: Any, *_: Any) -> Any:
    """The exporter lacks timm's antialiased resize. With the shape fixed, ONNX Runtime computes it once."""
    absent = graph.op("prim::Constant")
    absent.setType(torch._C.OptionalType.ofTensor())
    cubic = {"mode_s": "cubic", "antialias_i": 1, "cubic_coeff_a_f": -0.5, "exclude_outside_i": 1}
    size = graph.op("Cast", size, to_i=onnx.TensorProto.INT64)
    return graph.op("Resize", embedding, absent, absent, size, axes_i=[2, 3], **cubic)
