"""What a family of models provides. The coordinator uses this side, which imports no torch."""

from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from bench.config.params import Blueprint, Extractor, Params
from bench.config.space import Space, Values
from bench.store.records import Trial
from bench.store.weights import split_familiarity
from bench.training.settings import NetworkParams, TrainingParams
from bench.training.task import steps_an_epoch

if TYPE_CHECKING:
    from bench.families.network import Builder

MAX_PARAMETERS = 500_000_000
FORWARD_SHARE = 0.3
"""Of the cost of training on an image."""


class Size(NamedTuple):
    """Counts for one image's forward pass."""

    parameters: int
    multiplies: int
    activations: int
    layers: int


class Work(NamedTuple):
    """The counts of one fitting. A machine has a price for each."""

    multiplies: float = 0
    activations: float = 0
    layer_steps: float = 0
    parameter_steps: float = 0
    scorings: float = 0
    backbone_passes: float = 0
    """Each costs what one image's exact features do."""


class Family(Protocol):
    name: str
    label: str
    """How a report calls it."""
    params: type[Params]
    share: float = 0.5
    """Its weight when the trials' time is shared out, and beside another family the most that its trials get."""

    def size(self, blueprint: Blueprint, features: int) -> Size:
        """Of the part that is fitted. `features` is the width of its extractor's output, if it has one."""

    def work(self, params: Any, size: Size, train: int, validation: int) -> Work:
        """Of fitting on so many images, and scoring on so many."""

    def builder(self) -> Builder:
        """Its torch side."""

    def fit_space(self, space: Space, largest_size: int) -> Space:
        """`largest_size` is the `image_size` beyond which the dataset's images would be enlarged."""
        return space

    def with_code(self, space: Space, home: Path) -> Space:
        """Loads the user's code, if the space names any. `home` is the study file's folder."""
        return space

    def backbones(self, space: Space) -> list[str]:
        """Those that its trials may use, the strongest first."""
        return []

    def extractors(self, space: Space, backbone: str, stages: int) -> dict[Extractor, Values]:
        """Of a backbone with so many stages, each with the values that choose it. The smallest come first."""
        return {}

    def choosing(self, params: Params) -> Values:
        """The values that choose its extractor."""
        return {}

    def closed_form(self, space: Space, chosen: Values) -> Params | None:
        """The trial that judges the `chosen` extractor without training."""
        return None

    def fixed_in_samples(self, space: Space) -> Values:
        return {}

    def refined(self, space: Space, changes: Values, trial: Params, rival: Params | None) -> Params | None:
        """What one of the space's refinements makes of a trial, given the best of the other families."""
        return None

    def repeated(self, trial: Trial) -> Params:
        """Settings that repeat it with no look at held-out images, since a choice made on them flatters their score."""
        return trial.params

    def pilot(self, space: Space) -> Params | None:
        """What to train for a moment before its first trial."""
        return None

    def has_open_questions(self, space: Space) -> bool:
        """Whether a pilot could settle anything."""
        return False

    def settled_by(self, space: Space, kept_when_flipped: list[dict[str, float]]) -> Values:
        """The values that its pilots settle for every trial."""
        return {}

    def lengthened(self, params: Any, rounds: int) -> Params:
        """For a fitting that nothing will go on from."""
        return params.with_rounds(rounds)

    def gains_from_more_rounds(self, params: Any) -> bool:
        return False

    def committee(self, params: Any, members: int) -> Params:
        """So many such networks with their outputs averaged, if the family has committees."""
        return params

    def joined(self, weights: list[bytes]) -> bytes:
        """A committee's, from its members'."""
        return weights[0]

    def separated(self, params: Any, weights: bytes) -> list[bytes]:
        return [weights]

    def fitted_weights(self, params: Params, whole: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The part of a saved model that a fitting gives."""
        head = {name.removeprefix("head."): value for name, value in whole.items() if name.startswith("head.")}
        return head if params.frozen_extractor else split_familiarity(whole)[0]


class TrainedByLoop(Family):
    """For a family of `TrainingParams`."""

    def work(self, params: TrainingParams, size: Size, train: int, validation: int) -> Work:
        images, steps = train + FORWARD_SHARE * validation, steps_an_epoch(train, params.batch_size)
        counts = images * size.multiplies, images * size.activations, steps * (size.layers + 1), steps * size.parameters
        return Work(*(params.epochs * count for count in (*counts, (validation > 0) + validation / 1000)))

    def lengthened(self, params: TrainingParams, rounds: int) -> Params:
        """A rate that falls all the way learns most."""
        return params.changed(epochs=rounds, cool_down=1.0)

    def gains_from_more_rounds(self, params: TrainingParams) -> bool:
        return params.is_augmented and params.schedule in ("one_cycle", "cool_down")

    def repeated(self, trial: Trial) -> Params:
        """Early stopping becomes the epoch that the trial kept, and a rate cut on plateaus becomes one cycle."""
        params: Any = trial.params
        kept = next((epoch.number for epoch in trial.history if epoch.validation == trial.scores), params.epochs)
        schedule = "one_cycle" if params.schedule == "plateau" else params.schedule
        epochs = kept if params.patience else params.epochs
        return params.changed(patience=0, epochs=epochs, schedule=schedule)


def head_size(params: NetworkParams, features: int, classes: int) -> Size:
    widths = [features, *params.dense_widths, classes]
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    normalised = 2 * sum(params.dense_widths) * (params.normalisation == "batch")
    return Size(weights + sum(widths[1:]) + normalised, weights, sum(widths), len(widths) - 1)
