"""A moment of real training before a family's first trial. It prices this machine, and finds the data's symmetries."""

import math
import time
from dataclasses import replace

import numpy as np

from bench.config.params import Params
from bench.config.space import Space, Values
from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.search.fitting import Fitting
from bench.system.seeds import derive_seed
from bench.workers.jobs import Train, Trained


def run_pilot(fitting: Fitting, costs: Costs, space: Space) -> Values:
    """The values that it settles. It is no trial, and if it fails, the trials will say why."""
    family, subsets, budget = FAMILIES[space.family], fitting.subsets, costs.budget
    params, seconds = family.pilot(space), min(costs.planner.rungs[-1], 2 * POLICY.briefest)
    if not params or not (budget.uses_clock or family.has_open_questions(space)):
        return {}
    a_round = costs.fitting(params.with_rounds(1), len(subsets.train))
    if a_round > POLICY.passes * seconds or costs.decoding(params, subsets.search) > budget.seconds_left / 4:
        return {}
    fitting.watcher.progress("Timing this machine", 0, 0)
    seeds = [derive_seed(subsets.seed, "pilot", slot) for slot in range(costs.workers if budget.uses_clock else 1)]
    # Under a clock the deadline ends it, on however fast a machine.
    params = params.with_rounds(
        min(math.ceil(seconds / a_round) * (POLICY.passes if budget.uses_clock else 1), POLICY.passes**2)
    )
    jobs = [fitting.job(params, subsets.train, subsets.validation, seed, watched=False) for seed in seeds]
    if budget.uses_clock:
        # A worker's first steps load libraries and kernels, which no later training pays for.
        _all(fitting, [fitting.job(params.with_rounds(1), subsets.train[:8], None, seed) for seed in seeds])
        jobs = [replace(job, task=replace(job.task, paced=True, deadline=time.time() + seconds)) for job in jobs]
    runs = _all(fitting, [replace(job, tries_flips=True) for job in jobs])
    if runs and budget.uses_clock:
        _learn_prices(costs, params, runs)
    return family.settled_by(space, [run.kept_when_flipped for run in runs if run.kept_when_flipped])


def _all(fitting: Fitting, jobs: list[Train]) -> list[Trained]:
    futures = [fitting.dispatcher.submit(replace(job, keep_weights_below=-math.inf)) for job in jobs]
    fitting.dispatcher.finish(futures)
    return [one.result() for one in futures if not one.exception() and one.result().outcome.state == "complete"]


def _learn_prices(costs: Costs, params: Params, runs: list[Trained]) -> None:
    images, once = len(costs.subsets.train), params.with_rounds(1)
    seconds = float(np.mean([images / run.timing.images_per_second for run in runs]))
    costs.prices.observe(once, FAMILIES[params.family].work(once, costs.size(once), images, 0), seconds)
