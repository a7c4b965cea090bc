"""Finds resized, re-saved and brightened copies of an image without comparing all pairs.

Two images are near copies when their fine detail correlates. Plain surfaces look alike from afar, but their grain
differs, so they stay apart. Candidates come from sorting random-hyperplane hashes and looking at neighbours in the
order (Charikar, "Similarity estimation techniques from rounding algorithms", 2002).
"""

from collections.abc import Iterator

import numpy as np

FREQUENCIES = 24
SIGNATURE = np.dtype([("detail", np.int8, (FREQUENCIES**2,)), ("tint", np.float32, (3,)), ("threshold", np.float32)])

PHOTO_CORRELATION = 0.93
TINY_CORRELATION = 0.99
"""Different handwritten digits reach 0.98."""
STRICTER_CORRELATIONS = (0.98, 0.995, 0.9995)
TINY_BELOW = 48
NO_DETAIL_BELOW = 12
LEAST_DETAIL = 10.0
"""Rounding a smooth gradient to 8 bits gives less; the plainest concrete gives three times as much."""
TINT_TOLERANCE = 0.05
MOST_VERSIONS = 32

HASH_BITS = 512
NEIGHBOURS = 6
BLOCK = 4096


def signatures(images: np.ndarray, shortest_sides: np.ndarray) -> np.ndarray:
    """Of small uint8 images (N × height × width × channels) whose originals had these shortest sides."""
    result = np.zeros(len(images), SIGNATURE)
    count, height, width, channels = images.shape
    weights = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES]).astype(np.float32)
    down, across = _cosines(height), _cosines(width).T
    for start in range(0, count, 64):
        block, out = images[start : start + 64].astype(np.float32), result[start : start + 64]
        grey = block @ np.full(channels, 1 / channels, np.float32)
        # Weighting by frequency evens out a photo's spectrum, which lighting and outline would otherwise rule.
        detail = (down @ grey @ across * weights).reshape(len(block), -1)
        detail[np.linalg.norm(detail, axis=1) < LEAST_DETAIL] = 0
        out["detail"] = np.rint(detail * (127 / np.abs(detail).max(axis=1, keepdims=True).clip(1)))
        colour = np.ones(height * width, np.float32) @ block.reshape(len(block), -1, channels) + height * width
        out["tint"] = colour / colour.mean(axis=1, keepdims=True) / 3
    result["detail"][shortest_sides < NO_DETAIL_BELOW] = 0
    result["threshold"] = np.where(shortest_sides < TINY_BELOW, TINY_CORRELATION, PHOTO_CORRELATION)
    return result


def near_copy_groups(signed: np.ndarray) -> np.ndarray:
    """For each signature, the first one that it is a near copy of, or itself."""
    first, second = _candidates(signed["detail"])
    correlation = np.concatenate([np.empty(0), *_correlations(signed["detail"], first, second)])
    keep = correlation >= np.minimum(signed["threshold"][first], signed["threshold"][second])
    keep &= np.abs(signed["tint"][first] - signed["tint"][second]).max(axis=1) <= TINT_TOLERANCE
    # A crowd is not one photo's versions but look-alikes, such as parts under a fixed camera: ask more of those.
    most = np.clip(len(signed) // 4, 6, MOST_VERSIONS)
    for stricter in (*STRICTER_CORRELATIONS, np.inf):
        groups = connect(len(signed), first[keep], second[keep])
        keep &= (np.bincount(groups)[groups[first]] <= most) | (correlation >= stricter)
    return connect(len(signed), first[keep], second[keep])


def connect(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` nodes, the lowest node that the links between `first` and `second` lead to."""
    # SciPy has this, but takes longer to import than this takes to run on 400,000 images.
    roots = np.arange(count)
    while (apart := roots[first] != roots[second]).any():
        ends = np.sort([roots[first[apart]], roots[second[apart]]], axis=0)
        np.minimum.at(roots, ends[1], ends[0])
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots


def _cosines(length: int) -> np.ndarray:
    frequencies = np.arange(FREQUENCIES)[:, None]
    waves = np.cos(np.pi * frequencies * (np.arange(length) + 0.5) / length) * (frequencies < length)
    return (waves * 2 / length).astype(np.float32)


def _candidates(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows whose hashes differ in few bits."""
    rows = np.flatnonzero(detail.any(axis=1))
    planes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (detail.shape[1], HASH_BITS))
    hashes = np.empty((len(rows), HASH_BITS // 8), np.uint8)
    for start in range(0, len(rows), BLOCK):
        hashes[start : start + BLOCK] = np.packbits(detail[rows[start : start + BLOCK]] @ planes > 0, axis=1)
    # A bit differs with probability angle / π; the margin is three standard deviations.
    most_bits = HASH_BITS * (np.arccos(PHOTO_CORRELATION) / np.pi + 0.045)
    found = [np.empty(0, np.int64)]
    for byte in range(HASH_BITS // 8 - 3):
        # With its position below each key, a plain sort is stable, and many times quicker than a stable one.
        keys = hashes[:, byte : byte + 4].copy().view(">u4")[:, 0].astype(np.uint64)
        order = np.sort(keys << 32 | np.arange(len(rows), dtype=np.uint64)).astype(np.uint32)
        words, ordered = hashes[order].view(np.uint64).T.copy(), rows[order]
        for step in range(1, NEIGHBOURS + 1):
            bits = np.bitwise_count(words[:, step:] ^ words[:, :-step]).sum(axis=0, dtype=np.int16)
            close = np.flatnonzero(bits <= most_bits)
            low, high = np.sort([ordered[close], ordered[close + step]], axis=0)
            found.append(low * len(detail) + high)
    return np.divmod(np.unique(np.concatenate(found)), max(1, len(detail)))


def _correlations(detail: np.ndarray, first: np.ndarray, second: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(first), BLOCK):
        a, b = (detail[rows[start : start + BLOCK]].astype(np.float32) for rows in (first, second))
        yield np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
