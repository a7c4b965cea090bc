"""Decides which backbones get features, and lines up the trials that judge them.

Each is first tried small, at every depth. If the family then leads, the leaders get larger images; and if
there is still time, a stronger backbone is fetched and the best trial is refined.
"""

import math
import time
from collections import deque
from collections.abc import Iterable

from bench.config.params import Extractor, Params
from bench.config.space import Space, Values
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.search.leaders import Leaders
from bench.search.passes import Losses, Passes
from bench.search.watcher import Watcher
from bench.store.notes import Note, note
from bench.store.records import Trial
from bench.workers.downloads import Unavailable, failed
from bench.workers.features import Steps
from bench.workers.pool import JobFailed

RUNS_OF_A_FINALIST = 4.5
"""Its trial, its folds and its last fit."""
STRONGER_COSTS = 4
"""Times the first backbone's, as is assumed until it has been fetched."""
PROBE_SIZE = 112


class BackboneChoice:
    """For one family whose models have extractors."""

    def __init__(
        self,
        costs: Costs,
        watcher: Watcher,
        space: Space,
        leaders: Leaders,
        stored: list[Params],
        inherited: list[Params],
        has_rival: bool,
    ) -> None:
        self._costs, self._budget, self._features, self._watcher = costs, costs.budget, costs.features, watcher
        self._space, self._leaders, self._family = space, leaders, FAMILIES[space.family]
        self._passes = Passes(costs, leaders.aim, space)
        self._used, self._inherited, self._has_rival = _extractors(stored), inherited, has_rival
        self._chosen_by = {one.extractor: self._family.choosing(one) for one in [*stored, *inherited]}
        self._earlier = [one.backbone for one in [*self._used, *_extractors(inherited)]]
        self._backbones = list(dict.fromkeys([*self._family.backbones(space), *self._earlier]))
        self._left_out: set[str] = set()
        self._wants_trials = self._has_evidence = self.is_extracting = False
        self.ready: list[Extractor] = []
        self.waiting: deque[Params] = deque()
        """Trials that go before any sample."""
        self.is_looking = True
        """The first look at a backbone is not over."""
        self.is_done = False
        """No more features will come, so it is known which are worth sampled heads."""
        self.offered_at: float | None = None
        """When features last became ready."""
        self._end_of_search = costs.budget.deadline
        if has_rival and not self._earlier and not costs.planner.has_time_for_backbones(costs.budget.seconds_left):
            for backbone in self._backbones:
                self._leave_out(backbone, note("no_time"))
            self._backbones = []
        for backbone in self._backbones:
            self._features.download(backbone)
        self._steps = self._choose()

    def advance(self, wants_trials: bool, has_evidence: bool, end_of_search: float) -> None:
        """Goes on until it has to wait."""
        self._wants_trials, self._has_evidence, self._end_of_search = wants_trials, has_evidence, end_of_search
        next(self._steps, None)

    def give_up(self) -> None:
        for backbone in self._backbones:
            if self.is_looking and backbone not in self._features.probes and backbone not in self._left_out:
                self._leave_out(
                    backbone, note("no_time" if self._features.download(backbone).done() else "weights_late")
                )

    def on_promising_features(self, params: Params) -> Params:
        """A sampled head, moved to the nearest extractor that is level with the best."""
        losses = self._losses()
        promising = [one for one, loss in losses.items() if loss <= POLICY.margin * min(losses.values())] or self.ready
        wanted = params.extractor
        assert wanted

        def distance(one: Extractor) -> tuple[bool, int, float]:
            return (
                one.backbone != wanted.backbone,
                abs(one.depth - wanted.depth),
                abs(one.shape.side - wanted.shape.side),
            )

        return params.changed(**self._values(min(promising, key=distance)))

    def _choose(self) -> Steps[None]:
        # The weakest is the quickest to give a result, which frees the time that is kept for a rival's last fit.
        for backbone in dict.fromkeys(
            [*(one.backbone for one in _extractors(self._inherited)), *self._backbones[::-1]]
        ):
            yield from self._or_leave_out(backbone, self._look_at(backbone))
        self.is_looking = False
        yield from self._grow()
        for backbone in self._space.stronger:
            if backbone not in self._backbones and self._has_time_for_stronger():
                self._backbones.append(backbone)
                self.is_looking = True
                yield from self._or_leave_out(backbone, self._try_stronger(backbone))
                self.is_looking = False
                yield from self._evidence()
        self._line_up_refinements()
        self._line_up_heads()
        self.is_done = True

    def _or_leave_out(self, backbone: str, steps: Steps[None]) -> Steps[None]:
        try:
            yield from steps
        except (Unavailable, JobFailed) as error:
            self._leave_out(backbone, failed(error))

    def _leave_out(self, backbone: str, reason: Note) -> None:
        self._left_out.add(backbone)
        self._watcher.note(note("backbone_left_out", reason, backbone=backbone))

    def _probe(self, backbone: str) -> Steps[None]:
        shallowest = self._family.extractors(self._space, backbone, stages=1)
        yield from self._features.probe(min(shallowest, key=lambda one: abs(one.shape.side - PROBE_SIZE)))
        self._passes.learn(backbone)
        if not self._passes.allowed(backbone):
            own = [one for one in self._passes.choices if one.backbone == backbone]
            raise Unavailable(note("too_slow" if any(map(self._passes.is_small_enough, own)) else "too_large"))

    def _look_at(self, backbone: str) -> Steps[None]:
        budget, passes = self._budget, self._passes
        # Loading one cannot be cut short, and there are results to lose by now.
        if (
            self.ready
            and backbone not in self._earlier
            and not self._costs.planner.has_time_for_backbones(self._budget.seconds_left / 2)
        ):
            raise Unavailable(note("no_time"))
        yield from self._probe(backbone)
        for extractor in _extractors(self._inherited):
            is_new = extractor.backbone == backbone and extractor not in self._used and passes.is_allowed(extractor)
            if is_new and passes.needs(extractor, to_win=False) <= self._allowance(POLICY.backbone_share):
                yield from self._offer([extractor])
        if used := [extractor for extractor in self._used if extractor.backbone == backbone]:
            yield from self._offer(sorted(used, reverse=True))
        if any(extractor.backbone == backbone and passes.is_allowed(extractor) for extractor in self.ready):
            return
        share = POLICY.look_share / (1 if backbone == self._backbones[0] else 2) * (1 if self._has_rival else 2)
        looks, rows = passes.first_looks(backbone), self._costs.subsets.search
        cheap = [one for one in looks if self._features.seconds(one, rows) <= share * budget.core_seconds]
        is_costly = budget.uses_clock and not cheap
        if is_costly and (needed := passes.needs(looks[0], to_win=False) / POLICY.search_share) > budget.core_seconds:
            raise Unavailable(note("features_costly", seconds=math.ceil(needed / self._costs.workers / 10 + 1) * 10))
        yield from self._offer(passes.along(cheap[-1] if cheap else looks[0]))

    def _offer(self, extractors: list[Extractor]) -> Steps[None]:
        """Within a pass, the deepest comes first."""
        rows, self._features.companions = self._costs.subsets.search, extractors
        # Features that are nearly done are worth some of the time kept for the finals.
        deadline = (self._end_of_search + self._budget.deadline) / 2
        for extractor in extractors:
            self.is_extracting = True
            try:
                extracted = yield from self._features.extract(extractor, rows, deadline=deadline)
            finally:
                self.is_extracting = False
            if len(extracted) < len(rows):
                raise Unavailable(note("features_late"))
            self.ready.append(extractor)
            self.offered_at = time.time()
            if extractor not in self._used:
                closed_form = self._family.closed_form(self._space, self._values(extractor))
                heads = self._heads(extractor)[: None if extractor == extractors[0] else 1]
                self.waiting += [closed_form] if closed_form else heads
        self._features.companions = []
        while self.waiting and self._wants_trials:
            yield

    def _grow(self) -> Steps[None]:
        spent, tried = 0.0, set()
        yield from self._evidence()
        while (larger := self._next_pass(spent)) and larger not in tried:
            spent += self._features.seconds(larger, self._costs.subsets.search)
            tried.add(larger)
            try:
                yield from self._offer(self._passes.along(larger))
            except (Unavailable, JobFailed) as error:
                size = str(larger.shape)
                self._watcher.note(note("size_left_out", failed(error), backbone=larger.backbone, size=size))
            yield from self._evidence()

    def _next_pass(self, spent: float) -> Extractor | None:
        """The strongest backbone that holds its own has the first claim, and then the leader. Others get a look."""
        losses, (_, rival) = self._losses(), self._best_and_rival()
        # Larger images would help the heads, but the same time would help the rival's last fit as much.
        if not losses or (rival and min(losses.values()) > rival.loss):
            return None
        close = [one for one, loss in losses.items() if loss <= POLICY.contending**2 * min(losses.values())]
        for backbone in self._backbones:
            if leader := next((one for one in close if one.backbone == backbone), None):
                to_win = not spent or leader == close[0]
                share = POLICY.backbone_share - spent / self._budget.core_seconds if to_win else POLICY.look_share
                allowance = self._allowance(share) if to_win else min(self._allowance(share), self._left_to_search())
                if larger := self._passes.larger(leader, losses, allowance, to_win):
                    return larger
        return None

    def _has_time_for_stronger(self) -> bool:
        leader, (best, _) = next(iter(self._losses()), None), self._best_and_rival()
        is_first = leader and leader.backbone == self._backbones[0] and best is self._leaders.best()
        if not (leader and leader.depth and is_first) or self._has_limits():
            return False
        images = len(self._costs.subsets.all_but_test) + len(self._costs.subsets.least_test)
        own = images * self._features.image_seconds(leader, exact=True) + self._costs.set_up(leader)
        return STRONGER_COSTS * own <= self._allowance(POLICY.backbone_share)

    def _has_limits(self) -> bool:
        return bool(self._leaders.aim.max_latency_ms or self._leaders.aim.most_parameters < math.inf)

    def _try_stronger(self, backbone: str) -> Steps[None]:
        yield from self._probe(backbone)
        side, allowance = next(iter(self._losses())).shape.side, self._allowance(POLICY.backbone_share)
        allowed = self._passes.allowed(backbone)
        options = [one for one in allowed if one.shape.side <= side and one.depth == allowed[-1].depth]
        if not (fitting := [one for one in options if self._passes.needs(one, to_win=True) <= allowance]):
            raise Unavailable(note("no_time"))
        yield from self._offer(self._passes.along(fitting[-1]))

    def _heads(self, extractor: Extractor) -> list[Params]:
        """The starts, after any inherited head that could not have its own features."""
        earlier = [
            params.model_dump()
            for params in self._inherited
            if (own := params.frozen_extractor) and own.backbone == extractor.backbone and own not in self.ready
        ]
        trained = self._family.fixed_in_samples(self._space)
        starts = [start | trained for start in self._space.starts or [{}]]
        return [Params.of(self._space.snap(start) | self._values(extractor)) for start in [*earlier, *starts]]

    def _line_up_heads(self) -> None:
        if (leader := next(iter(self._losses()), None)) and leader not in self._used:
            self.waiting += [params for params in self._heads(leader) if not params.is_closed_form]

    def _line_up_refinements(self) -> None:
        """Each is of the best trial that there is time to refine, which may be cheaper than the leader."""
        (_, rival), allowance = self._best_and_rival(), self._allowance(POLICY.search_share)
        trials, other = self._frozen_trials(), rival.params if rival else None
        contenders = [trial.params for trial in trials if trial.loss <= POLICY.contending * trials[0].loss]
        for changes in self._space.refinements:
            most = min(allowance / RUNS_OF_A_FINALIST, self._left_to_search() / self._costs.workers / POLICY.margin)
            options = (self._family.refined(self._space, changes, one, other) for one in contenders)
            for params in filter(None, options):
                # Under a third of its epochs would say little of the whole.
                if POLICY.stretch * (rounds := self._costs.rounds_within(params, most)) >= params.rounds:
                    self.waiting.append(params.with_rounds(rounds))
                    allowance -= self._costs.trial(self.waiting[-1])
                    break

    def _evidence(self) -> Steps[None]:
        while self.waiting or not (self._wants_trials and self._has_evidence):
            yield

    def _frozen_trials(self) -> list[Trial]:
        return [trial for trial in self._leaders.ranked() if trial.params.frozen_extractor in self.ready]

    def _losses(self) -> Losses:
        """Of each extractor that is ready, the best first."""
        losses: Losses = {}
        for trial in self._frozen_trials():
            assert trial.params.extractor
            losses.setdefault(trial.params.extractor, trial.loss)
        return losses

    def _values(self, extractor: Extractor) -> Values:
        return self._passes.choices.get(extractor) or self._chosen_by[extractor]

    def _best_and_rival(self) -> tuple[Trial | None, Trial | None]:
        name = self._family.name
        return self._leaders.best(lambda family: family == name), self._leaders.best(lambda family: family != name)

    def _allowance(self, share: float) -> float:
        return self._costs.planner.backbone_allowance(share, self._budget.seconds_left)

    def _left_to_search(self) -> float:
        return (self._end_of_search - time.time()) * self._costs.workers


def _extractors(models: Iterable[Params]) -> list[Extractor]:
    return list(dict.fromkeys(params.extractor for params in models if params.extractor))
