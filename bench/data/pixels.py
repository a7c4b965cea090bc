"""A dataset's images at any size: decoded when first asked for, and only once."""

import io
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bench.array_file import ArrayFile
from bench.data.cache import RowCache
from bench.data.files import StoredFile
from bench.data.inputs import StoredImage
from bench.data.preprocess import Brightness, UnreadableImage, load_square
from bench.data.scan import SECONDS_WORTH_PROCESSES, Spool, cut_into_jobs, digest_of, run_jobs
from bench.errors import UserError
from bench.processes import usable_cores
from bench.progress import Progress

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
        self._caches: dict[int, RowCache] = {}
        self._seconds_an_image: dict[int, float] = {}

    def scale_by(self, brightness: Brightness) -> None:
        if brightness != self._brightness:
            self._brightness, self._caches = brightness, {}

    def fill(self, size: int, rows: np.ndarray, progress: Progress) -> ArrayFile:
        cache, missing = self._cache(size), self._missing(size, rows)
        if len(missing):
            cache.reserve(len(missing))
            seconds = self._core_seconds(size, missing)
            jobs = [(missing[part], self._take(missing[part])) for part in cut_into_jobs(len(missing), seconds)]
            done = 0
            with self._forgetting_stale_digests():
                for count in run_jobs(partial(_fill_job, cache, self._brightness), jobs, seconds):
                    done += count
                    progress(f"Decoding images at {size}×{size}", done, len(missing))
        return cache.file()

    def seconds_to_fill(self, size: int, rows: np.ndarray) -> float:
        missing = self._missing(size, rows)
        seconds = self._core_seconds(size, missing) if len(missing) else 0.0
        if seconds <= SECONDS_WORTH_PROCESSES or usable_cores() == 1:
            return seconds
        return PROCESS_START_SECONDS + seconds / usable_cores()

    def decode(self, size: int, rows: np.ndarray) -> np.ndarray:
        with self._forgetting_stale_digests():
            return _decode(self._take(rows), size, self._channels, self._brightness)

    def adopt(self, spools: Iterable[Spool], row_of_position: np.ndarray) -> None:
        """Move what the scan decoded into the cache."""
        for spool in spools:
            images = np.fromfile(spool.path, np.uint8).reshape(-1, spool.size, 3)
            spool.path.unlink()
            if self._channels == 1:
                images = np.asarray(Image.fromarray(images).convert("L"))
            self._cache(spool.size).fill(
                row_of_position[spool.positions], images.reshape(-1, spool.size, spool.size, self._channels)
            )

    def _cache(self, size: int) -> RowCache:
        if size not in self._caches:
            self._caches[size] = RowCache(
                f"{self._key} {self._brightness}", (len(self._images), size, size, self._channels), np.uint8
            )
        return self._caches[size]

    def _missing(self, size: int, rows: np.ndarray) -> np.ndarray:
        # Each once and in order, at a hundredth of `np.unique`'s cost: the search asks about all rows as it plans.
        return self._cache(size).missing(np.flatnonzero(np.bincount(rows)))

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

    def _core_seconds(self, size: int, rows: np.ndarray) -> float:
        if size not in self._seconds_an_image:
            times: list[float] = []
            while len(times) < min(9, len(rows)) and sum(times) < 0.1:
                start = time.perf_counter()
                self.decode(size, rows[[len(times) * len(rows) // min(9, len(rows))]])
                times.append(time.perf_counter() - start)
            # A byte written to the cache costs about a nanosecond.
            self._seconds_an_image[size] = statistics.median(times) + 1e-9 * size * size * self._channels
        return self._seconds_an_image[size] * len(rows)


def _decode(images: Sequence[Known], size: int, channels: int, brightness: Brightness) -> np.ndarray:
    squares = np.empty((len(images), size, size, channels), np.uint8)
    for square, (image, digest) in zip(squares, images, strict=True):
        if isinstance(image, StoredFile):
            square[:] = _decode_file(image, digest, size, channels, brightness)
        else:
            square[:] = image if image.shape == square.shape else load_square(image, size, channels)
    return squares


def _decode_file(file: StoredFile, digest: str, size: int, channels: int, brightness: Brightness) -> np.ndarray:
    try:
        content = file.read_image()
        if digest_of(content).decode() == digest:
            return load_square(io.BytesIO(content), size, channels, brightness)
        fault = "has changed since the data was read"
    except UnreadableImage as error:
        fault = f"can no longer be read ({error})"
    raise ImageChanged(f"{file.name} {fault}: restore it to go on, or start a new study with --name and --from.")


def _fill_job(cache: RowCache, brightness: Brightness, job: tuple[np.ndarray, Sequence[Known]]) -> int:
    rows, images = job
    cache.fill(rows, _decode(images, cache.shape[1], cache.shape[3], brightness))
    return len(rows)
