"""Predicts the core-seconds of a training from its operation counts, and learns this machine's prices."""

from collections import defaultdict

import numpy as np

from bench.models.blueprint import Size
from bench.params import Params
from bench.search.budget import Budget
from bench.search.jobs import Hardware
from bench.training.task import steps_an_epoch

# Seconds on one recent x86 core: a multiply and an activation (forward and back), a layer's and a parameter's
# share of a step, and the scoring of an epoch.
NOMINAL_PRICES = np.array([0.9e-11, 2.5e-9, 3.5e-4, 4e-9, 1.2e-3])
SLOWDOWN_IN_FLOAT32 = 2.0
"""Of a cnn on a processor: between the 1.4 of a core that has bfloat16 and the 2.7 of one with only AVX2."""
FORWARD_SHARE = 0.3
"""Of the cost of training on an image."""


class CostModel:
    def __init__(self) -> None:
        self._prices: dict[bool, np.ndarray] = defaultdict(NOMINAL_PRICES.copy)
        """By whether the network is a head on frozen features."""
        self._observed: dict[bool, int] = defaultdict(int)

    @classmethod
    def starting_on(cls, hardware: Hardware, budget: Budget) -> "CostModel":
        """The first trials are sized before any has been timed. Without a clock, no machine has prices of its own."""
        costs = cls()
        if budget.uses_clock and (hardware.kind, hardware.precision) == ("cpu", "float32"):
            costs._prices[False] *= SLOWDOWN_IN_FLOAT32
        return costs

    def training(self, params: Params, size: Size, train: int, validation: int) -> float:
        """`validation` is the images scored after each epoch."""
        return float(self._counts(params, size, train, validation) @ self._prices[params.uses_frozen_features])

    def prediction(self, params: Params, size: Size, images: int) -> float:
        """In float32, which may be half as fast as the training was."""
        prices = self._prices[params.uses_frozen_features]
        return float(2 * FORWARD_SHARE * images * (size.multiplies * prices[0] + size.activations * prices[1]))

    def observe(self, params: Params, size: Size, train: int, validation: int, seconds: float) -> None:
        """The first run scales all prices. Later ones move each by its share in the prediction (normalised LMS)."""
        kind = params.uses_frozen_features
        costs = self._counts(params, size, train, validation) * self._prices[kind]
        error, shares = np.log(max(seconds, 1e-4) / costs.sum()), costs / costs.sum()
        step = 0.25 * (1 + shares / (shares @ shares)) if self._observed[kind] else 1
        self._prices[kind] *= np.exp(error * step)
        self._observed[kind] += 1

    @staticmethod
    def _counts(params: Params, size: Size, train: int, validation: int) -> np.ndarray:
        images, steps = train + FORWARD_SHARE * validation, steps_an_epoch(train, params.batch_size)
        scoring = (validation > 0) + validation / 1000
        counts = images * size.multiplies, images * size.activations, steps * (size.layers + 1), steps * size.parameters
        return params.epochs * np.array([*counts, scoring])
