"""A dataset's images at any size: decoded when first asked for, and only once."""

import io
import math
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bench.config.params import Shape
from bench.data.cache import RowCache
from bench.data.files import StoredFile
from bench.data.inputs import StoredImage
from bench.data.preprocess import Brightness, UnreadableImage, load_pixels
from bench.data.scan import SECONDS_WORTH_PROCESSES, Spool, cut_into_jobs, digest_of, run_jobs
from bench.system.array_file import ArrayFile
from bench.system.errors import UserError
from bench.system.processes import usable_cores
from bench.system.progress import Progress

PROCESS_START_SECONDS = 0.4

Known = tuple[StoredImage, str]
"""An image, and the digest under which its pixels are cached."""


class ImageChanged(UserError):
    """A file no longer holds what the dataset was read from."""


class PixelStore:
    def __init__(
        self, key: str, images: Sequence[StoredImage], digests: np.ndarray, channels: int, catalogue_file: Path
    ) -> None:
        """`key` must change whenever the images or their order do. `catalogue_file` is where the digests are kept."""
        self._key, self._images, self._digests, self._channels = key, images, digests, channels
        self._catalogue_file = catalogue_file
        self._brightness: Brightness = None
        self._caches: dict[Shape, RowCache] = {}
        self._seconds_an_image: dict[Shape, float] = {}

    def scale_by(self, brightness: Brightness) -> None:
        if brightness != self._brightness:
            self._brightness, self._caches = brightness, {}

    def fill(self, shape: Shape, rows: np.ndarray, progress: Progress) -> ArrayFile:
        cache, missing = self._cache(shape), self._missing(shape, rows)
        if len(missing):
            cache.reserve(len(missing))
            seconds = self._core_seconds(shape, missing)
            jobs = [(missing[part], self._take(missing[part])) for part in cut_into_jobs(len(missing), seconds)]
            done = 0
            with self._forgetting_stale_digests():
                for count in run_jobs(partial(_fill_job, cache, self._brightness), jobs, seconds):
                    done += count
                    progress(f"Decoding images at {shape}", done, len(missing))
        return cache.file()

    def seconds_to_fill(self, shape: Shape, rows: np.ndarray) -> float:
        missing = self._missing(shape, rows)
        seconds = self._core_seconds(shape, missing) if len(missing) else 0.0
        if seconds <= SECONDS_WORTH_PROCESSES or usable_cores() == 1:
            return seconds
        return PROCESS_START_SECONDS + seconds / usable_cores()

    def decode(self, shape: Shape, rows: np.ndarray) -> np.ndarray:
        with self._forgetting_stale_digests():
            return _decode(self._take(rows), shape, self._channels, self._brightness)

    def adopt(self, spools: Iterable[Spool], row_of_position: np.ndarray) -> None:
        """Move what the scan decoded into the cache."""
        for spool in spools:
            images = np.fromfile(spool.path, np.uint8).reshape(-1, spool.shape.width, 3)
            spool.path.unlink()
            if self._channels == 1:
                images = np.asarray(Image.fromarray(images).convert("L"))
            self._cache(spool.shape).fill(
                row_of_position[spool.positions], images.reshape(-1, *spool.shape, self._channels)
            )

    def _cache(self, shape: Shape) -> RowCache:
        if shape not in self._caches:
            self._caches[shape] = RowCache(
                f"{self._key} {self._brightness}", (len(self._images), *shape, self._channels), np.uint8
            )
        return self._caches[shape]

    def _missing(self, shape: Shape, rows: np.ndarray) -> np.ndarray:
        # Each once and in order, at a hundredth of `np.unique`'s cost: the search asks about all rows as it plans.
        return self._cache(shape).missing(np.flatnonzero(np.bincount(rows)))

    def _take(self, rows: np.ndarray) -> list[Known]:
        return [(self._images[row], str(self._digests[row])) for row in rows.tolist()]

    @contextmanager
    def _forgetting_stale_digests(self) -> Iterator[None]:
        """A file can change and keep its size and time, and the next command would then meet the same fault."""
        try:
            yield
        except ImageChanged:
            self._catalogue_file.unlink(missing_ok=True)
            raise

    def _core_seconds(self, shape: Shape, rows: np.ndarray) -> float:
        if shape not in self._seconds_an_image:
            times: list[float] = []
            while len(times) < min(9, len(rows)) and sum(times) < 0.1:
                start = time.perf_counter()
                self.decode(shape, rows[[len(times) * len(rows) // min(9, len(rows))]])
                times.append(time.perf_counter() - start)
            # A byte written to the cache costs about a nanosecond.
            self._seconds_an_image[shape] = statistics.median(times) + 1e-9 * math.prod(shape) * self._channels
        return self._seconds_an_image[shape] * len(rows)


def _decode(images: Sequence[Known], shape: Shape, channels: int, brightness: Brightness) -> np.ndarray:
    decoded = np.empty((len(images), *shape, channels), np.uint8)
    for pixels, (image, digest) in zip(decoded, images, strict=True):
        if isinstance(image, StoredFile):
            pixels[:] = _decode_file(image, digest, shape, channels, brightness)
        else:
            pixels[:] = image if image.shape == pixels.shape else load_pixels(image, shape, channels)
    return decoded


def _decode_file(file: StoredFile, digest: str, shape: Shape, channels: int, brightness: Brightness) -> np.ndarray:
    try:
        content = file.read_image()
        if digest_of(content).decode() == digest:
            return load_pixels(io.BytesIO(content), shape, channels, brightness)
        fault = "has changed since the data was read"
    except UnreadableImage as error:
        fault = f"can no longer be read ({error})"
    raise ImageChanged(f"{file.name} {fault}: restore it to go on, or start a new study with --name and --from.")


def _fill_job(cache: RowCache, brightness: Brightness, job: tuple[np.ndarray, Sequence[Known]]) -> int:
    rows, images = job
    cache.fill(rows, _decode(images, Shape(*cache.shape[1:3]), cache.shape[3], brightness))
    return len(rows)
