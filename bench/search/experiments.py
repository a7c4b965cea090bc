"""Trains the winner's like on the folds of the finals with one thing changed: half the images, or one parameter.

They come after the test and choose nothing. Each is paired with the winner's own out-of-fold predictions.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bench.config.params import CORE_PARAMETERS, Params
from bench.config.space import Domain, Range, contains, every_value, nearest
from bench.families import FAMILIES
from bench.families.family import MAX_PARAMETERS
from bench.schedule.costs import Costs
from bench.schedule.policy import POLICY
from bench.schedule.sample import NEARLY_ALL
from bench.search.curve import learning_curve, share_of
from bench.search.fitting import Candidate, Fitting
from bench.search.folds import joined_logits, submit_folds, wait_for
from bench.search.held_out import best_cached
from bench.search.judging import finals_judge
from bench.store.diagnosis import LearningCurve, Neighbour
from bench.store.outcome import Images
from bench.store.records import Trial
from bench.system.seeds import derive_seed

COUNTS_OF_LAYERS = ("conv_layers", "dense_layers")


class Experiment(NamedTuple):
    params: Params
    parameter: str | None = None
    """The one that is changed."""
    share: float = 1.0
    """Of each fold's training images."""


@dataclass(frozen=True)
class Reference:
    """The winner as the finals trained it."""

    costs: Costs
    trial: Trial
    params: Params
    folds: np.ndarray
    """One repeat × the search's rows."""

    @classmethod
    def of(cls, costs: Costs, winner: Candidate, finals: Images | None) -> Reference | None:
        """None if there can be no experiments: a number of trials is spent on trials alone."""
        if not (finals and finals.folds and costs.budget.uses_clock) or costs.budget.trials:
            return None
        family = FAMILIES[winner.trial.params.family]
        trial = winner.trial.changed(params=family.committee(winner.trial.params, 1))
        return cls(
            costs, trial, family.repeated(trial).with_rounds(finals.rounds[trial.number]), np.array(finals.folds[:1])
        )

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def images(self) -> int:
        """That a fold was trained on."""
        return self.folds.size * (self.fold_count - 1) // self.fold_count

    def halved(self) -> list[Experiment]:
        """With as many steps, so that only the images differ.

        None where time is what lacks: the search left many images out, or the folds hardly saw the same one twice.
        """
        is_learnt = self.params.frozen_extractor or self.params.rounds >= POLICY.passes / 2
        is_scarce = bool(is_learnt) and self.folds.size >= NEARLY_ALL * len(self.costs.subsets.all_but_test)
        return [Experiment(self.params.with_rounds(2 * self.params.rounds), share=0.5)] * is_scarce

    def seconds(self, experiment: Experiment) -> float:
        """Of one fold's run, with its part of the decoding."""
        costs, params, trial = self.costs, experiment.params, self.trial
        predicted = costs.fitting(trial.params.with_rounds(trial.rounds), self.images)
        training = costs.fitting(params, int(experiment.share * self.images)) * costs.refitting(trial, self.images)
        return training / predicted + costs.inputs(params, costs.subsets.search) * costs.workers / self.fold_count


def curve_reserve(costs: Costs, models: list[Candidate], finals: Images | None) -> float:
    """The seconds that the last fit leaves for a learning curve which nothing cheaper can give."""
    reference = Reference.of(costs, models[0], finals)
    if not reference or best_cached(costs, (model.trial for model in models)):
        return 0.0
    return sum(costs.planner.curve_reserve(reference.seconds(one), reference.fold_count) for one in reference.halved())


def experiment(
    fitting: Fitting, costs: Costs, winner: Candidate, finals: Images | None, wants_curve: bool
) -> tuple[LearningCurve | None, list[Neighbour]]:
    """As many as the planner finds time for."""
    if not (finals and winner.out_of_fold is not None and (reference := Reference.of(costs, winner, finals))):
        return None, []
    wanted = [*reference.halved() * wants_curve, *_neighbours(fitting, reference)]
    affordable = costs.planner.experiments(
        list(map(reference.seconds, wanted)), reference.fold_count, costs.budget.seconds_left
    )
    predicted = _train(fitting, reference, [wanted[index] for index in affordable])
    judge = finals_judge(fitting.data, fitting.aim, finals.changed(folds=reference.folds.tolist()))
    own, changes = winner.out_of_fold[0].argmax(axis=1), Counter(one.parameter for one in predicted)
    by_size = {int(one.share * reference.images): answers for one, answers in predicted.items() if not one.parameter}
    neighbours = [
        Neighbour(
            parameter=name,
            own=reference.params.in_effect[name],
            value=one.params.in_effect[name],
            gain=judge.difference(answers, own, changes[name], [own, *predicted.values()]),
        )
        for one, answers in predicted.items()
        if (name := one.parameter)
    ]
    return learning_curve(judge, fitting.data.classes, by_size | {reference.images: own}, None, True), neighbours


def _train(fitting: Fitting, reference: Reference, chosen: list[Experiment]) -> dict[Experiment, np.ndarray]:
    """The classes that each gave out of fold, unless a run failed or was late."""
    seed, deadline = derive_seed(fitting.subsets.seed, "experiments"), reference.costs.budget.deadline
    runs = [
        submit_folds(
            fitting,
            one.params,
            reference.folds,
            (seed, index),
            deadline,
            partial(share_of, fitting.subsets, share=one.share),
        )
        for index, one in enumerate(chosen)
    ]
    wait_for(fitting, "Trying changes to the winner in the time left over", runs)
    joined = (joined_logits(own, reference.folds, len(fitting.data.classes)) for own in runs)
    return {one: logits[0].argmax(axis=1) for one, logits in zip(chosen, joined, strict=True) if logits is not None}


def _neighbours(fitting: Fitting, reference: Reference) -> Iterator[Experiment]:
    """Within the space and the limits on size. Every parameter gets one before any gets its second."""
    costs, own = reference.costs, reference.params
    domains = costs.spaces[own.family].domains

    def is_usable(params: Params, name: str) -> bool:
        is_other = name in ("learning_rate", "epochs") or params.architecture != own.architecture
        is_ready = is_other and costs.features.has(params.extractor, costs.subsets.search)
        return is_ready and costs.parameter_count(params) <= min(MAX_PARAMETERS, fitting.aim.most_parameters)

    usable: dict[str, list[Params]] = {}
    for name in (name for name in (*CORE_PARAMETERS, "image_size") if name in own.in_effect and name in domains):
        changed = (own.changed(**{name: value}) for value in steps_from(name, own.in_effect[name], domains[name]))
        usable[name] = [params for params in changed if is_usable(params, name)]
    for turn in range(2):
        yield from (Experiment(options[turn], name) for name, options in usable.items() if turn < len(options))


def steps_from(name: str, value: float, domain: Domain) -> list[float]:
    """The next value up and the next down: a layer, a choice, or else a factor of two."""
    if not contains(domain, value):
        return []
    if isinstance(domain, Range) and name not in COUNTS_OF_LAYERS:
        lower = value / 2 if isinstance(value, float) else math.ceil(value / 2)
        options = [nearest(domain, 2 * value), nearest(domain, lower)]
    else:
        options = every_value(domain)
    numbers = sorted(one for one in options if not isinstance(one, str))
    return [*[one for one in numbers if one > value][:1], *[one for one in numbers if one < value][-1:]]
