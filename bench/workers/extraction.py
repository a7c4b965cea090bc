"""A worker's backbones: their probes and their features, by ONNX Runtime on a processor and else by torch."""

from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from bench.config.params import Extractor, Shape
from bench.families import backbones
from bench.families.network import Network
from bench.system.array_file import ArrayFile, RowSource
from bench.training.batches import Batches, as_images, outputs
from bench.training.device import Device
from bench.training.latency import timings, torch_seconds
from bench.workers import jobs
from bench.workers.anatomy import dissect
from bench.workers.backbone_graph import BackboneGraph, runner

KEPT = 2
"""Of the networks and sessions that were used last."""


class Extraction:
    def __init__(self, device: Device, open_array: Callable[[ArrayFile], RowSource]) -> None:
        self._device, self._open = device, open_array
        self._graphs: dict[ArrayFile, BackboneGraph] = {}
        self._recent: dict[object, object] = {}

    def graph(self, job: jobs.Job, extractor: Extractor) -> BackboneGraph | None:
        """If there is one that gives this extractor's features."""
        assert job.backbone
        if not extractor.depth:
            return None
        if job.backbone not in self._graphs:
            revision, weights = job.backbone.path.parent.name, partial(self._weights, job.backbone)
            self._graphs[job.backbone] = BackboneGraph(extractor.backbone, revision, weights)
        graph = self._graphs[job.backbone]
        return graph if graph.anatomy else None

    def load(self, job: jobs.Job, extractor: Extractor) -> Network:
        """A copy of its own, on the processor."""
        assert job.backbone
        return backbones.build_extractor(extractor, self._weights(job.backbone))

    def features(self, job: jobs.ExtractFeatures) -> np.ndarray:
        deepest, depths = job.extractors[-1], tuple(extractor.depth for extractor in job.extractors)
        pixels, device = self._open(job.pixels), self._device.exact if job.exact else self._device
        if device.where.type == "cpu" and (graph := self.graph(job, deepest)):
            key = deepest, depths, job.exact, pixels.shape[1:]
            return self._kept(key, lambda: runner(graph.cut(depths, job.exact), pixels.shape[1:]))(pixels[job.rows])
        network = self.placed(job, deepest)
        assert isinstance(network.body, backbones.Backbone)
        model = backbones.AtDepths(network.body, depths) if deepest.depth else network
        return outputs(model, Batches(pixels, job.rows, device), device)

    def probe(self, job: jobs.ProbeBackbone) -> jobs.Probe:
        graph, device = self.graph(job, job.extractor), self._device
        if graph and (anatomy := graph.anatomy):
            exactly, shares = _graph_times(graph, anatomy)
            # Other work goes on beside the probe. That is in the price of features, but not in a latency.
            latency = min(exactly)
            if device.where.type == "cpu":
                quickly = exactly if graph.precision == "float32" else _timings(graph, anatomy, max(shares), False)
                times = {"seconds": median(quickly), "exact_seconds": median(exactly), "latency_seconds": latency}
                return jobs.Probe(anatomy=anatomy, precision=graph.precision, shares=shares, **times)
        else:
            whole = self.load(job, job.extractor._replace(depth=0))
            assert isinstance(whole.body, backbones.Backbone)
            anatomy, _ = dissect(job.extractor.backbone, whole.body, blank(job.extractor.shape, 3))
            latency = torch_seconds(whole, blank(anatomy.shape, 3), Device.choose("cpu").exact, 0.02, runs=1)
            shares = _by_operations(anatomy)
        network = self.placed(job, Extractor(job.extractor.backbone, anatomy.shape))
        batch = blank(anatomy.shape, 3, 6 if device.where.type == "cpu" else 64)
        quickest, exact = (
            torch_seconds(network, batch, one, 0.03, runs=1) / len(batch) for one in (device, device.exact)
        )
        times = {"seconds": quickest, "exact_seconds": exact, "latency_seconds": latency}
        return jobs.Probe(anatomy=anatomy, precision=device.precision, shares=shares, **times)

    def placed(self, job: jobs.Job, extractor: Extractor) -> Network:
        """On the device, and shared between jobs."""
        return self._kept(extractor, lambda: self._device.place(self.load(job, extractor)))

    def _kept[Made](self, key: object, make: Callable[[], Made]) -> Made:
        made = self._recent.pop(key, None) or make()
        self._recent = dict([*self._recent.items(), (key, made)][-KEPT:])
        return made  # type: ignore[return-value]

    def _weights(self, checkpoint: ArrayFile) -> dict[str, Tensor]:
        return safetensors.torch.load(self._open(checkpoint)[:].tobytes())


def _graph_times(graph: BackboneGraph, anatomy: jobs.Anatomy) -> tuple[list[float], dict[int, float]]:
    """The deepest cut's exact timings, and each depth's share. Early convolutions are slow for their operations."""
    deepest = _timings(graph, anatomy, max(anatomy.cuts), True)
    if graph.precision == "int8":
        return deepest, _by_operations(anatomy)
    shallower = range(1, max(anatomy.cuts))
    shares = {depth: min(_timings(graph, anatomy, depth, True)) / min(deepest) for depth in shallower}
    return deepest, dict.fromkeys(anatomy.cuts, 1.0) | shares


def _timings(graph: BackboneGraph, anatomy: jobs.Anatomy, depth: int, exact: bool) -> list[float]:
    pixels = np.zeros((1, *anatomy.shape, 3), np.uint8)
    return timings(partial(runner(graph.cut([depth], exact), pixels.shape[1:]), pixels), patience=0.05)


def _by_operations(anatomy: jobs.Anatomy) -> dict[int, float]:
    return {depth: cut.flops / anatomy.cuts[0].flops for depth, cut in anatomy.cuts.items()}


def blank(shape: Shape, channels: int, count: int = 1) -> Tensor:
    return as_images(torch.full((count, *shape, channels), 128, dtype=torch.uint8))
