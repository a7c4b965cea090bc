"""Decides which backbones get features, and at what image size, by what they cost on this device and dataset.

Each is first tried small. If the family then holds its own, the strongest gets the largest size that the budget
allows; and if there is still time, the best trial is refined.
"""

import math
import time
from collections import deque
from collections.abc import Iterable

import numpy as np

from bench.config.params import Extractor, Params
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.search.leaders import Leaders
from bench.search.sampler import Sampler
from bench.search.watcher import Watcher
from bench.store.notes import Note, note
from bench.store.records import Trial
from bench.workers.downloads import Unavailable, failed
from bench.workers.features import Steps
from bench.workers.pool import JobFailed

SECONDS_TO_LOAD = 3.0
"""To import timm and time a backbone. A shorter search would only wait for it."""
RUNS_OF_A_FINALIST = 4.5
"""Its trial, its folds and its last fit."""
IMAGES_WANTED, IMAGES_WANTED_A_CLASS = 2500, 40
"""For the last fit: below this, more images are worth more than larger ones."""


class BackboneChoice:
    """For one family whose models have extractors."""

    def __init__(
        self,
        costs: Costs,
        watcher: Watcher,
        sampler: Sampler,
        leaders: Leaders,
        inherited: list[Params],
        has_rival: bool,
    ) -> None:
        self._costs, self._budget, self._features, self._watcher = costs, costs.budget, costs.features, watcher
        self._sampler, self._leaders, self._family = sampler, leaders, FAMILIES[sampler.space.family]
        self._choices = self._family.extractors(sampler.space)
        self._backbones = list(dict.fromkeys(extractor.backbone for extractor in self._choices))
        self._used = _extractors(trial.params for trial in sampler.stored)
        self._inherited, self._has_rival = inherited, has_rival
        self._left_out: set[str] = set()
        self._may_grow = self.is_extracting = False
        self.ready: list[Extractor] = []
        self.refinements: deque[Params] = deque()
        self.is_looking = True
        """The first look at the backbones is not over."""
        self.offered_at: float | None = None
        """When features last became ready."""
        self._end_of_search = costs.budget.deadline
        is_optional = has_rival and not (self._used or inherited)
        if is_optional and POLICY.search_share * costs.budget.seconds_left < SECONDS_TO_LOAD:
            for backbone in self._backbones:
                self._leave_out(backbone, note("no_time"))
            self._backbones = []
        for backbone in self._backbones:
            self._features.download(backbone)
        self._steps = self._choose()

    def advance(self, may_grow: bool, end_of_search: float) -> None:
        """Goes on until it has to wait. It may grow when more trials are wanted and there is evidence to go by."""
        self._may_grow, self._end_of_search = may_grow, end_of_search
        next(self._steps, None)

    def give_up(self) -> None:
        for backbone in self._backbones:
            if self.is_looking and backbone not in self._features.probes and backbone not in self._left_out:
                self._leave_out(
                    backbone, note("no_time" if self._features.download(backbone).done() else "weights_late")
                )

    def nearest_ready(self, params: Params) -> Params:
        same = [one for one in self.ready if params.extractor and one.backbone == params.extractor.backbone]
        nearest = min(same or self.ready, key=lambda extractor: abs(extractor.shape.side - params.shape.side))
        return params.changed(**self._choices[nearest])

    def _choose(self) -> Steps[None]:
        for backbone in dict.fromkeys([*(one.backbone for one in _extractors(self._inherited)), *self._backbones]):
            try:
                yield from self._look_at(backbone)
            except (Unavailable, JobFailed) as error:
                self._leave_out(backbone, failed(error))
        self.is_looking = False
        yield from self._evidence()
        if larger := self._upgrade():
            try:
                yield from self._offer(larger)
            except (Unavailable, JobFailed) as error:
                self._watcher.note(
                    note("size_left_out", failed(error), backbone=larger.backbone, size=str(larger.shape))
                )
            yield from self._evidence()
        self._plan_refinements()

    def _leave_out(self, backbone: str, reason: Note) -> None:
        self._left_out.add(backbone)
        self._watcher.note(note("backbone_left_out", reason, backbone=backbone))

    def _look_at(self, backbone: str) -> Steps[None]:
        costs, budget, rows = self._costs, self._budget, self._costs.subsets.search
        yield from self._features.probe(backbone, self._choices)
        if self._features.probes[backbone].parameters > (self._leaders.aim.max_params or math.inf):
            raise Unavailable(note("too_large"))
        if not (allowed := self._allowed(backbone)):
            raise Unavailable(note("too_slow"))
        for extractor in _extractors(self._inherited):
            is_new = extractor in allowed and extractor not in self._used
            if is_new and self._needs(extractor, rows) <= self._allowance(POLICY.backbone_share):
                yield from self._offer(extractor)
        for extractor in self._used:
            if extractor.backbone == backbone:
                yield from self._offer(extractor)
        if any(extractor.backbone == backbone for extractor in self.ready):
            return
        share = POLICY.look_share / (2 if self.ready else 1) * (1 if self._has_rival else 2)
        cheap = [one for one in allowed if self._features.seconds(one, rows) <= share * budget.core_seconds]
        is_costly = budget.uses_clock and not cheap
        if is_costly and (needed := self._needs(allowed[0], rows) / POLICY.search_share) > budget.core_seconds:
            raise Unavailable(note("features_costly", seconds=math.ceil(needed / costs.workers / 10 + 1) * 10))
        yield from self._offer(cheap[-1] if cheap else allowed[0])

    def _needs(self, extractor: Extractor, rows: np.ndarray) -> float:
        return self._features.seconds(extractor, rows) + self._costs.test_features(extractor)

    def _allowed(self, backbone: str) -> list[Extractor]:
        limit = (self._leaders.aim.max_latency_ms or math.inf) / 1000
        return [
            one for one in self._choices if one.backbone == backbone and self._features.latency_seconds(one) <= limit
        ]

    def _offer(self, extractor: Extractor) -> Steps[None]:
        rows, self.is_extracting = self._costs.subsets.search, True
        # Features that are nearly done are worth some of the time kept for the finals.
        deadline = (self._end_of_search + self._budget.deadline) / 2
        try:
            extracted = yield from self._features.extract(extractor, rows, deadline=deadline)
        finally:
            self.is_extracting = False
        if len(extracted) < len(rows):
            raise Unavailable(note("features_late"))
        self.ready.append(extractor)
        self.offered_at = time.time()
        if extractor not in self._used:
            # An inherited head that cannot have its own size is at least tried at this one.
            earlier = [
                params.model_dump()
                for params in self._inherited
                if (own := params.frozen_extractor) and own.backbone == extractor.backbone and own not in self.ready
            ]
            starts = [*earlier, *self._sampler.space.starts] or [{}]
            self._sampler.starts.extend(start | self._choices[extractor] for start in starts)

    def _evidence(self) -> Steps[None]:
        while self._sampler.starts or not self._may_grow:
            yield

    def _best_and_rival(self) -> tuple[Trial | None, Trial | None]:
        name = self._family.name
        return self._leaders.best(lambda family: family == name), self._leaders.best(lambda family: family != name)

    def _allowance(self, share: float) -> float:
        return self._costs.planner.backbone_allowance(share, self._budget.seconds_left)

    def _upgrade(self) -> Extractor | None:
        subsets, (best, rival) = self._costs.subsets, self._best_and_rival()
        if not best or (rival and best.loss > POLICY.contending * rival.loss):
            return None
        wanted = max(IMAGES_WANTED, IMAGES_WANTED_A_CLASS * len(subsets.dataset.classes))
        rows = np.union1d(subsets.search, subsets.sample(subsets.all_but_test, wanted))
        allowance = self._allowance(POLICY.backbone_share)
        close = _extractors(
            one.params for one in self._leaders.ranked() if one.loss <= POLICY.contending**2 * best.loss
        )
        for backbone in self._backbones:
            sides = [extractor.shape.side for extractor in self.ready if extractor.backbone == backbone]
            if sides and any(extractor.backbone == backbone for extractor in close):
                for larger in reversed([one for one in self._allowed(backbone) if one.shape.side > max(sides)]):
                    if self._needs(larger, rows) <= allowance:
                        return larger
        return None

    def _plan_refinements(self) -> None:
        (best, rival), allowance = self._best_and_rival(), self._allowance(POLICY.search_share)
        if not best or best.params.frozen_extractor not in self.ready:
            return
        for params in self._family.refinements(self._sampler.space, best.params, rival.params if rival else None):
            seconds = self._costs.trial(params)
            if RUNS_OF_A_FINALIST * seconds <= allowance and seconds < self._budget.seconds_left / 4:
                allowance -= seconds
                self.refinements.append(params)


def _extractors(models: Iterable[Params]) -> list[Extractor]:
    return list(dict.fromkeys(params.extractor for params in models if params.extractor))
