"""A handle on an array that workers read."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bench.system.processes import usable_memory


class RowSource(Protocol):
    """As much of an array as a worker uses."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class PackedRows:
    values: np.ndarray
    positions: np.ndarray
    """Where each row of the whole array is in `values`."""

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.positions), *self.values.shape[1:]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.values[self.positions[rows]]


@dataclass(frozen=True)
class RowsOnDisk:
    """Asks the disk for all of a batch at once. Page faults would read it row by row, each with its neighbours."""

    values: np.memmap

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __getitem__(self, rows: Any) -> np.ndarray:
        mapped: Any = self.values.base
        size = self.values.strides[0]
        for start in (self.values.offset + size * np.asarray(rows, np.int64)).tolist():
            before = start % mmap.PAGESIZE
            mapped.madvise(mmap.MADV_WILLNEED, start - before, size + before)
        return np.asarray(self.values)[rows]


@dataclass(frozen=True)
class ArrayFile:
    """A `.npy` file, or any other file as bytes. Local workers map it; a cluster gets it once for each `version`."""

    path: Path
    version: int = 0
    """Grows when more of the file's rows are filled."""
    filled: Path | None = None
    """A file with a byte for each row, which says whether it is filled."""

    def pack(self) -> RowSource:
        """What to send to another machine: only the rows that are filled."""
        if self.filled is None:
            return self.open()
        filled = np.fromfile(self.filled, bool)
        return self.open() if filled.all() else PackedRows(self.open()[filled], filled.cumsum() - 1)

    def open_for_batches(self) -> RowSource:
        is_large = self.path.suffix == ".npy" and self.path.stat().st_size > usable_memory() / 2
        can_ask = hasattr(mmap, "MADV_WILLNEED")  # Not on Windows.
        return RowsOnDisk(np.load(self.path, mmap_mode="r")) if is_large and can_ask else self.open()

    def open(self) -> np.ndarray:
        # As a plain array, which is quicker to index than a memmap.
        is_array = self.path.suffix == ".npy"
        return np.asarray(np.load(self.path, mmap_mode="r") if is_array else np.memmap(self.path, mode="r"))
