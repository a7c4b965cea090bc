"""Fits a configuration to its rung: fewer rounds for a newcomer, and more rounds or larger images for a promotion."""

import math
from dataclasses import dataclass

from bench.config.params import Params
from bench.config.space import ends_or_choices, nearest
from bench.config.spec import AimSpec
from bench.families.family import MAX_PARAMETERS
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY


@dataclass
class Allowances:
    costs: Costs
    aim: AimSpec
    cheapest_refused: float = math.inf
    """The core-seconds of the cheapest trial that there was no time for."""

    def fitted(self, params: Params, rung: int, room: float, lenient: bool = False) -> Params | None:
        """With its rounds lowered to the rung and to `room` seconds. If `lenient`, its fewest may exceed the rung."""
        costs, uses_clock = self.costs, self.costs.budget.uses_clock
        if costs.parameter_count(params) > min(MAX_PARAMETERS, self.aim.most_parameters):
            return None
        choices, each = costs.round_choices(params), costs.trial(params) / params.rounds
        if uses_clock and not params.extractor:
            room -= costs.decoding(params, costs.subsets.search)
        affordable = math.floor(min(self._allowance(params, rung), room) / each)
        fitting = [one for one in [*ends_or_choices(choices), nearest(choices, affordable)] if int(one) <= affordable]
        chosen = min(params.rounds, int(max(fitting, default=min(ends_or_choices(choices)))))
        # On a low rung, the fewest rounds that the space allows may cost more than the rung.
        most = room if lenient else min(room, self._allowance(params, min(rung + 1, costs.planner.top)))
        if uses_clock and each * chosen > most:
            self.cheapest_refused = min(self.cheapest_refused, each * chosen)
            return None
        return params.with_rounds(chosen)

    def promoted(self, params: Params, rung: int, room: float) -> Params | None:
        """None if it has no more to gain. When the space allows few more rounds, the images grow."""
        longest = params.with_rounds(int(max(ends_or_choices(self.costs.round_choices(params)))))
        sizes = ends_or_choices(self.costs.spaces[params.family].domains["image_size"])
        larger = sorted(size for size in map(int, sizes) if size > params.image_size)
        for option in [longest, *(longest.changed(image_size=size) for size in larger[:1])]:
            fitted = self.fitted(option, rung, room)
            if fitted and self.costs.trial(fitted) >= math.sqrt(POLICY.promotion) * self.costs.trial(params):
                return fitted
        return None

    def _allowance(self, params: Params, rung: int) -> float:
        costs = self.costs
        first = params if params.extractor else Params.of(costs.spaces[params.family].snap({}))
        return costs.planner.allowance(rung, costs.trial(params.with_rounds(1)) / costs.trial(first.with_rounds(1)))
