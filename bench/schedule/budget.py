"""What a study may spend. Work is counted in core-seconds: real under `--time`, and else predicted from operations."""

import math
import time
from dataclasses import dataclass

TRIALS_AIMED_AT = 45
NOMINAL_TRIAL_SECONDS = 10.0
CLOSING_SECONDS = 2.0
"""For the reports, MLflow's last writes and the exit."""


@dataclass
class Budget:
    deadline: float
    """Unix time by which training and testing must be over. Infinite when only `trials` limits the study."""
    trials: int | None
    core_seconds: float
    trial_cap: float
    """The most that one trial should cost."""

    @classmethod
    def plan(cls, command_deadline: float, trials: int | None, workers: int) -> Budget:
        if command_deadline == math.inf:
            return cls(math.inf, trials, NOMINAL_TRIAL_SECONDS * 2 * (trials or 1), NOMINAL_TRIAL_SECONDS)
        deadline = command_deadline - CLOSING_SECONDS
        seconds = max(0.0, deadline - time.time())
        # A short budget is better spent on a few trials that learn something; a long one on more trials, too.
        cap = seconds * workers / TRIALS_AIMED_AT
        cap = max(min(cap, math.sqrt(cap * 2 * NOMINAL_TRIAL_SECONDS)), min(2.5, 4 * cap))
        return cls(deadline, trials, seconds * workers, min(cap, seconds / 5))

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
