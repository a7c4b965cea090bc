"""How far an image's traits lie from those of the training images.

The distance is Mahalanobis's under probabilistic PCA (Tipping and Bishop, 1999): a few directions have variances
of their own, and all others share one. A full covariance would be larger than many a model.
"""

from typing import NamedTuple

import numpy as np

OWN_SHARE = 0.015
"""Of images like the training ones, those that are to be flagged. It is known only roughly, so half of the promise."""
PROMISED_SHARE = 0.03
FAMILIAR_IMAGES = 800
FOLDS, MOST_DIRECTIONS, MOST_NUMBERS = 5, 32, 100_000


class Familiarity(NamedTuple):
    centre: np.ndarray
    scale: np.ndarray
    directions: np.ndarray

    @classmethod
    def blank(cls, width: int) -> Familiarity:
        """As large as a fitted one."""
        count = max(1, min(MOST_DIRECTIONS, 3 * width // 4, MOST_NUMBERS // width))
        return cls(np.zeros(width, np.float32), np.ones(width, np.float32), np.zeros((width, count), np.float32))

    def distances(self, traits: np.ndarray) -> np.ndarray:
        """Squared. An image is unfamiliar above 1."""
        scaled = (traits - self.centre) * self.scale
        return np.square(scaled).sum(axis=1) - np.square(scaled @ self.directions).sum(axis=1)


def fit_familiarity(traits: np.ndarray, groups: np.ndarray) -> Familiarity:
    """Its limit is set on images that are held out of the fit, with their copies."""
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    if not folds.any():
        folds = np.arange(len(traits)) % FOLDS
    held_out = np.concatenate([_fitted(traits[folds != one]).distances(traits[folds == one]) for one in set(folds)])
    limit = max(float(np.sort(held_out)[-max(1, int(OWN_SHARE * (len(held_out) + 1)))]), 1e-6)
    whole = _fitted(traits)
    return whole._replace(scale=whole.scale / np.float32(limit**0.5))


def _fitted(traits: np.ndarray) -> Familiarity:
    (images, width), directions = traits.shape, Familiarity.blank(traits.shape[1]).directions
    centre, spread = traits.mean(axis=0), traits.std(axis=0)
    # A trait that hardly varies in training must not be blown up.
    spread += 0.1 * spread.mean() + 1e-6
    scaled, count = (traits - centre) / spread, min(directions.shape[1], images // 4, width - 1)
    variances, axes = _leading_axes(scaled, count)
    rest = max(float(np.square(scaled).sum() / images - variances.sum()) / (width - count), 1e-3)
    directions[:, :count] = axes * np.sqrt(1 - rest / np.maximum(variances, rest))
    return Familiarity(centre, (1 / (spread * rest**0.5)).astype(np.float32), directions)


def _leading_axes(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """With their variances, by subspace iteration (Halko et al., 2011, arXiv:0909.4061)."""
    basis = np.random.default_rng(0).standard_normal((values.shape[1], count + 10), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(values.T @ (values @ basis)).Q
    _, lengths, turn = np.linalg.svd(values @ basis, full_matrices=False)
    return lengths[:count] ** 2 / len(values), basis @ turn[:count].T
