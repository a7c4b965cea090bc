"""`--from`: another study's finalists, which go before all other trials. One that is not tried is named."""

import math
from collections.abc import Callable

from bench.params import Family, Params
from bench.records import Trial
from bench.search.workbench import Workbench
from bench.space import Space


class Inheritance:
    def __init__(self, finalists: list[Params], spaces: dict[Family, Space], stored: list[Trial]) -> None:
        """`spaces` are those that this run searches."""
        self._finalists = finalists
        self._nearest = {params: _nearest(params, spaces.get(params.family)) for params in finalists}
        tried = {trial.params.architecture for trial in stored if trial.state != "cut_off"}
        self.waiting = [params for params in self._nearest.values() if params and params.architecture not in tried]
        """Best first."""

    def take(self, is_ready: Callable[[Params], bool], places: float) -> Params | None:
        """The best that can start now, if that leaves one of the `places` for each better one."""
        for ahead, params in enumerate(self.waiting):
            if ahead < places and is_ready(params):
                return self.waiting.pop(ahead)
        return None

    def note_untried(self, bench: Workbench, trials: list[Trial]) -> None:
        ended = {
            trial.params.architecture: trial for trial in trials if trial.state != "cut_off" and not trial.baseline
        }
        for rank, params in enumerate(self._finalists, 1):
            trial, nearest = ended.get(params.architecture), self._nearest[params]
            is_known = params.family == "cnn" or params.backbone in bench.features.probes
            if trial and not trial.was_too_slow:
                continue
            if not nearest or nearest.architecture != params.architecture:
                reason = "it is outside what this study searches"
            elif trial or (is_known and bench.parameter_count(params) > (bench.aim.max_params or math.inf)):
                reason = "it is above --max-latency-ms or --max-params"
            elif not is_known:
                reason = "its backbone was left out"
            else:
                reason = f"it needs more {'--time' if bench.budget.uses_clock else '--trials'}, or a looser limit"
            bench.note(f"Rank {rank} of --from, '{params.architecture}', was not tried: {reason}.")


def _nearest(params: Params, space: Space | None) -> Params | None:
    if space is None:
        return None
    snapped = Params.model_validate(space.snap(params.model_dump()))
    if not params.fine_tune:
        return snapped
    # Its training settings come from the space's `fine_tune` entries, not from its ranges.
    return (
        params
        if space.fine_tunes and (snapped.backbone, snapped.image_size) == (params.backbone, params.image_size)
        else None
    )
