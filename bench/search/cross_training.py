"""Measures architectures from anywhere on one dataset: the same images, the same folds and the same allowance."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple, cast

from bench.config.params import Params
from bench.data.subsets import Subsets
from bench.families import FAMILIES
from bench.families.family import MAX_PARAMETERS
from bench.schedule.costs import Costs
from bench.schedule.prices import TRIALS_FOR_PRICES
from bench.schedule.suite import Terms, equal_terms, sample_sizes
from bench.search.finals import finals_answers, hold_finals
from bench.search.fitting import Fitting
from bench.store.notes import Declined, Note
from bench.store.outcome import Images
from bench.store.records import Epoch, Trial
from bench.store.suite import Attempt
from bench.system.seeds import derive_seed
from bench.workers.jobs import Job, Train
from bench.workers.pool import Dispatcher, JobFailed, Pool

IMAGES_TO_WARM_UP = 8


class Measured(NamedTuple):
    attempts: list[Attempt]
    images: Images | None
    allowance: float | None


class CrossTraining:
    def __init__(self, fitting: Fitting, costs: Costs, cut_off: float, words: Callable[[Note], str]) -> None:
        """It plans for the budget's deadline, and stops at the Unix time `cut_off`."""
        self._fitting, self._costs, self._cut_off, self._words = fitting, costs, cut_off, words
        self._attempts: list[Attempt] = []

    def run(self, wanted: list[Params], stored: list[Trial]) -> Measured:
        """`wanted` have their most rounds. The dataset's `stored` trials price the work."""
        costs, rows = self._costs, self._fitting.subsets
        costs.features.companions = [params.extractor for params in wanted if params.extractor]
        self._attempts = [self._admitted(params) for params in wanted]
        self._learn_prices(stored)
        samples = [self._on(sizes) for sizes in sample_sizes(rows.sizes, len(rows.dataset.classes))]
        if terms := self._terms(samples):
            self._leave_out_all_but(terms)
            self._fetch_inputs(terms)
            # The inputs took more or less than was thought.
            terms = self._terms(samples[samples.index(terms.costs.subsets) :])
        self._leave_out_all_but(terms)
        images = self._train(terms) if terms else None
        return Measured(self._attempts, images, terms.allowance if terms else None)

    def _terms(self, samples: list[Subsets]) -> Terms | None:
        costs = [replace(self._costs, subsets=sample) for sample in samples]
        return equal_terms(costs, self._entrants(), self._costs.budget.seconds_left, self._cut_off - time.time())

    def _learn_prices(self, stored: list[Trial]) -> None:
        kinds = {(params.family, params.extractor) for params in self._entrants().values()}
        for trial in [one for one in stored if (one.params.family, one.params.extractor) in kinds][-TRIALS_FOR_PRICES:]:
            self._costs.learn(trial)

    def _on(self, sizes: tuple[int, int]) -> Subsets:
        rows = self._fitting.subsets
        return Subsets(rows.dataset, rows.split, sizes, self._fitting.aim, rows.seed)

    def _entrants(self) -> dict[int, Params]:
        return {number: attempt.params for number, attempt in enumerate(self._attempts) if not attempt.gap}

    def _change(self, number: int, **fields: object) -> None:
        self._attempts[number] = self._attempts[number].changed(**fields)

    def _admitted(self, params: Params) -> Attempt:
        """Builds it once, and checks it against this study's limits."""
        fitting, aim = self._fitting, self._fitting.aim
        if self._costs.budget.seconds_left <= 0:
            return Attempt(params=params, gap="no_time")
        fitting.watcher.progress("Measuring latency with the workers idle", 0, 0)
        try:
            # On the fewest images, since the sample is not chosen yet.
            replace(fitting, subsets=self._on((0, 0))).prepare(params)
            if (count := self._costs.parameter_count(params)) > min(MAX_PARAMETERS, aim.most_parameters):
                return Attempt(params=params, gap="over_limits", reason=f"it has {count:,} parameters")
            latency = fitting.latency(params)
        except Exception as error:  # A family may run the user's code, which can raise anything.
            reason = self._words(error.reason) if isinstance(error, Declined) else str(error) or repr(error)
            return Attempt(params=params, gap="failed", reason=reason)
        if aim.admits(latency.milliseconds, latency.megabytes):
            return Attempt(params=params, latency=latency)
        reason = f"it takes {latency.milliseconds:.3g} ms an image, and {latency.megabytes or 0:.3g} MB"
        return Attempt(params=params, latency=latency, gap="over_limits", reason=reason)

    def _leave_out_all_but(self, terms: Terms | None) -> None:
        for number in self._entrants().keys() - (terms.entrants.keys() if terms else set()):
            self._change(number, gap="no_time")

    def _fetch_inputs(self, terms: Terms) -> None:
        features, rows = self._costs.features, terms.costs.subsets.search
        deadline = self._cut_off - terms.plan.seconds / 2
        # A deep pass gives the shallower features too.
        for number, params in sorted(terms.entrants.items(), key=lambda one: -_depth(one[1])):
            try:
                if params.extractor and time.time() < deadline:
                    features.complete(features.extract(params.extractor, rows, deadline=deadline))
            except JobFailed as error:
                self._change(number, gap="failed", reason=str(error))
                continue
            if not features.has(params.extractor, rows):
                self._change(number, gap="no_time")
            elif not params.frozen_extractor:
                terms.costs.subsets.dataset.pixels(params.shape, rows, self._fitting.watcher.progress)

    def _train(self, terms: Terms) -> Images:
        pool, rows = self._costs.pool, terms.costs.subsets
        if self._costs.budget.uses_clock:
            self._warm_up(terms)
            pool = cast(Pool, _Pacing(pool, terms.allowance))
        dispatcher = _Remembering(pool)
        fitting = replace(self._fitting, subsets=rows, dispatcher=dispatcher)
        unrun = {"state": "complete", "seed": 0, "parameter_count": 0, "train_images": 0, "started": 0, "ended": 0}
        trials = [Trial.model_validate(unrun | {"number": at, "params": one}) for at, one in terms.entrants.items()]
        latencies = {number: one.latency for number, one in enumerate(self._attempts) if one.latency}
        # No search and no finals have used this seed, so no run here took part in choosing anything.
        seed = derive_seed(rows.seed, "suite")
        models, images = hold_finals(fitting, terms.plan, trials, latencies, seed, self._cut_off)
        for trial in trials:
            params = FAMILIES[trial.params.family].repeated(trial)
            self._change(trial.number, **_ending(params, dispatcher.runs[params]))
        for model in models:
            predicted, confidences = finals_answers(rows, fitting.aim.min_recall, model)
            self._change(model.trial.number, answers=confidences or predicted)
        return images

    def _warm_up(self, terms: Terms) -> None:
        """A worker's first steps load libraries and kernels, which no entrant's allowance should pay for."""
        fitting, few = self._fitting, terms.costs.subsets.search[:IMAGES_TO_WARM_UP]
        trained = [one for one in terms.entrants.values() if one.rounds_field and not one.is_closed_form]
        jobs = [fitting.job(params.with_rounds(1), few, None, 0, deadline=self._cut_off) for params in trained]
        brief = [replace(job, keep_weights_below=-math.inf) for job in jobs for _ in range(self._costs.workers)]
        fitting.dispatcher.finish(list(map(fitting.dispatcher.submit, brief)))


