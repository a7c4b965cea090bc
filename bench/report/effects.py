"""How much each parameter mattered in a family's search, and in which direction."""

import math
from dataclasses import dataclass

import numpy as np

from bench.config.params import CORE_PARAMETERS, Params
from bench.report.answer import best_of_each_family
from bench.report.chart import Axis, Chart, Point, Series, chart
from bench.report.plots import LOSS_AXIS, colour_of, last_loss
from bench.store.records import Trial
from bench.store.summary import Entry, Summary
from bench.system.notation import rounded

FEWEST_TRIALS = 10
TRIALS_A_GROUP = 5
MOST_GROUPS = 5
EDGE = 0.05
"""The share of a range, at each end, that counts as its edge."""
LOGARITHMIC = ("layer_size", "learning_rate", "epochs")
LEAST_POSSIBLE = {"conv_layers": 0, "dense_layers": 0, "layer_size": 1, "epochs": 1}


@dataclass(frozen=True)
class FamilyEffects:
    family: str
    trials: int
    importance: dict[str, float]
    """Largest first. Empty with fewer than FEWEST_TRIALS."""
    charts: list[Chart | None]
    fixed: dict[str, str]
    """Core parameters that had one value in every trial."""
    hints: list[str]


def core_parameters(family: str) -> list[str]:
    return [name for name in CORE_PARAMETERS if name in Params.types[family].model_fields]


def parameter_effects(summary: Summary, searched: list[Trial]) -> list[FamilyEffects]:
    return [_family_effects(summary, best, searched) for best in best_of_each_family(summary).values()]


def _family_effects(summary: Summary, best: Entry, searched: list[Trial]) -> FamilyEffects:
    family = best.params.family
    trials = [trial for trial in searched if trial.params.family == family and last_loss(trial) is not None]
    space = summary.space.get(family, {})
    core = core_parameters(family)
    others = [name for name in space if name not in CORE_PARAMETERS]
    settings = [trial.params.in_effect for trial in trials]
    users = {name: [at for at, own in enumerate(settings) if name in own] for name in (*core, *others)}
    values = {name: np.array([settings[at][name] for at in using]) for name, using in users.items() if using}
    varied = {name: column for name, column in values.items() if len(set(column)) > 1}

    # With no hidden layer there is nothing for layer_size to size.
    has_layers = any(
        best.params.model_dump(include={"dense_layers", *["conv_layers"] * (not best.params.extractor)}).values()
    )
    active = [name for name in core if name in best.params.in_effect and (name != "layer_size" or has_layers)]
    # A backbone has no more stages, whatever the range.
    active = [name for name in active if not (name == "conv_layers" and best.params.extractor)]
    importance = {
        name: share_explained(column, _ranks([trials[at] for at in users[name]]))
        for name, column in varied.items()
        if len(column) >= FEWEST_TRIALS
    }
    return FamilyEffects(
        family,
        len(trials),
        dict(sorted(importance.items(), key=lambda item: -item[1])),
        [
            _effect_chart(name, varied[name], [trials[at] for at in users[name]], best)
            for name in core
            if name in varied
        ],
        {name: rounded(values[name][0].item(), 4) for name in core if name in values and name not in varied},
        [hint for name in active if (hint := edge_hint(name, getattr(best.params, name), space.get(name, [])))],
    )


def _ranks(trials: list[Trial]) -> np.ndarray:
    """Pruned trials come after the finished ones; leaving them out would hide what makes a trial bad. Ties share."""
    keys = np.array([(trial.state == "pruned", last_loss(trial)) for trial in trials])
    _, places, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[places.ravel()]


def share_explained(values: np.ndarray, ranks: np.ndarray) -> float:
    """Kelley's epsilon squared: the variance between groups of like values, less what chance would put there."""
    groups = _groups(values)
    sizes = np.bincount(groups)
    if len(sizes) == len(ranks) or np.ptp(ranks) == 0:
        return 0.0
    residuals = ranks - (np.bincount(groups, ranks) / sizes)[groups]
    return max(0.0, float(1 - residuals.var(ddof=len(sizes)) / ranks.var(ddof=1)))


def _groups(values: np.ndarray) -> np.ndarray:
    """Number each trial's group: one a value, or quantiles when a number has many values."""
    if values.dtype.kind in "if" and len(set(values)) > MOST_GROUPS:
        count = min(MOST_GROUPS, max(2, len(values) // TRIALS_A_GROUP))
        values = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
    return np.unique(values, return_inverse=True)[1]


def _effect_chart(name: str, values: np.ndarray, trials: list[Trial], best: Entry) -> Chart | None:
    losses = np.array([last_loss(trial) for trial in trials])
    points: dict[str, list[Point]] = {"complete": [], "pruned": []}
    for trial, value, loss in zip(trials, values.tolist(), losses.tolist(), strict=True):
        points[trial.state].append(Point(value, loss))
    groups = _groups(values)
    medians = [
        Point(float(np.median(values[groups == group])), float(np.median(losses[groups == group])))
        for group in range(groups.max() + 1)
    ]
    is_in_effect = name in best.params.in_effect
    series = [
        Series("", "neutral", "rings", points["pruned"]),
        Series("", colour_of(best.params.family), "dots", points["complete"]),
        Series("", "ink", "line", medians if len(trials) >= FEWEST_TRIALS else []),
        Series("", "ink", "dots", [Point(getattr(best.params, name), best.search_loss, "best")] * is_in_effect),
    ]
    return chart(name, Axis("", "log" if name in LOGARITHMIC else "count"), LOSS_AXIS, series)


def edge_hint(name: str, value: float, allowed: list[float | str | bool]) -> str:
    """A remark when the best value is at an end of its range that could be moved."""
    ends = sorted({float(end) for end in allowed})
    if len(ends) < 2 or not ends[0] <= value <= ends[-1]:
        return ""
    low, here, high = (math.log(x) if name in LOGARITHMIC else x for x in (ends[0], value, ends[-1]))
    position = (here - low) / (high - low)
    if position >= 1 - EDGE:
        end = "top"
    elif position <= EDGE and ends[0] > LEAST_POSSIBLE.get(name, 0):
        end = "bottom"
    else:
        return ""
    return f"{name} = {rounded(value)} is at the {end} of {rounded(ends[0], 4)} to {rounded(ends[-1], 4)}"
