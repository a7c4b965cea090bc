"""report.html: one file with no script, which opens offline."""

from collections import defaultdict
from dataclasses import dataclass

from bench.config.params import Params
from bench.report import plots
from bench.report.answer import finals_metric_name, findings, headline
from bench.report.benchmarks import CAPTION, benchmark_tables
from bench.report.chart import Axis, Scale
from bench.report.effects import FEWEST_TRIALS, core_parameters, parameter_effects
from bench.report.rendering import render
from bench.report.standings import standings
from bench.stats.scores import TestResult
from bench.store.records import Trial
from bench.store.summary import Picture, Pictures, Summary
from bench.system.notation import rounded

MOST_SCREENED = 10
MOST_CONFUSIONS = 10
MOST_CLASSES = 12
"""More are folded away, and their confusion matrix has no room for numbers."""


@dataclass(frozen=True)
class Confusion:
    row: int
    column: int
    images: int
    share: float
    """Of the true class's images."""


def study_page(summary: Summary, trials: list[Trial], pictures: Pictures) -> str:
    searched = [trial for trial in trials if trial.baseline is None]
    samples: dict[str, list[Picture]] = defaultdict(list)
    for picture in pictures.samples:
        samples[picture.label].append(picture)
    cells = _confusion_cells(summary.best.test) if summary.best.test else []
    mixed_up = sorted((cell for cell in cells if cell.row != cell.column), key=lambda cell: -cell.images)
    finals = [(entry, entry.ranked_by) for entry in summary.ranking if entry.ranked_by]
    ends = [end for _, score in finals for end in (score.low, score.high)]
    return render(
        "study.html",
        summary=summary,
        metric=finals_metric_name(summary),
        headline=headline(summary),
        findings=findings(summary),
        tables=standings(summary, MOST_SCREENED),
        finals=finals,
        finals_scale=Scale(Axis("", "share"), ends) if ends else None,
        latency_charts=[plots.finalists_by_latency(summary), plots.architectures_by_latency(summary)],
        benchmarks=benchmark_tables(summary),
        benchmarks_caption=CAPTION,
        settings=_settings(summary.best.params),
        most_classes=MOST_CLASSES,
        confusion_cells=cells,
        mixed_up=mixed_up[:MOST_CONFUSIONS],
        curves=plots.learning_curves(summary, trials),
        effects=parameter_effects(summary, searched),
        fewest_trials=FEWEST_TRIALS,
        progress=plots.search_progress(searched),
        failures=[trial for trial in searched if trial.state == "failed"],
        mistakes=pictures.mistakes,
        samples=samples,
    )


def _settings(params: Params) -> dict[str, str]:
    """The core parameters, and the others that are not at their defaults."""
    values = params.model_dump(include=set(core_parameters(params.family))) | params.model_dump(exclude_defaults=True)
    return {name: rounded(value) if isinstance(value, float) else str(value) for name, value in values.items()}


def _confusion_cells(test: TestResult) -> list[Confusion]:
    """Only the cells that are not empty: with 100 classes most of the 10,000 are."""
    return [
        Confusion(row, column, images, images / sum(counts))
        for row, counts in enumerate(test.confusion)
        for column, images in enumerate(counts)
        if images
    ]
