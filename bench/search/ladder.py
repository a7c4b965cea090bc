"""Decides which backbones get features, and at what image size, by what they cost on this device and dataset.

Each is first tried small. If the family then holds its own, the strongest gets the largest size that the budget
allows; and if there is still time, the best trial is fine-tuned.
"""

import math
import time
from collections import deque

import numpy as np

from bench.params import Params
from bench.records import Trial
from bench.search.checkpoints import Unavailable
from bench.search.endgame import test_seconds
from bench.search.features import Extractor, Steps
from bench.search.leaders import Leaders
from bench.search.sampler import Sampler
from bench.search.workbench import Workbench
from bench.search.workers.pool import JobFailed
from bench.space import Values

# Shares of the budget.
FIRST_LOOK, FURTHER_LOOK, MOST_FOR_A_LOOK, UPGRADE, FINE_TUNING = 0.07, 0.03, 0.3, 0.5, 0.35
RUNS_OF_A_FINALIST = 4.5
"""Its trial, its folds and its last fit."""
MAX_LOSS_OVER_CNN, MAX_LOSS_OVER_OTHER_BACKBONE = 1.25, 3.0
IMAGES_WANTED, IMAGES_WANTED_A_CLASS = 2500, 40
"""For the last fit: below this, more images are worth more than larger ones."""


