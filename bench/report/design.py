"""Which of a family's trials can be compared with one another, and how a parameter's values are grouped."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bench.config.params import CORE_PARAMETERS, Params
from bench.config.space import Value, Values
from bench.config.spec import Metric
from bench.store.records import Trial

LOGARITHMIC = ("layer_size", "learning_rate", "epochs", "image_size")
MOST_LEVELS, RUNS_A_RANGE = 4, 6


class Run(NamedTuple):
    """A finished trial."""

    trial: Trial
    settings: Values
    """Those that had a bearing on it."""
    score: float

    def apart_from(self, *names: str | None) -> Hashable:
        return frozenset((name, value) for name, value in self.settings.items() if name not in names)


@dataclass(frozen=True)
class Design:
    """One family's finished trials."""

    best: Params
    runs: list[Run]

    @classmethod
    def of(cls, best: Params, trials: Iterable[Trial], metric: Metric) -> Design:
        own = (
            one for one in trials if one.params.family == best.family and one.state == "complete" and not one.baseline
        )
        return cls(best, [Run(one, _settings(one.params), one.scores.of(metric)) for one in own if one.scores])

    @cached_property
    def first_runs(self) -> list[Run]:
        """A promoted trial repeats its parent, and was chosen for its score."""
        return [run for run in self.runs if run.trial.promoted_from is None]

    @cached_property
    def is_paired(self) -> bool:
        """As in a grid: configurations share their seeds, and each was trained as written."""
        return len({run.trial.seed for run in self.first_runs}) < len(self.first_runs)

    @cached_property
    def rounds_set_by_time(self) -> str | None:
        """The parameter that the rungs lowered. Trials on one rung are alike in their time, not in this."""
        has_rungs = not (self.is_paired or self.best.extractor) and any(run.trial.allowance for run in self.runs)
        return self.best.rounds_field if has_rungs else None

    @cached_property
    def parameters(self) -> list[str]:
        """The core ones, then the others that were varied."""
        core = [name for name in CORE_PARAMETERS if name in type(self.best).model_fields]
        names = dict.fromkeys(name for run in self.runs for name in ("image_size", *run.settings))
        return [*core, *(name for name in names if name not in core and self._is_varied(name))]

    def _is_varied(self, name: str) -> bool:
        kinds = _grouped((_kind(run), run.settings[name]) for run in self.using(self.runs, name))
        return any(len(set(values)) > 1 for values in kinds)

    def tried(self, name: str) -> list[Value]:
        return in_order(run.settings[name] for run in self.using(self.runs, name))

    def using(self, runs: list[Run], *names: str) -> list[Run]:
        """A backbone's depth counts its own stages, so for that only the best backbone's trials are taken."""
        if "conv_layers" in names and (best := self.best.extractor):
            runs = [run for run in runs if (own := run.trial.params.extractor) and own.backbone == best.backbone]
        return [run for run in runs if all(name in run.settings for name in names)]

    def kinds(self, *names: str) -> list[list[Run]]:
        """The first runs with these parameters: solved, trained and refined ones apart, as they are scored apart."""
        return _grouped((_kind(run), run) for run in self.using(self.first_runs, *names))

    def conditions(self, run: Run) -> Hashable:
        """What a trial had beside its parameters."""
        return _kind(run), run.trial.train_images, None if self.is_paired else run.trial.allowance

    def most_alike(self, *names: str) -> list[Run]:
        """The largest set of first runs with these parameters that had the same conditions."""
        runs = self.using(self.first_runs, *names)
        return max(_grouped((self.conditions(run), run) for run in runs), key=len, default=[])

    def levels(self, runs: list[Run], name: str) -> tuple[np.ndarray, list[list[Value]]]:
        """Each run's level, and each level's value. A sampled number with many values gets ranges, by their ends."""
        values = [run.settings[name] for run in runs]
        distinct = in_order(values)
        level_of = {value: level for level, value in enumerate(distinct)}
        is_exact = self.is_paired or all(run.trial.params.is_closed_form for run in runs)
        if len(distinct) > MOST_LEVELS and is_numeric(distinct) and not is_exact:
            counts, ranges = Counter(values), min(MOST_LEVELS, max(2, len(values) // RUNS_A_RANGE))
            sizes = np.array([counts[value] for value in distinct])
            parts = ((sizes.cumsum() - sizes / 2) * ranges / len(values)).astype(int)
            level_of = dict(zip(distinct, np.unique(parts, return_inverse=True)[1].tolist(), strict=True))
        members = _grouped((level, value) for value, level in level_of.items())
        return np.array([level_of[value] for value in values]), [in_order([one[0], one[-1]]) for one in members]


def is_numeric(values: Iterable[Value]) -> bool:
    return not any(isinstance(value, str | bool) for value in values)


def in_order(values: Iterable[Value]) -> list[Value]:
    return sorted(set(values), key=lambda value: (isinstance(value, str), value))


def _settings(params: Params) -> Values:
    """With no hidden layer, `layer_size` has nothing to size."""
    settings = dict(params.in_effect)
    if "layer_size" in settings and not settings.get("dense_layers"):
        other = params.model_copy(update={"layer_size": 2 * settings["layer_size"]})
        if other.architecture == params.architecture:
            del settings["layer_size"]
    return settings


def _kind(run: Run) -> tuple[bool, bool]:
    return run.trial.params.is_closed_form, run.trial.params.is_refinement


def _grouped[Item](pairs: Iterable[tuple[Hashable, Item]]) -> list[list[Item]]:
    groups: dict[Hashable, list[Item]] = defaultdict(list)
    for key, item in pairs:
        groups[key].append(item)
    return list(groups.values())
