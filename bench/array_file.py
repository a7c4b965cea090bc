"""A handle on an array that workers read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np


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

    def open(self) -> np.ndarray:
        # As a plain array, which is quicker to index than a memmap.
        is_array = self.path.suffix == ".npy"
        return np.asarray(np.load(self.path, mmap_mode="r") if is_array else np.memmap(self.path, mode="r"))
