"""A handle on an array that workers read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class ArrayFile:
    """A `.npy` file, or any other file as bytes. Local workers map it; a cluster gets it once for each `version`."""

    path: Path
    version: int = 0
    """Grows when more of the file's rows are filled."""

    def open(self) -> np.ndarray:
        if self.path.suffix == ".npy":
            return np.load(self.path, mmap_mode="r")
        return np.memmap(self.path, mode="r")
