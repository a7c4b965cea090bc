"""The best trial of each architecture, among those that the user's limits allow."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from bench.config.spec import AimSpec
from bench.store.records import Trial

BUSY_SLOWDOWN = 1.5
"""A latency measured beside other trials may be this much above the idle one, which is what the limit is for."""


class Leaders:
    def __init__(self, aim: AimSpec, trials: Iterable[Trial] = ()) -> None:
        self.aim = aim
        self._best: dict[str, Trial] = {}
        self.ended: Counter[str] = Counter()
        for trial in trials:
            self.observe(trial)

    def observe(self, trial: Trial) -> None:
        if trial.baseline:
            return
        self.ended[trial.params.family] += 1
        if self.allows(trial):
            architecture = trial.params.architecture
            self._best[architecture] = min(self._best.get(architecture, trial), trial, key=_order)

    def allows(self, trial: Trial) -> bool:
        return (
            trial.state == "complete"
            and trial.parameter_count <= self.aim.most_parameters
            and not is_too_slow(trial, self.aim)
        )

    def ranked(self) -> list[Trial]:
        return sorted(self._best.values(), key=_order)

    def best(self, is_wanted: Callable[[str], bool] = bool) -> Trial | None:
        """Among the families that are wanted."""
        return min((one for one in self._best.values() if is_wanted(one.params.family)), key=_order, default=None)


def busy_latency(trial: Trial) -> float:
    return (trial.timing and trial.timing.busy_latency_ms) or 0.0


def is_too_slow(trial: Trial, aim: AimSpec) -> bool:
    return busy_latency(trial) > BUSY_SLOWDOWN * (aim.max_latency_ms or math.inf)


def is_settled(trial: Trial, aim: AimSpec) -> bool:
    """Whether starting it again would end the same way."""
    return trial.state != "cut_off" and (is_too_slow(trial, aim) or not trial.was_too_slow)


def _order(trial: Trial) -> tuple[float, int]:
    return trial.loss, trial.number
