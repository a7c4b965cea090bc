"""The core-seconds that each kind of operation takes, learnt on this machine."""

import numpy as np

from bench.config.params import Params
from bench.families.family import FORWARD_SHARE, Size, Work
from bench.schedule.budget import Budget
from bench.workers.jobs import Hardware

# Seconds on one recent x86 core: a multiply and an activation (forward and back), a layer's and a parameter's
# share of a step, and the scoring of an epoch.
TRIALS_FOR_PRICES = 20
"""The latest of a stored study's, which a new run learns from."""
NOMINAL_PRICES = np.array([0.9e-11, 2.5e-9, 3.5e-4, 4e-9, 1.2e-3])
SLOWDOWN_IN_FLOAT32 = 2.0
"""On pixels, on a processor: between the 1.4 of a core that has bfloat16 and the 2.7 of one with only AVX2."""


class Prices:
    def __init__(self, slowdown: float = 1.0) -> None:
        self._slowdown = slowdown
        self._learnt: dict[tuple[str, bool, bool], np.ndarray] = {}

    @classmethod
    def starting_on(cls, hardware: Hardware, budget: Budget) -> Prices:
        """Until something has been timed. Without a clock, no machine has prices of its own."""
        is_slow = budget.uses_clock and (hardware.kind, hardware.precision) == ("cpu", "float32")
        return cls(SLOWDOWN_IN_FLOAT32 if is_slow else 1.0)

    def seconds(self, params: Params, work: Work) -> float:
        """Its backbone passes aside."""
        return float(np.array(work[:-1]) @ self._of(params))

    def prediction(self, params: Params, size: Size) -> float:
        """Of one image in float32, which may be half as fast as the training was."""
        return 2 * FORWARD_SHARE * self.seconds(params, Work(size.multiplies, size.activations))

    def observe(self, params: Params, work: Work, seconds: float) -> None:
        """The first run scales all prices. Later ones move each by its share in the prediction (normalised LMS)."""
        kind, costs = _kind(params), np.array(work[:-1]) * self._of(params)
        error, shares = np.log(max(seconds, 1e-4) / costs.sum()), costs / costs.sum()
        step = 0.25 * (1 + shares / (shares @ shares)) if kind in self._learnt else 1
        self._learnt[kind] = self._of(params) * np.exp(error * step)

    def _of(self, params: Params) -> np.ndarray:
        return self._learnt.get(_kind(params), NOMINAL_PRICES * (1 if params.frozen_extractor else self._slowdown))


def _kind(params: Params) -> tuple[str, bool, bool]:
    """Of work that has prices of its own."""
    return params.family, bool(params.frozen_extractor), params.is_closed_form
