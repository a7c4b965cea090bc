"""A run's clock. Work is counted in core-seconds: real under `--time`, and else predicted from operations."""

import math
import time
from dataclasses import dataclass

NOMINAL_TRIAL_SECONDS = 10.0
"""At the top rung, when there is no time limit."""
CLOSING_SECONDS = 2.0
"""For the reports, MLflow's last writes and the exit."""


@dataclass(frozen=True)
class Budget:
    deadline: float
    """Unix time by which training and testing must be over. Infinite when only `trials` limits the study."""
    trials: int | None
    core_seconds: float

    @classmethod
    def plan(cls, command_deadline: float, trials: int | None, workers: int) -> Budget:
        if command_deadline == math.inf:
            return cls(math.inf, trials, NOMINAL_TRIAL_SECONDS * 2 * (trials or 1))
        deadline = command_deadline - CLOSING_SECONDS
        return cls(deadline, trials, max(0.0, deadline - time.time()) * workers)

    @property
    def uses_clock(self) -> bool:
        """If not, no decision depends on the time or the cache, and a seed repeats."""
        return self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()


def solo_speed(threads: int) -> float:
    """How many times faster one training runs on this many threads than on one."""
    return min(threads, 16) ** 0.6
