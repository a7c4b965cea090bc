"""Frozen backbones: their weights, what they cost here, and their cached features."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future

import numpy as np

from bench.config.params import Extractor, Params
from bench.data.cache import RowCache
from bench.data.dataset import CACHE_VERSION, Dataset
from bench.system.array_file import ArrayFile
from bench.system.progress import Progress
from bench.workers.downloads import WeightsDownload
from bench.workers.jobs import ExtractFeatures, Probe, ProbeBackbone
from bench.workers.pool import Dispatcher

type Steps[Result] = Generator[None, None, Result]
"""Work that yields whenever it waits, so that the search can go on beside it."""

NOMINAL_FLOPS = 1e11
SECONDS_A_FEATURE_JOB = 1.0
PROBE_SIZE = 112


class Features:
    def __init__(
        self, dataset: Dataset, dispatcher: Dispatcher, uses_clock: bool, precision: str, progress: Progress
    ) -> None:
        self._dataset, self._dispatcher, self._uses_clock = dataset, dispatcher, uses_clock
        self._precision, self._progress = precision, progress
        self._downloads: dict[str, WeightsDownload] = {}
        self._caches: dict[tuple[Extractor, bool], RowCache] = {}
        self.probes: dict[str, Probe] = {}

    def download(self, backbone: str) -> Future[ArrayFile]:
        if backbone not in self._downloads:
            self._downloads[backbone] = WeightsDownload(backbone, self._dispatcher)
        return self._downloads[backbone].file

    def probe(self, backbone: str, extractors: Iterable[Extractor]) -> Steps[None]:
        """At one of its shapes among `extractors`. Raises `Unavailable` or `JobFailed`."""
        if backbone in self.probes:
            return
        download = self.download(backbone)
        located = self._downloads[backbone].located
        while not located.done() or (self._uses_clock and not download.done()):
            yield
        own = (extractor for extractor in extractors if extractor.backbone == backbone)
        chosen = min(own, key=lambda extractor: abs(extractor.shape.side - PROBE_SIZE))
        future = self._dispatcher.submit(ProbeBackbone(extractor=chosen, backbone=download.result()))
        while not future.done():
            yield
        self.probes[backbone] = future.result()

    def image_seconds(self, extractor: Extractor, exact: bool = False) -> float:
        probe = self.probes[extractor.backbone]
        seconds = probe.exact_seconds if exact else probe.seconds
        # Attention and the processor's caches make cost grow a little faster than area.
        growth = (extractor.shape.side / probe.shape.side) ** 2
        return max(growth**1.1, growth**0.9) * (seconds if self._uses_clock else probe.flops / NOMINAL_FLOPS)

    def latency_seconds(self, extractor: Extractor) -> float:
        """An estimate for one image alone, from the probe."""
        probe = self.probes[extractor.backbone]
        return probe.latency_seconds * (extractor.shape.side / probe.shape.side) ** 1.8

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
        activity = f"Features of {extractor.backbone} at {extractor.shape}"
        pixels = self._dataset.pixels(extractor.shape, missing, self._progress)
        rounds = math.ceil(len(missing) * self.image_seconds(extractor, exact) / SECONDS_A_FEATURE_JOB / slots)
        waiting = deque(np.array_split(missing, min(len(missing), rounds * slots)))
        running: dict[Future, np.ndarray] = {}
        checkpoint, done = self.download(extractor.backbone).result(), 0
        while waiting or running:
            while waiting and len(running) < slots:
                part = waiting.popleft()
                job = ExtractFeatures(extractor=extractor, backbone=checkpoint, pixels=pixels, rows=part, exact=exact)
                running[self._dispatcher.submit(job)] = part
            self._progress(activity, done, len(missing))
            yield
            for future in [future for future in running if future.done()]:
                part = running.pop(future)
                cache.fill(part, future.result())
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

    def _cache(self, extractor: Extractor, exact: bool) -> RowCache:
        if (extractor, exact) not in self._caches:
            # The hub names a checkpoint's folder by its commit.
            revision = self.download(extractor.backbone).result().path.parent.name
            precision = "float32" if exact else self._precision
            pixels = f"{CACHE_VERSION} {self._dataset.fingerprint} {self._dataset.brightness}"
            key = f"features {pixels} {extractor} {revision} {precision}"
            shape = len(self._dataset.labels), self.probes[extractor.backbone].features
            self._caches[extractor, exact] = RowCache(key, shape, np.float32)
        return self._caches[extractor, exact]