class Ladder:
    def __init__(
        self,
        bench: Workbench,
        sampler: Sampler,
        leaders: Leaders,
        stored: list[Trial],
        inherited: list[Params],
        has_rival: bool,
    ) -> None:
        self._bench, self._sampler, self._leaders, self._features = bench, sampler, leaders, bench.features
        self._backbones = [str(name) for name in sampler.space.domains["backbone"]]
        self._sizes = sorted(int(size) for size in sampler.space.domains["image_size"])  # type: ignore[arg-type]
        self._used = list(dict.fromkeys(Extractor.of(trial.params) for trial in stored))
        self._inherited, self._has_rival = inherited, has_rival
        self._left_out: set[str] = set()
        self._may_climb = False
        self.ready: list[Extractor] = []
        self.fine_tunes: deque[Params] = deque()
        self.is_looking = True
        """The first look at the backbones is not over."""
        self.is_extracting = False
        self.offered_at: float | None = None
        """When features last became ready."""
        self.end_of_search = bench.budget.deadline
        """As far as is known."""
        for backbone in self._backbones:
            self._features.download(backbone)
        self._steps = self._climb()

    def advance(self, may_climb: bool) -> None:
        """Goes on until it has to wait. It may climb when more trials are wanted and none of its starts runs."""
        self._may_climb = may_climb
        next(self._steps, None)

    def give_up(self) -> None:
        for backbone in self._backbones:
            if self.is_looking and backbone not in self._features.probes and backbone not in self._left_out:
                arrived = self._features.download(backbone).done()
                self._leave_out(
                    backbone, "there was no time to try it" if arrived else "its weights did not arrive in time"
                )

    def nearest_ready(self, params: Params) -> Params:
        same = [extractor for extractor in self.ready if extractor.backbone == params.backbone] or self.ready
        backbone, size = min(same, key=lambda extractor: abs(extractor.size - params.image_size))
        return params.model_copy(update={"backbone": backbone, "image_size": size})

    def _climb(self) -> Steps[None]:
        for backbone in dict.fromkeys([*(params.backbone for params in self._inherited), *self._backbones]):
            try:
                yield from self._look_at(backbone)
            except (Unavailable, JobFailed) as error:
                self._leave_out(backbone, str(error).rstrip("."))
        self.is_looking = False
        yield from self._evidence()
        if larger := self._upgrade():
            try:
                yield from self._offer(larger)
            except JobFailed as error:
                self._bench.note(f"{larger.backbone} was left out at {larger.size}px: {str(error).rstrip('.')}.")
            yield from self._evidence()
        self._plan_fine_tuning()

    def _leave_out(self, backbone: str, reason: str) -> None:
        self._left_out.add(backbone)
        self._bench.note(f"The backbone {backbone} was left out: {reason}.")

    def _look_at(self, backbone: str) -> Steps[None]:
        bench = self._bench
        yield from self._features.probe(backbone, self._sizes)
        if self._features.probes[backbone].parameters > (bench.aim.max_params or math.inf):
            raise Unavailable("it has more parameters than --max-params")
        if not (allowed := self._allowed(backbone)):
            raise Unavailable("it is slower than --max-latency-ms at every size")
        for extractor in dict.fromkeys(map(Extractor.of, self._inherited)):
            if extractor in allowed and extractor not in self._used:
                needed = self._features.seconds(extractor, bench.search_rows) + test_seconds(bench, extractor)
                if needed <= UPGRADE * bench.budget.seconds_left * bench.workers:
                    yield from self._offer(extractor)
        for extractor in self._used:
            if extractor.backbone == backbone:
                yield from self._offer(extractor)
        if any(extractor.backbone == backbone for extractor in self.ready):
            return
        share = (FURTHER_LOOK if self.ready else FIRST_LOOK) * (1 if self._has_rival else 2)
        costs = {extractor: self._features.seconds(extractor, bench.search_rows) for extractor in allowed}
        cheap = [extractor for extractor in allowed if costs[extractor] <= share * bench.budget.core_seconds]
        chosen = cheap[-1] if cheap else allowed[0]
        needed = costs[chosen] + test_seconds(bench, chosen)
        if bench.budget.uses_clock and not cheap and needed > MOST_FOR_A_LOOK * bench.budget.core_seconds:
            seconds = math.ceil(needed / MOST_FOR_A_LOOK / bench.workers / 10 + 1) * 10
            raise Unavailable(f"its features would take too much of the time (about --time {seconds}s would do)")
        yield from self._offer(chosen)

    def _allowed(self, backbone: str) -> list[Extractor]:
        limit = (self._bench.aim.max_latency_ms or math.inf) / 1000
        extractors = [Extractor(backbone, size) for size in self._sizes]
        return [extractor for extractor in extractors if self._features.latency_seconds(extractor) <= limit]

    def _offer(self, extractor: Extractor) -> Steps[None]:
        rows = self._bench.search_rows
        self.is_extracting = True
        # Features that are nearly done are worth some of the time kept for the finals.
        deadline = (self.end_of_search + self._bench.budget.deadline) / 2
        try:
            extracted = yield from self._features.extract(extractor, rows, deadline=deadline)
        finally:
            self.is_extracting = False
        if len(extracted) < len(rows):
            raise JobFailed("its features were not ready in time")
        self.ready.append(extractor)
        self.offered_at = time.time()
        if extractor not in self._used:
            fixed: Values = {"backbone": extractor.backbone, "image_size": extractor.size}
            # An inherited head that cannot have its own size is at least tried at this one.
            heads = [params for params in self._inherited if params.uses_frozen_features]
            earlier = [
                p.model_dump() for p in heads if p.backbone == extractor.backbone and Extractor.of(p) not in self.ready
            ]
            self._sampler.starts.extend(start | fixed for start in [*earlier, *self._sampler.space.starts] or [{}])

    def _evidence(self) -> Steps[None]:
        """Until the starts are done, and the other family has something to compare with."""
        while self._sampler.starts or not self._may_climb or (self._has_rival and self._leaders.ended["cnn"] < 2):
            yield

    def _upgrade(self) -> Extractor | None:
        bench, leaders = self._bench, self._leaders
        best, rival = leaders.best("pretrained"), leaders.best("cnn")
        if not best or (rival and best.loss > MAX_LOSS_OVER_CNN * rival.loss):
            return None
        wanted = max(IMAGES_WANTED, IMAGES_WANTED_A_CLASS * len(bench.dataset.classes))
        rows = np.union1d(bench.search_rows, bench.sample(bench.all_rows, wanted))
        allowance = min(UPGRADE * bench.budget.core_seconds, 0.7 * bench.budget.seconds_left * bench.workers)
        for backbone in self._backbones:
            losses = [trial.loss for trial in leaders.ranked() if trial.params.backbone == backbone]
            sizes = [extractor.size for extractor in self.ready if extractor.backbone == backbone]
            if not (losses and sizes) or min(losses) > MAX_LOSS_OVER_OTHER_BACKBONE * best.loss:
                continue
            for larger in reversed([extractor for extractor in self._allowed(backbone) if extractor.size > max(sizes)]):
                if self._features.seconds(larger, rows) + test_seconds(bench, larger) <= allowance:
                    return larger
        return None

    def _plan_fine_tuning(self) -> None:
        bench = self._bench
        best, rival = self._leaders.best("pretrained"), self._leaders.best("cnn")
        if not best or best.params.fine_tune or Extractor.of(best.params) not in self.ready:
            return
        allowance = min(FINE_TUNING * bench.budget.core_seconds, 0.7 * bench.budget.seconds_left * bench.workers)
        flips = {"flips": rival.params.flips} if rival else {}
        for changes in self._sampler.space.fine_tunes:
            params = Params.model_validate(best.params.model_dump() | flips | changes | {"fine_tune": True})
            seconds = bench.training_seconds(params, *bench.manifest.search_images)
            if RUNS_OF_A_FINALIST * seconds <= allowance and seconds < bench.budget.seconds_left / 4:
                allowance -= seconds
                self.fine_tunes.append(params)
