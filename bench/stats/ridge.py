"""Ridge regression on class indicators, with exact leave-one-out (Rifkin and Lippert, 2007, MIT-CSAIL-TR-2007-025)."""

from typing import NamedTuple

import numpy as np

from bench.stats.calibration import calibrate, image_weights

ROWS_AT_ONCE = 2000
PENALTIES = np.logspace(-2.5, 1.5, 9)
"""In times the mean of the features' squared singular values."""


class Ridge(NamedTuple):
    """Its outputs are calibrated logits."""

    weight: np.ndarray
    """Classes × features."""
    bias: np.ndarray
    left_out: np.ndarray
    """Each image's logits by the fit without its group."""
    penalty: float


def fit_ridge(features: np.ndarray, labels: np.ndarray, groups: np.ndarray, classes: int, balance: float) -> Ridge:
    """With the penalty and the temperature whose left-out logits have the least log-loss."""
    weights, targets = image_weights(labels, balance), np.eye(classes)[labels]
    root, centre, prior = np.sqrt(weights)[:, None], weights.astype(np.float32) @ features, weights @ targets
    scaled, wanted = np.subtract(features, centre, dtype=np.float32), ((targets - prior) * root).astype(np.float32)
    scaled *= root
    basis, squares = _left_singular(scaled)
    along, unit = basis.T @ wanted, float(squares.mean()) if len(squares) else 1.0
    blocks = _by_size(groups)

    def fitted(penalty: float) -> tuple[float, float, float, np.ndarray, np.ndarray]:
        kept = squares / (squares + penalty)
        residuals = wanted - basis @ (kept[:, None] * along)
        unseen = np.empty_like(residuals)
        for rows in blocks:
            # The intercept is one more direction, which no penalty shrinks.
            factors = np.concatenate([basis[rows] * np.sqrt(kept), root[rows]], axis=2)
            unseen[rows] = _without_own_rows(factors, residuals[rows])
        left_out = targets - unseen / root
        temperature, loss = calibrate(left_out, labels, balance)
        return loss, penalty, temperature, left_out, residuals

    _, penalty, temperature, left_out, residuals = min(map(fitted, (unit * PENALTIES).tolist()), key=lambda fit: fit[0])
    weight = residuals.T @ scaled / penalty
    return Ridge(weight / temperature, (prior - weight @ centre) / temperature, left_out / temperature, penalty)


def _left_singular(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vectors and their squared values, from the smaller Gram matrix: several times quicker than an SVD."""
    is_wide = len(matrix) <= matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    is_real = squares > max(1e-6 * squares[-1], 1e-12)
    squares, vectors = squares[is_real], vectors[:, is_real]
    return vectors if is_wide else matrix @ (vectors / np.sqrt(squares)), squares


def _by_size(groups: np.ndarray) -> list[np.ndarray]:
    """The rows of groups of one size together, as groups × size."""
    _, inverse, counts = np.unique(groups, return_inverse=True, return_counts=True)
    order = np.argsort(inverse, kind="stable")
    alike = [order[counts[inverse[order]] == size].reshape(-1, size) for size in np.unique(counts)]
    return [part for rows in alike for part in np.array_split(rows, min(len(rows), rows.size // ROWS_AT_ONCE + 1))]


def _without_own_rows(factors: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """A group's block of the hat matrix is `factors` times its transpose. A large group takes Woodbury's identity."""

    def undone(gram: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.linalg.solve((1 + 1e-6) * np.eye(gram.shape[1]) - gram, values)

    if factors.shape[1] <= factors.shape[2]:
        return undone(factors @ factors.mT, residuals)
    return residuals + factors @ undone(factors.mT @ factors, factors.mT @ residuals)
