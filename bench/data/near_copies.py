"""Finds resized, re-saved, brightened, mirrored and quarter-turned copies without comparing all pairs.

Two images are near copies when their fine detail correlates. Plain surfaces look alike from afar, but their grain
differs, so they stay apart.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.data.hashing import BLOCK, connect, similar_pairs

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
PURE, SEVERAL_SCENES = 0.98, 3
UNORIENTED_CORRELATION = 0.85
"""What `PHOTO_CORRELATION` comes to when signs are dropped."""

_DOWN, _ACROSS = np.triu_indices(FREQUENCIES)
_UPPER, _IS_EVEN = _DOWN * FREQUENCIES + _ACROSS, (_DOWN % 2 == 0) & (_ACROSS % 2 == 0)
_SWAPPED = np.arange(FREQUENCIES**2).reshape(FREQUENCIES, FREQUENCIES).T.ravel()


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


class Copies(NamedTuple):
    """For each image, the first of its set."""

    near: np.ndarray
    turned: np.ndarray
    """The same sets, joined where one mirrors or turns another."""
    look_alikes: int
    """Images that resemble a crowd of others, and were still kept apart."""


def find_copies(signed: np.ndarray, labels: np.ndarray) -> Copies:
    """`labels` are negative where they must not be looked at."""
    count, detail = len(signed), signed["detail"]
    most = int(np.clip(count // 4, 6, MOST_VERSIONS))
    first, second, correlation = _links(signed, lambda rows: detail[rows], PHOTO_CORRELATION, np.vecdot)
    loose = connect(count, first, second)
    near = _without_crowds(first, second, correlation, np.arange(count), lambda sets: _is_crowd(sets, labels, most))
    look_alikes = int(
        np.count_nonzero(np.bincount(loose)[loose] > most) - np.count_nonzero(np.bincount(near)[near] > most)
    )

    typical = _unoriented(detail[:: count // BLOCK + 1]).mean(axis=0)
    first, second, correlation = _links(
        signed,
        lambda rows: _unoriented(detail[rows]) - typical * (count > BLOCK),
        UNORIENTED_CORRELATION,
        _turned_correlation,
    )
    # Symmetric look-alikes match each other turned too, and have been judged already.
    new = loose[first] != loose[second]
    is_first = near == np.arange(count)
    turned = _without_crowds(
        first[new], second[new], correlation[new], near, lambda sets: np.bincount(sets, is_first) > most
    )
    return Copies(near, turned, look_alikes)


def _without_crowds(
    first: np.ndarray,
    second: np.ndarray,
    correlation: np.ndarray,
    sets: np.ndarray,
    is_crowd: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """Joins `sets` by the links. A crowd is not one photo's versions, so more is asked of the links within it."""
    keep = np.ones(len(first), bool)
    for stricter in (*STRICTER_CORRELATIONS, np.inf, np.inf):
        joined = connect(len(sets), sets[first[keep]], sets[second[keep]])[sets]
        if not (crowded := keep & is_crowd(joined)[joined[first]]).any():
            break
        keep &= ~crowded | (correlation >= stricter)
    return joined


def _is_crowd(sets: np.ndarray, labels: np.ndarray, most: int) -> np.ndarray:
    """For each set. A large one is either frames of a video, or look-alikes such as parts under a fixed camera.

    Pixels cannot tell which. But a scene has one label, and is one of several in its class, whereas the camera sees
    all classes, or most of one.
    """
    is_crowd, known = np.bincount(sets) > most, labels >= 0
    in_crowd = is_crowd[sets] & known
    pairs, counts = np.unique(np.stack([sets[in_crowd], labels[in_crowd]]), axis=1, return_counts=True)
    totals = np.bincount(pairs[0], counts, len(is_crowd))
    is_pure = counts >= PURE * totals[pairs[0]]
    (scenes, label), size = pairs[:, is_pure], counts[is_pure]
    is_one_of_several = (2 * size <= np.bincount(labels[known])[label]) | (np.bincount(label)[label] >= SEVERAL_SCENES)
    is_crowd[scenes[is_one_of_several]] = False
    return is_crowd & (totals > 0)


def _links(
    signed: np.ndarray,
    vectors: Callable[[np.ndarray], np.ndarray],
    least: float,
    correlate: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs that match, and their correlations. Only pairs whose `vectors` may correlate by `least` are tried."""
    detail = signed["detail"]
    first, second = similar_pairs(np.flatnonzero(detail.any(axis=1)), vectors, least)
    correlation = np.empty(len(first), np.float32)
    for start in range(0, len(first), BLOCK):
        a, b = (detail[rows[start : start + BLOCK]].astype(np.float32) for rows in (first, second))
        correlation[start : start + BLOCK] = correlate(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
    keep = correlation >= np.minimum(signed["threshold"][first], signed["threshold"][second])
    keep &= np.abs(signed["tint"][first] - signed["tint"][second]).max(axis=1) <= TINT_TOLERANCE
    return first[keep], second[keep], correlation[keep]


def _turned_correlation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The best over the square's symmetries. A mirror negates the odd frequencies, and a turn also swaps the axes."""
    plain, odd = np.ones(FREQUENCIES, np.float32), np.resize(np.array([1, -1], np.float32), FREQUENCIES)
    mirrors = np.stack([np.outer(down, across).ravel() for down in (plain, odd) for across in (plain, odd)], axis=1)
    return np.maximum(((a * b) @ mirrors).max(axis=1), ((a * b[:, _SWAPPED]) @ mirrors).max(axis=1))


def _unoriented(detail: np.ndarray) -> np.ndarray:
    """Vectors that no mirror or quarter turn changes: even frequencies keep their sign, and the rest their size."""
    values = detail.astype(np.float32)
    one, other = values[:, _UPPER], values[:, _SWAPPED[_UPPER]]
    sizes = np.abs(one) + np.abs(other)
    vectors = np.concatenate([(one + other)[:, _IS_EVEN], sizes - sizes.mean(axis=1, keepdims=True)], axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)


def _cosines(length: int) -> np.ndarray:
    frequencies = np.arange(FREQUENCIES)[:, None]
    waves = np.cos(np.pi * frequencies * (np.arange(length) + 0.5) / length) * (frequencies < length)
    return (waves * 2 / length).astype(np.float32)
