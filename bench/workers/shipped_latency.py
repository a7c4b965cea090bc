"""What a network will cost as the ONNX file that ships, in the runtime that `predict` uses."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from bench.config.params import Blueprint, Extractor
from bench.export.onnx_file import classifier_graph
from bench.families.network import Network
from bench.predict.runtime import ONNX_INPUT, onnx_runtime_name
from bench.predict.torch_runtime import Answering
from bench.stats.familiarity import Familiarity
from bench.training.batches import as_images
from bench.training.device import Device
from bench.training.latency import median_seconds, torch_seconds
from bench.workers.backbone_graph import BackboneGraph, runner
from bench.workers.onnx_session import open_session

MOST_BYTES_OF_A_GRAPH = 2**31
"""Protocol buffers hold no more."""


class Shipped(NamedTuple):
    seconds: float
    size: int
    """In bytes."""
    runtime: str = onnx_runtime_name()

    def followed_by(self, other: Shipped) -> Shipped:
        return Shipped(self.seconds + other.seconds, self.size + other.size)


def time_whole(network: Network, blueprint: Blueprint, patience: float) -> Shipped:
    one = np.zeros((1, *blueprint.params.shape, blueprint.channels), np.uint8)
    return _time(network, one, patience)


def time_head(head: nn.Sequential, features: int, patience: float) -> Shipped:
    return _time(Network(nn.Identity(), nn.Identity(), head), np.zeros((1, features), np.float32), patience)


def time_extractor(graph: BackboneGraph, extractor: Extractor, channels: int, patience: float) -> Shipped:
    """The machine's own graph has the same operations, and saves converting a backbone for each finalist."""
    assert graph.anatomy
    cut, pixels = graph.cut([extractor.depth], exact=True), np.zeros((1, *extractor.shape, channels), np.uint8)
    seconds = median_seconds(partial(runner(cut, pixels.shape[1:]), pixels), patience)
    return Shipped(seconds, 4 * graph.anatomy.parameters(extractor) + sum(node.ByteSize() for node in cut.graph.node))


def _time(network: Network, one: np.ndarray, patience: float) -> Shipped:
    """A network with no ONNX form is run by torch, as `predict` then does. A user's own has no such way to run."""
    example = torch.from_numpy(one)
    with torch.no_grad():
        _, traits = network.eval().logits_and_traits(as_images(example) if one.ndim == 4 else example)
    # Equal tensors would be stored once, so these differ from a fresh network's zeros and ones.
    blank = Familiarity.blank(traits.shape[1])
    model = Answering(network, blank._replace(centre=blank.centre + 0.5, scale=blank.scale + 0.5))
    size = sum(weight.nbytes for weight in model.state_dict().values())
    with suppress(*[torch.onnx.OnnxExporterError] * (not network.is_users_own)):
        if size < MOST_BYTES_OF_A_GRAPH:
            graph = classifier_graph(model, one.shape[1:], example.dtype)
            run = partial(open_session(graph).run, None, {ONNX_INPUT: one})
            return Shipped(median_seconds(run, patience), graph.ByteSize())
    return Shipped(
        torch_seconds(model, example, Device.choose("cpu").exact, patience), size, f"torch {torch.__version__}"
    )
