"""The gap between a factor's best and worst level, by least squares within blocks of comparable runs."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from bench.stats.metrics import CONFIDENCE
from bench.stats.scores import Interval

SINGULAR = 1e-8


class Noise(NamedTuple):
    """Of one run's score."""

    variance: float
    freedom: float


class Contrast(NamedTuple):
    better: int
    worse: int
    gain: float
    leverage: float
    """The variance of `gain`, in times that of one run."""
    noise: Noise
    """What the fit leaves unexplained."""
    levels: int

    def interval(self, shared_variance: float = 0.0) -> Interval | None:
        """The two were picked from all levels, so it holds for every pair at once (Bonferroni).

        `shared_variance` is that of errors which all runs have in common, and no repeat averages out.
        """
        if self.noise.freedom < 1:
            return None
        own = self.leverage * self.noise.variance
        # Satterthwaite's rule grows bold just when a few runs agree by luck, so it is capped.
        freedom = self.noise.freedom * min(2, ((own + shared_variance) / max(own, 1e-12)) ** 2 or 1)
        quantile = stdtrit(freedom, 1 - (1 - CONFIDENCE) / (2 * math.comb(self.levels, 2)))
        reach = quantile * math.sqrt(own + shared_variance)
        return Interval(value=self.gain, low=max(-1, self.gain - reach), high=min(1, self.gain + reach))


def numbered(keys: Iterable[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def contrast(
    scores: np.ndarray, levels: np.ndarray, blocks: np.ndarray, covariates: np.ndarray | None = None
) -> Contrast | None:
    """Runs are compared only within a block. None if the levels cannot be told from the blocks and the covariates."""
    is_mixed = np.bincount(blocks, np.abs(_within(levels[:, None], blocks))[:, 0])[blocks] > SINGULAR
    if len(present := np.unique(levels[is_mixed])) < 2:
        return None
    others = np.empty((len(scores), 0)) if covariates is None else covariates
    columns = np.column_stack([scores, levels[:, None] == present[1:]])[is_mixed]
    columns, freedom = _residuals(columns, numbered(blocks[is_mixed]), others[is_mixed])
    response, design = columns[:, 0], columns[:, 1:]
    if np.linalg.matrix_rank(design, tol=SINGULAR) < design.shape[1]:
        return None
    inverse = np.linalg.inv(design.T @ design)
    means = np.append(0, inverse @ design.T @ response)
    worse, *_, better = np.argsort(means, kind="stable")
    weights = (np.eye(len(present))[better] - np.eye(len(present))[worse])[1:]
    noise = _noise(response - design @ means[1:], freedom - design.shape[1])
    gain, leverage = float(means[better] - means[worse]), float(weights @ inverse @ weights)
    return Contrast(int(present[better]), int(present[worse]), gain, leverage, noise, len(present))


def noise_between_repeats(scores: np.ndarray, cells: np.ndarray, seeds: np.ndarray) -> Noise:
    """What neither the cell nor the seed explains. Unlike a fit's residuals, it holds no interactions."""
    residuals, freedom = _residuals(scores[:, None], cells, np.eye(seeds.max() + 1)[seeds])
    return _noise(residuals[:, 0], freedom)


def _noise(residuals: np.ndarray, freedom: int) -> Noise:
    return Noise(float(residuals @ residuals) / max(freedom, 1), freedom)


def _residuals(columns: np.ndarray, blocks: np.ndarray, covariates: np.ndarray) -> tuple[np.ndarray, int]:
    """With their degrees of freedom."""
    vectors, sizes, _ = np.linalg.svd(_within(covariates, blocks), full_matrices=False)
    basis, columns = vectors[:, sizes > SINGULAR], _within(columns, blocks)
    return columns - basis @ (basis.T @ columns), len(columns) - int(blocks.max() + 1) - basis.shape[1]


def _within(columns: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    sums = np.zeros((blocks.max() + 1, columns.shape[1]))
    np.add.at(sums, blocks, columns)
    return columns - sums[blocks] / np.bincount(blocks)[blocks, None]
