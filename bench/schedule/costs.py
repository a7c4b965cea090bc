"""How large a model is, and what fitting and testing it would take of this study's budget."""

from dataclasses import dataclass

import numpy as np

from bench.config.params import Extractor, Params
from bench.config.space import Space
from bench.data.subsets import Subsets
from bench.families import FAMILIES
from bench.families.family import Size
from bench.schedule.budget import Budget
from bench.schedule.prices import Prices
from bench.store.records import Trial
from bench.store.summary import DataSummary
from bench.workers.features import Features
from bench.workers.pool import Pool

ROUNDS_A_SAMPLE_AFFORDS = 12
MIN_SEARCH_IMAGES, MIN_SEARCH_IMAGES_A_CLASS, MIN_SEARCH_IMAGES_BY_COUNT = 600, 20, 4000


@dataclass(frozen=True)
class Costs:
    """Seconds are those of one core, unless they are said to be on the clock."""

    subsets: Subsets
    data: DataSummary
    features: Features
    pool: Pool
    budget: Budget
    prices: Prices
    device: str

    @property
    def workers(self) -> int:
        return max(1, self.pool.slots())

    def size(self, params: Params) -> Size:
        """Of the part that is fitted."""
        width = self.features.probes[params.extractor.backbone].features if params.extractor else 0
        return FAMILIES[params.family].size(self.data.blueprint(params), width)

    def parameter_count(self, params: Params) -> int:
        frozen = self.features.probes[params.extractor.backbone].parameters if params.extractor else 0
        return frozen + self.size(params).parameters

    def operations(self, params: Params) -> float:
        """Stands for latency, which would let the clock into a choice."""
        probe = self.features.probes[params.extractor.backbone] if params.extractor else None
        return self.size(params).multiplies + (
            probe.flops / 2 * (params.shape.side / probe.shape.side) ** 2 if probe else 0
        )

    def fitting(self, params: Params, train: int, validation: int = 0) -> float:
        """Once the pixels or features are there."""
        work = FAMILIES[params.family].work(params, self.size(params), train, validation)
        if work.backbone_passes and params.extractor:
            return 1 + work.backbone_passes * self.features.image_seconds(params.extractor)
        return self.prices.seconds(params, work)

    def trial(self, params: Params) -> float:
        return self.fitting(params, *self.subsets.sizes)

    def refitting(self, trial: Trial, train: int) -> float:
        """The same for a trial that has run, whose own time is the best guide."""
        params, timing = trial.params.with_rounds(trial.rounds), trial.timing
        is_timed = self.budget.uses_clock and timing and timing.train_seconds and timing.device == self.device
        return self.fitting(params, train) * (timing.train_seconds / self.trial(params) if timing and is_timed else 1)

    def decoding(self, params: Params, rows: np.ndarray) -> float:
        """On the clock."""
        return self.subsets.dataset.decode_seconds(params.shape, rows)

    def inputs(self, params: Params, rows: np.ndarray) -> float:
        """On the clock, for the features or else the pixels."""
        extractor = params.extractor
        return self.features.seconds(extractor, rows) / self.workers if extractor else self.decoding(params, rows)

    def test_image(self, params: Params) -> float:
        test = self.subsets.split.test
        decoding = self.decoding(params, test) / len(test) * self.workers if self.budget.uses_clock else 0
        if params.extractor:
            return self.features.image_seconds(params.extractor, exact=True) + decoding
        return self.prices.prediction(params, self.size(params)) + decoding

    def test_features(self, extractor: Extractor) -> float:
        """Of the least that a backbone may be tested on, and of the images that set its threshold."""
        return self.features.seconds(extractor, np.append(self.subsets.least_test, self.subsets.held_back), exact=True)

    def learn(self, trial: Trial) -> None:
        timing, run = trial.timing, trial.params.with_rounds(trial.rounds)
        is_comparable = (
            timing and timing.device == self.device and (trial.history or trial.scores) and not trial.baseline
        )
        if timing and is_comparable and self.budget.uses_clock and not run.is_refinement:
            work = FAMILIES[run.family].work(run, self.size(run), *self.subsets.sizes)
            self.prices.observe(run, work, timing.train_seconds)


def search_images(data: DataSummary, space: Space, budget: Budget) -> tuple[int, int]:
    """How many training and validation images let the first start have a useful training within a trial's cap."""
    params, family = Params.of(space.snap({})).with_rounds(ROUNDS_A_SAMPLE_AFFORDS), FAMILIES[space.family]
    each = Prices().seconds(params, family.work(params, family.size(data.blueprint(params), 0), 1000, 250)) / 1000
    least = MIN_SEARCH_IMAGES if budget.uses_clock else MIN_SEARCH_IMAGES_BY_COUNT
    all_train, all_validation = sum(data.counts["train"]), sum(data.counts["validation"])
    train = max(int(budget.trial_cap / each), least, MIN_SEARCH_IMAGES_A_CLASS * len(data.classes))
    train = all_train if train > 0.75 * all_train else train
    validation = max(train // 3, least // 2, 5 * len(data.classes))
    return train, all_validation if validation > 0.75 * all_validation else validation
