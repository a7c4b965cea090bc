"""The score against one parameter, as a chart, and against a pair of them, as a heat map."""

from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from bench.report.chart import Axis, Chart, Point, Series, chart
from bench.report.design import LOGARITHMIC, Design, Run, is_numeric
from bench.report.effect_words import value_text
from bench.report.plots import colour_of
from bench.system.notation import counted, percent

MOST_CHARTS, MOST_MAPS, MOST_SAMPLED_MAPS = 9, 6, 3
FEWEST_DOTS, FEWEST_CELLS, MOST_ACROSS = 4, 4, 7
LEAST_SPAN = 0.05
"""Of a map's colours, so that a trifle does not look like a finding."""


class Heat(NamedTuple):
    score: float
    trials: int
    warmth: float
    """From 0 for the map's worst cell up to 1 for its best."""


@dataclass(frozen=True)
class HeatMap:
    down: str
    across: str
    columns: list[str]
    rows: dict[str, list[Heat | None]]
    caption: str


def effect_charts(design: Design, metric: str) -> list[Chart | None]:
    varied = [name for name in design.parameters if len(tried := design.tried(name)) > 1 and is_numeric(tried)]
    enough = [name for name in varied if len(design.using(design.runs, name)) >= FEWEST_DOTS]
    return [_effect_chart(design, name, metric) for name in enough[:MOST_CHARTS]]


def heat_maps(design: Design) -> list[HeatMap]:
    """In the order of the parameters, so conv × dense comes first."""
    names = [name for name in design.parameters if name != design.rounds_set_by_time]
    maps = filter(
        None,
        (_heat_map(design, *pair) for pair in sorted(combinations(names, 2), key=lambda pair: names.index(pair[1]))),
    )
    return list(islice(maps, MOST_MAPS if design.is_paired else MOST_SAMPLED_MAPS))


def _effect_chart(design: Design, name: str, metric: str) -> Chart | None:
    runs, colour = design.using(design.runs, name), colour_of(design.best.family)
    longest = max(run.trial.allowance or 0 for run in runs) if design.rounds_set_by_time else 0
    dots: dict[bool, list[Point]] = {True: [], False: []}
    for run in runs:
        tip = f"trial {run.trial.number}: {run.trial.params.architecture}, {percent(run.score)}"
        dots[(run.trial.allowance or 0) >= longest].append(Point(float(run.settings[name]), run.score, tooltip=tip))
    tried = tuple(map(float, design.tried(name)))
    means = [Point(x, float(np.mean([dot.y for dot in dots[True] if dot.x == x]))) for x in tried if design.is_paired]
    series = [
        Series("", "neutral", "rings", dots[False]),
        Series("", colour, "dots", dots[True]),
        Series("", "ink", "line", means),
    ]
    return chart(name, Axis("", "log" if name in LOGARITHMIC else "linear", tried), Axis(metric, "share"), series)


def _heat_map(design: Design, down: str, across: str) -> HeatMap | None:
    if not (runs := design.most_alike(down, across)):
        return None
    (rows, row_values), (columns, column_values) = (design.levels(runs, name) for name in (down, across))
    cells: dict[tuple[int, int], list[Run]] = {}
    for row, column, run in zip(rows.tolist(), columns.tolist(), runs, strict=True):
        cells.setdefault((row, column), []).append(run)
    sides = len(row_values), len(column_values)
    if min(sides) < 2 or len(cells) < FEWEST_CELLS or min(sides) > MOST_ACROSS:
        return None
    if len(column_values) > MOST_ACROSS:
        return _heat_map(design, across, down)
    means = {place: float(np.mean([run.score for run in own])) for place, own in cells.items()}
    low, span = min(means.values()), max(LEAST_SPAN, float(np.ptp([*means.values()])))
    heat = {at: Heat(mean, len(cells[at]), (mean - low) / span) for at, mean in means.items()}
    is_balanced = (
        design.is_paired and len(cells) == sides[0] * sides[1] and len({one.trials for one in heat.values()}) == 1
    )
    caption = (
        "Every cell has the same other settings and seeds."
        if is_balanced
        else f"{counted(len(runs), 'trial')} with equal budgets. Other settings differ too, so these are clues."
    )
    by_row = {
        value_text(value): [heat.get((row, column)) for column in range(sides[1])]
        for row, value in enumerate(row_values)
    }
    return HeatMap(down, across, list(map(value_text, column_values)), by_row, caption)
