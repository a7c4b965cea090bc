"""A run's clock. Work is counted in core-seconds: real under `--time`, and else predicted from operations."""

import math
import time
from dataclasses import dataclass

NOMINAL_TRIAL_SECONDS = 10.0
"""At the top rung, when there is no time limit."""
CLOSING_SECONDS = 2.0
"""For the reports, MLflow's last writes and the exit."""
SHARE_TO_COMPARE = 0.08


@dataclass(frozen=True)
class Budget:
    deadline: float
    """Unix time by which training and testing must be over. Infinite when only `trials` limits the study."""
    trials: int | None
    core_seconds: float
    kept_to_compare: float = 0.0
    """Seconds after the deadline, or after a late test, for scoring an older study's winner."""

    @classmethod
    def plan(cls, command_deadline: float, trials: int | None, workers: int, compares: bool = False) -> Budget:
        if command_deadline == math.inf:
            return cls(math.inf, trials, NOMINAL_TRIAL_SECONDS * 2 * (trials or 1))
        kept = SHARE_TO_COMPARE * max(0.0, command_deadline - time.time()) * compares
        deadline = command_deadline - CLOSING_SECONDS - kept
        return cls(deadline, trials, max(0.0, deadline - time.time()) * workers, kept)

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
