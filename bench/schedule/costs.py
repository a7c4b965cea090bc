"""How large a model is, and what fitting and testing it would take of this study's budget."""

import bisect
from dataclasses import dataclass

import numpy as np

from bench.config.params import Extractor, Params
from bench.config.space import Domain, Space, ends_or_choices
from bench.data.subsets import MIN_TEST_IMAGES, Subsets
from bench.families import FAMILIES
from bench.families.family import Size
from bench.schedule.budget import Budget
from bench.schedule.evidence import Quote
from bench.schedule.planner import Planner
from bench.schedule.policy import POLICY, SPEED_CLASSES_MS
from bench.schedule.prices import Prices
from bench.stats.familiarity import FAMILIAR_IMAGES
from bench.store.records import Trial
from bench.store.summary import DataSummary
from bench.workers.features import Features
from bench.workers.pool import Pool

NOMINAL_MULTIPLIES_A_MS = 30e6
SECONDS_TO_SHIP, SECONDS_TO_CONVERT = 0.2, 0.5
SECONDS_TO_SHIP_A_PARAMETER, SECONDS_TO_CONVERT_A_PARAMETER, SECONDS_TO_SET_UP_A_PARAMETER = 3e-8, 1.2e-7, 6e-7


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
    spaces: dict[str, Space]
    spent_before: float = 0.0
    halves: bool = True

    @property
    def planner(self) -> Planner:
        """For the workers that there are now."""
        budget, threads = self.budget, self.pool.solo_threads()
        return Planner(budget.core_seconds, self.workers, threads, budget.uses_clock, self.spent_before, self.halves)

    @property
    def workers(self) -> int:
        return max(1, self.pool.slots())

    def size(self, params: Params) -> Size:
        """Of the part that is fitted."""
        width = self.features.width(params.extractor) if params.extractor else 0
        return FAMILIES[params.family].size(self.data.blueprint(params), width)

    def parameter_count(self, params: Params) -> int:
        frozen = self.features.parameters(params.extractor) if params.extractor else 0
        return frozen + self.size(params).parameters

    def operations(self, params: Params) -> float:
        """Stands for latency, which would let the clock into a choice."""
        return self.size(params).multiplies + (self.features.flops(params.extractor) / 2 if params.extractor else 0)

    def speed_class(self, params: Params) -> int:
        return bisect.bisect(SPEED_CLASSES_MS, self.operations(params) / NOMINAL_MULTIPLIES_A_MS)

    def fitting(self, params: Params, train: int, validation: int = 0) -> float:
        """Once the pixels or features are there."""
        work = FAMILIES[params.family].work(params, self.size(params), train, validation)
        if work.backbone_passes and params.extractor:
            return 1 + work.backbone_passes * self.features.image_seconds(params.extractor, exact=True)
        return self.prices.seconds(params, work)

    def trial(self, params: Params) -> float:
        return self.fitting(params, *self.subsets.sizes)

    def refitting(self, trial: Trial, train: int) -> float:
        """The same for a trial that has run, whose own time is the best guide."""
        params, timing = trial.params.with_rounds(trial.rounds), trial.timing
        is_timed = self.budget.uses_clock and timing and timing.train_seconds and timing.device == self.device
        predicted = self.fitting(params, trial.train_images, self.subsets.sizes[1])
        return self.fitting(params, train) * (timing.train_seconds / predicted if timing and is_timed else 1)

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

    def traits(self, params: Params) -> float:
        """On the clock, for the images that a model is to find familiar. A frozen backbone's are in the cache."""
        images = 0 if params.frozen_extractor else min(FAMILIAR_IMAGES, len(self.subsets.search))
        return images * self.test_image(params) / self.workers

    def test_features(self, extractor: Extractor) -> float:
        """Of the least that a backbone may be tested on, and of the images that set its threshold."""
        return self.features.seconds(extractor, np.append(self.subsets.least_test, self.subsets.held_back), exact=True)

    def set_up(self, extractor: Extractor) -> float:
        """Of a backbone that is new to this machine, images aside: its graph, its timing and its files."""
        return SECONDS_TO_SET_UP_A_PARAMETER * self.features.parameters(extractor)

    def round_choices(self, params: Params) -> Domain:
        return self.spaces[params.family].domains.get(params.rounds_field or "", (params.rounds,))

    def rounds_within(self, params: Params, seconds: float) -> int:
        """Of a trial, up to its own."""
        return bisect.bisect(
            range(1, params.rounds + 1), seconds, key=lambda rounds: self.trial(params.with_rounds(rounds))
        )

    def last_fit_rounds(self, trial: Trial) -> int:
        """The most that it gains from."""
        family = FAMILIES[trial.params.family]
        params = family.repeated(trial)
        if not family.gains_from_more_rounds(params):
            return params.rounds
        return POLICY.stretch * max(params.rounds, *map(int, ends_or_choices(self.round_choices(params))))

    def quote(self, trial: Trial) -> Quote:
        params, subsets = trial.params, self.subsets
        whole_test = len(subsets.split.test) * self.test_image(params)
        if params.frozen_extractor:
            least_test = self.test_features(params.frozen_extractor)
        else:
            least_test = (min(len(subsets.split.test), MIN_TEST_IMAGES) + len(subsets.held_back)) * self.test_image(
                params
            )
        last_fit = self.refitting(trial, len(subsets.all_but_test)) * self.last_fit_rounds(trial) / trial.rounds
        return Quote(
            trial=trial.number,
            loss=trial.loss,
            training=self.refitting(trial, len(subsets.search)),
            least_share=1 / trial.rounds if params.rounds_field and not params.frozen_extractor else 1,
            speed_class=self.speed_class(params),
            last_fit=last_fit + self.inputs(params, subsets.all_but_test) * self.workers,
            least_test=least_test,
            whole_test=whole_test,
            test_inputs=params.frozen_extractor and params.frozen_extractor.one_pass,
            files=SECONDS_TO_SHIP + SECONDS_TO_SHIP_A_PARAMETER * self.parameter_count(params) + self.traits(params),
            conversion=SECONDS_TO_CONVERT + SECONDS_TO_CONVERT_A_PARAMETER * self.parameter_count(params),
        )

    def quotes(self, trials: list[Trial]) -> list[Quote]:
        """Of as many as the planner looks at."""
        return [self.quote(trial) for trial in trials[: 4 * POLICY.finalists]]

    def learn(self, trial: Trial) -> None:
        timing, run = trial.timing, trial.params.with_rounds(trial.rounds)
        is_comparable = (
            timing and timing.device == self.device and (trial.history or trial.scores) and not trial.baseline
        )
        if timing and is_comparable and self.budget.uses_clock and not run.is_refinement:
            work = FAMILIES[run.family].work(run, self.size(run), trial.train_images, self.subsets.sizes[1])
            self.prices.observe(run, work, timing.train_seconds)