class _Pacing:
    """A pool whose trainings end, with their schedules whole, so many seconds after each starts."""

    def __init__(self, pool: Pool, seconds: float) -> None:
        self._pool, self._seconds = pool, seconds

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def start(self, ticket: int, job: Job) -> None:
        # With less than its allowance left, a run is whole or cut off, and never passed off as an equal's.
        if isinstance(job, Train) and (end := time.time() + self._seconds) <= job.task.deadline:
            job = replace(job, task=replace(job.task, paced=True, deadline=end))
        self._pool.start(ticket, job)


class _Remembering(Dispatcher):
    """Finals drop an entrant without saying why."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self.runs: dict[Params, list[Future]] = defaultdict(list)

    def submit(self, job: Job, on_epoch: Callable[[Epoch], None] | None = None) -> Future:
        future = super().submit(job, on_epoch)
        if isinstance(job, Train):
            self.runs[job.blueprint.params].append(future)
        return future


def _ending(params: Params, runs: list[Future]) -> dict[str, object]:
    if errors := [error for run in runs if (error := run.exception() or run.result().outcome.error)]:
        return {"gap": "failed", "reason": str(errors[0])}
    if any(run.result().outcome.state != "complete" for run in runs):
        return {"gap": "no_time"}
    outcomes = [run.result().outcome for run in runs]
    rounds = round(fmean(len(outcome.history) for outcome in outcomes)) or params.rounds
    return {"params": params.with_rounds(rounds), "train_seconds": fmean(outcome.seconds for outcome in outcomes)}


def _depth(params: Params) -> int:
    return params.extractor.depth if params.extractor else 0
