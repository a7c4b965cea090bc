"""Which pass of a backbone to buy next: a depth and a size, by their cost here and the losses so far."""

import math
from dataclasses import dataclass, field

import numpy as np

from bench.config.params import Extractor
from bench.config.space import Space, Values
from bench.config.spec import AimSpec
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY

IMAGES_WANTED, IMAGES_WANTED_A_CLASS = 2500, 40
"""For the last fit: below this, more images are worth more than larger ones."""
TRIALS_A_DEPTH = 8
"""Under `--trials`, so that judging depths leaves most of them to the rest."""
LEAST_STEP = 1.2
"""Of the side. Less is not worth another pass, unless a latency limit allows no more."""

Losses = dict[Extractor, float]


@dataclass
class Passes:
    costs: Costs
    aim: AimSpec
    space: Space
    choices: dict[Extractor, Values] = field(default_factory=dict)
    """Those of the probed backbones, the smallest first."""

    def learn(self, backbone: str) -> None:
        stages = max(self.costs.features.probes[backbone].anatomy.cuts)
        self.choices |= FAMILIES[self.space.family].extractors(self.space, backbone, stages)

    def is_small_enough(self, extractor: Extractor) -> bool:
        features = self.costs.features
        head = features.width(extractor) * len(self.costs.data.classes)
        return features.parameters(extractor) + head <= self.aim.most_parameters

    def is_allowed(self, extractor: Extractor) -> bool:
        milliseconds = 1000 * self.costs.features.latency_seconds(extractor)
        return self.is_small_enough(extractor) and milliseconds <= (self.aim.max_latency_ms or math.inf)

    def allowed(self, backbone: str) -> list[Extractor]:
        return [one for one in self.choices if one.backbone == backbone and self.is_allowed(one)]

    def along(self, deepest: Extractor) -> list[Extractor]:
        """Those that its pass gives too, the deepest first."""
        given = [one for one in self.allowed(deepest.backbone) if one.one_pass == deepest.one_pass]
        given = [deepest, *(one for one in reversed(given) if one.depth < deepest.depth)]
        return given[: max(1, self.costs.budget.trials // TRIALS_A_DEPTH) if self.costs.budget.trials else None]

    def needs(self, extractor: Extractor, to_win: bool) -> float:
        """The core-seconds for its trials and its test, and `to_win` for its last fit too."""
        subsets = self.costs.subsets
        wanted = max(IMAGES_WANTED, IMAGES_WANTED_A_CLASS * len(subsets.dataset.classes))
        rows = np.union1d(subsets.search, subsets.sample(subsets.all_but_test, wanted)) if to_win else subsets.search
        return self.costs.features.seconds(extractor, rows) + self.costs.test_features(extractor)

    def first_looks(self, backbone: str) -> list[Extractor]:
        """At the full depth, the smallest first. They leave room to grow, which shows whether detail matters."""
        allowed = self.allowed(backbone)
        deepest = [one for one in allowed if one.depth == max(other.depth for other in allowed)]
        return [one for one in deepest if LEAST_STEP * self._size(one) <= POLICY.usual_size] or deepest[:1]

    def larger(self, leader: Extractor, losses: Losses, allowance: float, to_win: bool) -> Extractor | None:
        """The largest that fits. It is a step deeper too, if it can be: larger images have more for late layers."""
        allowed = self.allowed(leader.backbone)
        deeper = min((one.depth for one in allowed if one.depth > leader.depth), default=leader.depth)
        step = 1.01 if self.aim.max_latency_ms else LEAST_STEP
        for depth in (deeper, leader.depth):
            tried = sorted(
                (one for one in losses if (one.backbone, one.depth) == (leader.backbone, depth)), key=_side
            ) or [leader]
            options = [one for one in allowed if one.depth == depth and _side(one) >= step * _side(tried[-1])]
            usual = [one for one in options if self._size(one) <= POLICY.usual_size]
            if not usual and len(tried) > 1 and POLICY.margin * losses[tried[-1]] < losses[tried[-2]]:
                usual = [one for one in options[:1] if self._size(one) <= self.largest_size]
            if fitting := [one for one in usual if self.needs(one, to_win) <= allowance]:
                return fitting[-1]
        return None

    @property
    def largest_size(self) -> int:
        return self.space.largest_size(self.costs.data.native_size)

    def _size(self, extractor: Extractor) -> int:
        return int(self.choices[extractor]["image_size"])


def _side(extractor: Extractor) -> float:
    return extractor.shape.side
