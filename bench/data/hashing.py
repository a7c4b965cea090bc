"""Finds similar vectors without comparing all pairs, and joins what they link.

Candidates come from sorting random-hyperplane hashes and looking at neighbours in the order (Charikar, "Similarity
estimation techniques from rounding algorithms", 2002).
"""

from collections.abc import Callable

import numpy as np

HASH_BITS = 512
NEIGHBOURS = 6
BLOCK = 4096


def similar_pairs(
    rows: np.ndarray, vectors: Callable[[np.ndarray], np.ndarray], least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of `rows` whose `vectors` may correlate by `least` or more."""
    planes = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (vectors(rows[:1]).shape[1], HASH_BITS))
    hashes = np.empty((len(rows), HASH_BITS // 8), np.uint8)
    for start in range(0, len(rows), BLOCK):
        hashes[start : start + BLOCK] = np.packbits(vectors(rows[start : start + BLOCK]) @ planes > 0, axis=1)
    # A bit differs with probability angle / π; the margin is three standard deviations.
    most_bits = HASH_BITS * (np.arccos(least) / np.pi + 0.045)
    found, base = [np.empty(0, np.int64)], int(rows.max(initial=0)) + 1
    for byte in range(HASH_BITS // 8 - 3):
        # With its position below each key, a plain sort is stable, and many times quicker than a stable one.
        keys = hashes[:, byte : byte + 4].copy().view(">u4")[:, 0].astype(np.uint64)
        order = np.sort(keys << 32 | np.arange(len(rows), dtype=np.uint64)).astype(np.uint32)
        words, ordered = hashes[order].view(np.uint64).T.copy(), rows[order]
        for step in range(1, NEIGHBOURS + 1):
            bits = np.bitwise_count(words[:, step:] ^ words[:, :-step]).sum(axis=0, dtype=np.int16)
            close = np.flatnonzero(bits <= most_bits)
            low, high = np.sort([ordered[close], ordered[close + step]], axis=0)
            found.append(low * base + high)
    return np.divmod(np.unique(np.concatenate(found)), base)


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
