"""A last fit on more images, for a model that has had one."""

import math

import numpy as np

from bench.families import FAMILIES
from bench.schedule.costs import Costs
from bench.search.fitting import Candidate, Fitting
from bench.search.last_fit import _adopt, _Fit, _member_weights, _submit


def fit_as_before(fitting: Fitting, costs: Costs, model: Candidate, rows: np.ndarray, seed: int) -> bool:
    """Afresh, with as many members as it has, and over as many epochs. Says whether all of them were trained."""
    params, members = model.trial.params, len(_member_weights(model))
    family, rounds = FAMILIES[params.family], FAMILIES[params.family].repeated(model.trial).rounds
    if family.gains_from_more_rounds(params):
        rounds = max(rounds, round(model.images_seen / model.trained_on))
    if params.extractor:
        costs.features.complete(costs.features.extract(params.extractor, rows))
    model.images_seen = 0
    fit = _Fit(model, rows, rounds, members=members, threads=max(1, costs.pool.solo_threads() // members))
    fitting.dispatcher.finish(futures := _submit(fitting, fit, seed, math.inf))
    trained = [future.result() for future in futures if not future.exception() and future.result().weights]
    if len(trained) == members:
        _adopt(fit, trained)
    return len(trained) == members
