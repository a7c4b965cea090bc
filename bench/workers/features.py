"""Frozen backbones: their weights, what they cost here, and their cached features."""

import math
import time
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future

import numpy as np

from bench.config.params import Extractor, Params
from bench.data.cache import RowCache
from bench.data.dataset import CACHE_VERSION, Dataset
from bench.system.array_file import ArrayFile
from bench.system.errors import UserError
from bench.system.progress import Progress
from bench.workers.downloads import WeightsDownload
from bench.workers.jobs import Cut, ExtractFeatures, Probe, ProbeBackbone
from bench.workers.pool import Dispatcher

type Steps[Result] = Generator[None, None, Result]
"""Work that yields whenever it waits, so that the search can go on beside it."""

NOMINAL_FLOPS = 1e11
SECONDS_A_FEATURE_JOB = 1.0


class Features:
    def __init__(
        self, dataset: Dataset, dispatcher: Dispatcher, uses_clock: bool, precision: str, progress: Progress
    ) -> None:
        self._dataset, self._dispatcher, self._uses_clock = dataset, dispatcher, uses_clock
        self._precision, self._progress = precision, progress
        self._downloads: dict[str, WeightsDownload] = {}
        self._caches: dict[tuple[Extractor, str], RowCache] = {}
        self.probes: dict[str, Probe] = {}
        self.companions: list[Extractor] = []
        """Those that are in use, and get their features from any pass that goes by."""

    def download(self, backbone: str) -> Future[ArrayFile]:
        if backbone not in self._downloads:
            self._downloads[backbone] = WeightsDownload(backbone, self._dispatcher)
        return self._downloads[backbone].file

    def probe(self, extractor: Extractor) -> Steps[None]:
        """Its backbone, at its shape unless any will do. Raises `Unavailable` or `JobFailed`."""
        if (backbone := extractor.backbone) in self.probes:
            return
        download = self.download(backbone)
        located = self._downloads[backbone].located
        while not located.done() or (self._uses_clock and not download.done()):
            yield
        future = self._dispatcher.submit(ProbeBackbone(extractor=extractor, backbone=download.result()))
        while not future.done():
            yield
        self.probes[backbone] = future.result()

    def width(self, extractor: Extractor) -> int:
        return self._cut(extractor).features

    def parameters(self, extractor: Extractor) -> int:
        self._cut(extractor)
        return self.probes[extractor.backbone].anatomy.parameters(extractor)

    def flops(self, extractor: Extractor) -> float:
        return self._cut(extractor).flops * self._growth(extractor)

    def image_seconds(self, extractor: Extractor, exact: bool = False) -> float:
        """Of the pass that gives its features."""
        probe, deepest = self.probes[extractor.backbone], self._together(extractor, exact)[-1]
        if not self._uses_clock:
            return self.flops(deepest) / NOMINAL_FLOPS
        # Attention and the processor's caches make cost grow a little faster than area.
        growth = max(self._growth(extractor) ** power for power in (0.9, 1.05))
        return growth * probe.shares[deepest.depth] * (probe.exact_seconds if exact else probe.seconds)

    def latency_seconds(self, extractor: Extractor) -> float:
        """An estimate for one image alone, from the probe."""
        probe = self.probes[extractor.backbone]
        return probe.latency_seconds * probe.shares[extractor.depth] * self._growth(extractor)

    def seconds(self, extractor: Extractor, rows: np.ndarray, exact: bool = False) -> float:
        """The core-seconds that `extract` would take."""
        if not self._uses_clock:
            return len(rows) * self.image_seconds(extractor, exact)
        rows = self._cache(extractor, exact).missing(rows)
        decoding = self._dataset.decode_seconds(extractor.shape, rows) * self._dispatcher.pool.solo_threads()
        return len(rows) * self.image_seconds(extractor, exact) + decoding

    def extract(
        self, extractor: Extractor, rows: np.ndarray, exact: bool = False, deadline: float = math.inf
    ) -> Steps[np.ndarray]:
        """Returns the rows whose features are cached: all, or a random part if the deadline came first."""
        cache, slots = self._cache(extractor, exact), max(1, self._dispatcher.pool.slots())
        missing = np.random.default_rng(0).permutation(cache.missing(rows))
        if not len(missing):
            return rows
        activity, together = f"Features of {extractor.backbone} at {extractor.shape}", self._together(extractor, exact)
        pixels = self._dataset.pixels(extractor.shape, missing, self._progress)
        rounds = math.ceil(len(missing) * self.image_seconds(extractor, exact) / SECONDS_A_FEATURE_JOB / slots)
        waiting = deque(np.array_split(missing, min(len(missing), rounds * slots)))
        exact = self._precision_of(extractor, exact) == "float32"
        running: dict[Future, np.ndarray] = {}
        checkpoint, done = self.download(extractor.backbone).result(), 0
        while waiting or running:
            while waiting and len(running) < slots:
                part = waiting.popleft()
                job = ExtractFeatures(extractors=together, backbone=checkpoint, pixels=pixels, rows=part, exact=exact)
                running[self._dispatcher.submit(job)] = part
            self._progress(activity, done, len(missing))
            yield
            for future in [future for future in running if future.done()]:
                part, ends = running.pop(future), np.cumsum(list(map(self.width, together)))
                for one, features in zip(together, np.hsplit(future.result(), ends[:-1]), strict=True):
                    self._cache(one, exact).fill(part, features)
                done += len(part)
            if time.time() > deadline:
                waiting.clear()
        self._progress(activity, done, done)
        return np.setdiff1d(rows, cache.missing(rows))

    def file(self, extractor: Extractor, rows: np.ndarray, exact: bool = False) -> ArrayFile:
        cache = self._cache(extractor, exact)
        assert not len(cache.missing(rows)), "features are extracted before they are used"
        return cache.file()

    def checkpoint(self, params: Params) -> ArrayFile | None:
        return self.download(params.extractor.backbone).result() if params.extractor else None

    def cached_count(self, extractor: Extractor, rows: np.ndarray, exact: bool) -> int:
        return len(rows) - len(self._cache(extractor, exact).missing(rows))

    def has(self, extractor: Extractor | None, rows: np.ndarray) -> bool:
        """A model without an extractor lacks nothing."""
        return not extractor or (
            extractor.backbone in self.probes and self.cached_count(extractor, rows, False) == len(rows)
        )

    def complete[Result](self, steps: Steps[Result]) -> Result:
        """Runs the steps to their end, with nothing beside them."""
        while True:
            try:
                next(steps)
            except StopIteration as end:
                return end.value
            self._dispatcher.wait()

    def _cut(self, extractor: Extractor) -> Cut:
        cuts = self.probes[extractor.backbone].anatomy.cuts
        if extractor.depth not in cuts:
            raise UserError(f"{extractor.backbone} has {max(cuts)} stages: lower conv_layers = {extractor.depth}.")
        return cuts[extractor.depth]

    def _growth(self, extractor: Extractor) -> float:
        return math.prod(extractor.shape) / math.prod(self.probes[extractor.backbone].anatomy.shape)

    def _together(self, extractor: Extractor, exact: bool) -> list[Extractor]:
        """Shallower companions cost nothing. Deeper ones will be tested on the same images, so they join that pass."""
        alike = [one for one in self.companions if one.one_pass == extractor.one_pass]
        return sorted({extractor, *(one for one in alike if exact or one.depth < extractor.depth)})

    def _precision_of(self, extractor: Extractor, exact: bool) -> str:
        return "float32" if exact else self.probes[extractor.backbone].precision if extractor.depth else self._precision

    def _cache(self, extractor: Extractor, exact: bool) -> RowCache:
        precision = self._precision_of(extractor, exact)
        if (extractor, precision) not in self._caches:
            # The hub names a checkpoint's folder by its commit.
            revision = self.download(extractor.backbone).result().path.parent.name
            pixels = f"{CACHE_VERSION} {self._dataset.fingerprint} {self._dataset.brightness}"
            key = f"features {pixels} {extractor} {revision} {precision}"
            shape = len(self._dataset.labels), self.width(extractor)
            self._caches[extractor, precision] = RowCache(key, shape, np.float32)
        return self._caches[extractor, precision]
