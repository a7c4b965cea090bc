"""A grid: what it will cost, its trainings, and the latency of each cell."""

import math
import statistics
import time
from dataclasses import dataclass, replace

from bench.config.params import Params
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.schedule.prices import Prices
from bench.search.fitting import Fitting
from bench.search.listed import Row
from bench.store.outcome import GridRecord, Images
from bench.store.records import Trial
from bench.system.notation import counted

CELLS_TIMED, SECONDS_A_CELL_TIMED = 6, 0.5
TRAININGS_AFTERWARDS = 2.5 * POLICY.finalists + 1.25 * (POLICY.stretch + POLICY.finalists - 1)
"""Three folds of each finalist, and their last fits."""


@dataclass(frozen=True)
class Grid:
    cells: list[Params]
    repeats: int
    axes: list[str]

    @property
    def rows(self) -> list[Row]:
        return [Row(params, repeat) for repeat in range(self.repeats) for params in self.cells]

    def cost_in_words(self, fitting: Fitting, costs: Costs, waiting: list[Row]) -> str:
        """By a few steps of some of its cells, on this machine. Nothing is decided by it."""
        timed = replace(costs, prices=_prices_here(fitting, costs, self.cells))
        dearer = statistics.median_high(map(timed.trial, self.cells))
        seconds = (sum(timed.trial(row.params) for row in waiting) + TRAININGS_AFTERWARDS * dearer) / costs.workers
        left = f", of which {len(waiting):,} are still to do" * (len(waiting) < len(self.rows))
        limit = " --time will end it sooner; the same command then goes on." * (seconds > costs.budget.seconds_left)
        return (
            f"Grid: {counted(len(self.cells), 'cell')} × {counted(self.repeats, 'seed')} = "
            f"{counted(len(self.rows), 'training')}{left}. With the finals, that will take about "
            f"{_roughly(seconds)} on {counted(costs.workers, 'worker')}.{limit}"
        )

    def record(self, fitting: Fitting, trials: list[Trial], earlier: GridRecord | None) -> GridRecord:
        latencies = dict(earlier.latencies) if earlier else {}
        trained = {one.params.architecture: one.params for one in trials if one.predicted}
        for done, (architecture, params) in enumerate(trained.items()):
            fitting.watcher.progress("Measuring each cell's latency", done, len(trained))
            if architecture not in latencies:
                latencies[architecture] = fitting.latency(params)
        dataset, rows = fitting.subsets.dataset, fitting.subsets.validation
        images = Images(labels=dataset.labels[rows].tolist(), groups=dataset.groups[rows].tolist())
        return GridRecord(
            axes=self.axes, cells=len(self.cells), repeats=self.repeats, validation=images, latencies=latencies
        )


def _prices_here(fitting: Fitting, costs: Costs, cells: list[Params]) -> Prices:
    prices, train = Prices(), costs.subsets.train
    by_cost = sorted((params for params in cells if not params.is_closed_form), key=costs.trial, reverse=True)
    some = by_cost[:: max(1, math.ceil(len(by_cost) / CELLS_TIMED))]
    for start in range(0, len(some), costs.workers):
        jobs = [fitting.job(params, train, None, 0) for params in some[start : start + costs.workers]]
        # A worker's first steps load libraries and kernels, which no later training pays for.
        for _ in range(1 if start else 2):
            limit = time.time() + SECONDS_A_CELL_TIMED
            brief = [replace(job, task=replace(job.task, deadline=limit), keep_weights_below=-math.inf) for job in jobs]
            fitting.dispatcher.finish(futures := list(map(fitting.dispatcher.submit, brief)))
        for job, future in zip(jobs, futures, strict=True):
            if not future.exception() and (speed := future.result().timing.images_per_second):
                once = job.blueprint.params.with_rounds(1)
                prices.observe(
                    once, FAMILIES[once.family].work(once, costs.size(once), len(train), 0), len(train) / speed
                )
    return prices


def _roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds / 5) * 5} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"
