"""The cache of decoded images and features: arrays that fill row by row, under a size cap."""

import hashlib
import math
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from filelock import FileLock
from numpy.typing import DTypeLike

from bench.system.array_file import ArrayFile
from bench.system.atomic import atomic_path
from bench.system.errors import UserError
from bench.system.locations import cache_folder

DEFAULT_CAP_GB = 20
BYTES_BETWEEN_EVICTIONS = 1 << 28
FSCTL_SET_SPARSE = 0x900C4


def cache_cap() -> int:
    """In bytes."""
    text = os.environ.get("BENCH_CACHE_GB") or DEFAULT_CAP_GB
    try:
        return int(float(text) * 10**9)
    except ValueError, OverflowError:
        raise UserError(f"BENCH_CACHE_GB is {text!r}: set it to a number of gigabytes, such as 50.") from None


@contextmanager
def writing_to_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache in {cache_folder()} ({error.strerror or error}): "
            "free some space there, or set BENCH_CACHE to another folder."
        ) from error


def claim_entry(kind: str, key: str) -> Path:
    """A folder in the cache, marked as just used. It is not evicted while this process lives."""
    entry = _entries() / f"{kind}-{hashlib.sha256(key.encode(errors='replace')).hexdigest()[:32]}"
    with writing_to_cache(), _entries_lock():
        entry.mkdir(exist_ok=True)
        (entry / f"user-{os.getpid()}").touch()
        os.utime(entry)
    return entry


def make_room(needed: int) -> None:
    """Evict the least recently used until `needed` more bytes fit under the cap, or only those in use remain."""
    with writing_to_cache(), _entries_lock():
        entries = sorted((path for path in _entries().iterdir() if path.is_dir()), key=lambda p: p.stat().st_mtime)
        sizes = [_bytes_on_disk(entry) for entry in entries]
        excess = max(sum(sizes) + needed - cache_cap(), needed - shutil.disk_usage(_entries()).free)
        for entry, size in zip(entries, sizes, strict=True):
            if excess > 0 and not _is_in_use(entry):
                # Renamed first: an entry that is killed half deleted must never be found again.
                shutil.rmtree(entry.rename(entry.with_name(f"evicted-{os.urandom(8).hex()}")), ignore_errors=True)
                excess -= size


def _entries() -> Path:
    return cache_folder() / "arrays"


def _entries_lock() -> FileLock:
    _entries().mkdir(parents=True, exist_ok=True)
    return FileLock(_entries() / "lock")


def _bytes_on_disk(entry: Path) -> int:
    total = 0
    with suppress(FileNotFoundError):  # Its user may be deleting scratch files.
        for path in entry.rglob("*"):
            status = path.stat()
            total += min(status.st_size, getattr(status, "st_blocks", status.st_size) * 512)
    return total


def _is_in_use(entry: Path) -> bool:
    import psutil

    return any(psutil.pid_exists(int(mark.name.removeprefix("user-"))) for mark in entry.glob("user-*"))


class RowCache:
    """A sparse `.npy` file, and a byte for each row that says whether it is filled. Both are made at the first fill.

    A row's byte is set after its values are written, so a killed process leaves at worst rows to fill again.
    Writes go through the file, never a memory map, where a full disk would end the process with SIGBUS.
    """

    def __init__(self, key: str, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = tuple(map(int, shape))
        self.dtype = np.dtype(dtype)
        self._entry = claim_entry("rows", f"{key} {self.shape} {self.dtype.str}")
        self._values, self._done = self._entry / "values.npy", self._entry / "done"
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._room = 0
        with writing_to_cache(), self._lock():
            if not self._is_whole():
                self._done.unlink(missing_ok=True)

    def missing(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that are not filled, in their order."""
        rows = np.asarray(rows, np.int64)
        return rows[~self._filled()[rows]]

    def reserve(self, row_count: int) -> None:
        """Evict now what `fill` would evict bit by bit."""
        self._room = row_count * self._row_bytes
        make_room(self._room)

    def fill(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Rows that are filled already stay as they are, since somebody may be reading them."""
        rows = np.asarray(rows, np.int64)
        values = np.ascontiguousarray(values, self.dtype)
        if values.shape != (len(rows), *self.shape[1:]) or (rows < 0).any():
            raise ValueError(f"values of shape {values.shape} do not fit {len(rows)} rows of {self.shape}")
        if values.nbytes > self._room:
            self.reserve(max(len(rows), min(self.shape[0], BYTES_BETWEEN_EVICTIONS // self._row_bytes)))
        self._room -= values.nbytes
        with writing_to_cache(), self._lock():
            if not self._done.exists():
                self._create()
            done, start = self._filled(), self._values.stat().st_size - self.shape[0] * self._row_bytes
            with self._values.open("r+b") as file:
                for index in np.flatnonzero(~done[rows]).tolist():
                    file.seek(start + int(rows[index]) * self._row_bytes)
                    file.write(values[index : index + 1].data)
            done[rows] = True
            with self._done.open("r+b") as file:
                file.write(done.data)

    def file(self) -> ArrayFile:
        return ArrayFile(self._values, int(np.count_nonzero(self._filled())), self._done)

    def _filled(self) -> np.ndarray:
        return np.fromfile(self._done, bool) if self._done.exists() else np.zeros(self.shape[0], bool)

    def _lock(self) -> FileLock:
        return FileLock(self._entry / "lock")

    def _is_whole(self) -> bool:
        try:
            return self._done.stat().st_size == self.shape[0] and ArrayFile(self._values).open().shape == self.shape
        except OSError, ValueError, EOFError:
            return False

    def _create(self) -> None:
        with atomic_path(self._values) as scratch, scratch.open("wb") as file:
            header = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
            np.lib.format.write_array_header_1_0(file, header)
            _add_hole(file, self.shape[0] * self._row_bytes)
        with atomic_path(self._done) as scratch:
            scratch.write_bytes(bytes(self.shape[0]))


def _add_hole(file: BinaryIO, length: int) -> None:
    """On Windows `truncate` writes real zeros (CPython issue 84091), and so does any file that is not marked sparse."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        handle, returned = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno())), ctypes.byref(ctypes.c_ulong())
        ctypes.windll.kernel32.DeviceIoControl(handle, FSCTL_SET_SPARSE, None, 0, None, 0, returned, None)
    file.seek(length - 1, os.SEEK_CUR)
    file.write(b"\0")
