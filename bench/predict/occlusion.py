"""Where a model found its evidence, told from outside: by covering each part of the image in turn."""

from itertools import pairwise, product

import numpy as np

from bench.predict.runtime import Runtime

CELLS = 7


def occlusion_map(runtime: Runtime, pixels: np.ndarray, chosen: int) -> np.ndarray:
    """As `grad_cam.heat_map` gives it (Zeiler and Fergus, 2014)."""
    rows, columns = (
        list(pairwise(np.linspace(0, length, CELLS + 1).round().astype(int))) for length in pixels.shape[:2]
    )
    covered, fill = np.repeat(pixels[None], CELLS**2, axis=0), np.median(pixels, axis=(0, 1))
    for image, (down, across) in zip(covered, product(rows, columns), strict=True):
        image[slice(*down), slice(*across)] = fill
    logs = np.log(np.maximum(runtime(covered), 1e-30))
    lost = logs.mean(axis=1) - logs[:, chosen]
    evidence = np.maximum(lost - np.median(lost), 0).reshape(CELLS, CELLS)
    return evidence / max(evidence.max(), 1e-12)
