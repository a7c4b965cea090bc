"""`--from`: another study's finalists, which go before all other trials. One that is not tried is named."""

from collections.abc import Callable, Iterator

from bench.config.params import Params
from bench.config.space import Space
from bench.config.spec import AimSpec
from bench.schedule.costs import Costs
from bench.store.notes import Note, note
from bench.store.records import Trial


class Inheritance:
    def __init__(self, finalists: list[Params], spaces: dict[str, Space], stored: list[Trial]) -> None:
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

    def untried(self, costs: Costs, aim: AimSpec, trials: list[Trial]) -> Iterator[Note]:
        ended = {one.params.architecture: one for one in trials if one.state != "cut_off" and not one.baseline}
        for rank, params in enumerate(self._finalists, 1):
            trial, nearest = ended.get(params.architecture), self._nearest[params]
            is_known = not params.extractor or params.extractor.backbone in costs.features.probes
            if trial and not trial.was_too_slow:
                continue
            if not nearest or nearest.architecture != params.architecture:
                reason = note("outside_space")
            elif trial or (is_known and costs.parameter_count(params) > aim.most_parameters):
                reason = note("over_limits")
            else:
                option = "--time" if costs.budget.uses_clock else "--trials"
                reason = note("needs_budget", option=option) if is_known else note("no_backbone")
            yield note("not_inherited", reason, rank=rank, architecture=params.architecture)


def _nearest(params: Params, space: Space | None) -> Params | None:
    if not space:
        return None
    # The data set its shape, and the search its depth: neither is for the space to change.
    own = params.model_dump(include={"aspect_ratio", *["conv_layers"] * bool(params.extractor)} - space.stated)
    snapped = Params.of(space.snap(params.model_dump()) | own)
    if snapped.is_closed_form and not params.is_refinement:
        return Params.of(snapped.in_effect)
    if not params.is_refinement:
        return snapped
    # Its training settings come from the space's refinements, not from its ranges.
    return params if space.refinements and snapped.extractor == params.extractor else None
