"""The best trial of each architecture, among those that the user's limits allow."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from bench.config.params import Params
from bench.config.spec import AimSpec
from bench.store.records import Trial

BUSY_SLOWDOWN = 1.5
"""A latency measured beside other trials may be this much above the idle one, which is what the limit is for."""


class Leaders:
    def __init__(self, aim: AimSpec, trials: Iterable[Trial] = ()) -> None:
        self.aim = aim
        self._best: dict[str, Trial] = {}
        self._cells: dict[str, dict[Params, list[Trial]]] = defaultdict(dict)
        """Of a grid, by architecture."""
        self.ended: Counter[str] = Counter()
        for trial in trials:
            self.observe(trial)

    def observe(self, trial: Trial) -> None:
        if trial.baseline:
            return
        self.ended[trial.params.family] += 1
        if self.allows(trial):
            architecture = trial.params.architecture
            rivals = [self._best.get(architecture, trial), trial]
            if trial.repeat is not None:
                self._cells[architecture].setdefault(trial.params, []).append(trial)
                rivals = [one for repeats in self._cells[architecture].values() for one in repeats]
            self._best[architecture] = min(rivals, key=self._order)

    def _order(self, trial: Trial) -> tuple[float, float, int]:
        """A grid's cell stands by its mean, not by its luckiest seed."""
        repeats = self._cells.get(trial.params.architecture, {}).get(trial.params, [trial])
        return statistics.fmean(one.loss for one in repeats), trial.loss, trial.number

    def allows(self, trial: Trial) -> bool:
        return (
            trial.state == "complete"
            and trial.parameter_count <= self.aim.most_parameters
            and not is_too_slow(trial, self.aim)
        )

    def ranked(self) -> list[Trial]:
        return sorted(self._best.values(), key=self._order)

    def best(self, is_wanted: Callable[[str], bool] = bool) -> Trial | None:
        """Among the families that are wanted."""
        return min((one for one in self._best.values() if is_wanted(one.params.family)), key=self._order, default=None)


def busy_latency(trial: Trial) -> float:
    return (trial.timing and trial.timing.busy_latency_ms) or 0.0


def is_too_slow(trial: Trial, aim: AimSpec) -> bool:
    return busy_latency(trial) > BUSY_SLOWDOWN * (aim.max_latency_ms or math.inf)


def is_settled(trial: Trial, aim: AimSpec) -> bool:
    """Whether starting it again would end the same way."""
    return trial.state != "cut_off" and (is_too_slow(trial, aim) or not trial.was_too_slow)
