"""Our spaces and records in Optuna's terms."""

import math

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from bench.config.space import Domain, Range, contains
from bench.store.records import Trial

optuna.logging.set_verbosity(optuna.logging.WARNING)

CHECKPOINTS = (40, 70)
"""In percent of a trial's epochs."""


def checkpoint_epoch(percent: int, epochs: int) -> int:
    return math.ceil(epochs * percent / 100)


def losses_at_checkpoints(trial: Trial) -> dict[int, float]:
    """The least validation loss so far, since single epochs at a high learning rate are noisy."""
    losses = [epoch.validation.loss for epoch in trial.history if epoch.validation]
    reached = {percent: checkpoint_epoch(percent, trial.params.rounds) for percent in CHECKPOINTS}
    return {percent: min(losses[:epoch]) for percent, epoch in reached.items() if epoch <= len(losses)}


def distribution(domain: Domain) -> BaseDistribution:
    if not isinstance(domain, Range):
        return CategoricalDistribution(domain)
    if isinstance(domain.min, int) and isinstance(domain.max, int):
        return IntDistribution(domain.min, domain.max, log=domain.log)
    return FloatDistribution(domain.min, domain.max, log=domain.log)


def as_optuna_trial(trial: Trial, searched: dict[str, Domain]) -> FrozenTrial:
    """Any trial that did not complete is PRUNED: TPE ignores failures, and would sample them again."""
    values = {name: getattr(trial.params, name) for name in searched}
    values = {name: value for name, value in values.items() if contains(searched[name], value)}
    complete = trial.state == "complete"
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if complete else TrialState.PRUNED,
        value=trial.scores.loss if complete and trial.scores else None,
        params=values,
        distributions={name: distribution(searched[name]) for name in values},
        intermediate_values={} if trial.state == "failed" else losses_at_checkpoints(trial),
    )
