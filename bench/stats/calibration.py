"""From logits to confidences and decisions. Temperature scaling: Guo et al., 2017, arXiv:1706.04599."""

import math

import numpy as np

_INVERSE_TEMPERATURES = (1e-3, 50.0)


def image_weights(labels: np.ndarray, balance: float, population: np.ndarray | None = None) -> np.ndarray:
    """They sum to 1. `population` counts each class in the set that these images are a sample of."""
    counts = np.bincount(labels)[labels]
    weights = counts ** -float(balance) if population is None else population[labels] ** (1.0 - balance) / counts
    return weights / weights.sum()


def softmax(logits: np.ndarray, temperature: float = 1.0) -> np.ndarray:
    powers = np.exp((logits - logits.max(axis=-1, keepdims=True)) / temperature)
    return powers / powers.sum(axis=-1, keepdims=True)


def calibrate(logits: np.ndarray, labels: np.ndarray, balance: float = 0.0) -> tuple[float, float]:
    """The temperature with the least log-loss, and that loss.

    As in Platt's method each label is doubted by 1/(n+2), so a set with no mistake still has a finite
    temperature, and the network that separates it more evenly has the lower loss.
    """
    logits = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    count, classes = logits.shape
    weights = image_weights(labels, balance)
    doubt = 1 / (count + 2)
    true = logits[np.arange(count), labels]
    target = weights @ ((1 - doubt) * true + doubt * (logits.sum(axis=1) - true) / (classes - 1))

    # The loss is convex in the inverse temperature: Newton's method, kept inside a shrinking bracket.
    (low, high), step = _INVERSE_TEMPERATURES, 1.0
    for _ in range(30):
        inverse = step
        powers = np.exp(inverse * logits)
        totals = powers.sum(axis=1)
        powers *= logits
        means = powers.sum(axis=1) / totals
        slope = weights @ means - target
        curvature = weights @ (np.einsum("ij,ij->i", powers, logits) / totals - means**2)
        low, high = (low, inverse) if slope > 0 else (inverse, high)
        step = inverse - slope / max(curvature, 1e-12)
        if not low <= step <= high:
            step = math.sqrt(low * high)
        if abs(step - inverse) < 2e-3 * inverse:
            break
    return 1 / inverse, float(weights @ np.log(totals) - inverse * target)


def decide(probabilities: np.ndarray, positive: int | None, threshold: float | None) -> np.ndarray:
    """The likeliest class; or, given a threshold, `positive` where it is reached and else the likeliest other."""
    if positive is None or threshold is None:
        return probabilities.argmax(axis=1)
    others = np.where(np.arange(probabilities.shape[1]) == positive, -1, probabilities)
    return np.where(probabilities[:, positive] >= threshold, positive, others.argmax(axis=1))
