"""The mean and deviation that a network normalises its input with."""

import numpy as np
from PIL import Image

from bench.system.array_file import ArrayFile

BLOCK_BYTES = 1 << 23


def channel_statistics(pixels: ArrayFile, rows: np.ndarray) -> tuple[list[float], list[float]]:
    """For each channel, over every pixel of `rows`, on the 0–255 scale. A constant channel has deviation 1."""
    images = pixels.open()
    channels = images.shape[-1]
    step = max(1, BLOCK_BYTES // images[0].nbytes)
    counts = np.zeros((channels, 256), np.int64)
    for start in range(0, len(rows), step):
        # Histograms are exact, and Pillow counts bytes several times faster than NumPy sums floats.
        block = images[rows[start : start + step]]
        flat = Image.frombytes("L" if channels == 1 else "RGB", (block.size // channels, 1), block.data)
        counts += np.reshape(flat.histogram(), (channels, 256))
    shares, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256)
    mean = shares @ levels
    deviation = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    return mean.tolist(), np.where(deviation > 0, deviation, 1.0).tolist()
