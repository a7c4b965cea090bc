"""Our spaces and records in Optuna's terms."""

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from bench.config.space import Domain, Range, contains
from bench.store.records import Trial

optuna.logging.set_verbosity(optuna.logging.WARNING)

INTERMEDIATE_VALUES = 4
"""Each is a row in the database, and the record has every epoch."""


def _some_losses(trial: Trial) -> dict[int, float]:
    losses = [(epoch.number, epoch.validation.loss) for epoch in trial.history if epoch.validation]
    return dict(losses[:: -(len(losses) // INTERMEDIATE_VALUES + 1)])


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
        intermediate_values={} if trial.state == "failed" else _some_losses(trial),
    )
