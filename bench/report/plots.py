"""The charts of a study: score against latency, learning curves and the search's progress."""

import operator

from bench.families import FAMILIES
from bench.report.answer import finals_metric_name, metric_name
from bench.report.chart import Axis, Chart, Point, Series, chart, staircase
from bench.store.records import Trial
from bench.store.summary import Summary
from bench.system.notation import milliseconds, percent

LOSS_AXIS = Axis("validation loss", "log")
LATENCY_AXIS = Axis("milliseconds an image", "log")


def colour_of(family: str) -> str:
    """A class of the style sheet."""
    return f"family{list(FAMILIES).index(family) % 3}"


def last_loss(trial: Trial) -> float | None:
    """The validation loss of a finished trial, or of a pruned one where it stopped. Others are never compared."""
    if trial.state not in ("complete", "pruned"):
        return None
    scores = trial.scores or (trial.history[-1].validation if trial.history else None)
    return scores.loss if scores else None


def finalists_by_latency(summary: Summary) -> Chart | None:
    families: dict[str, list[Point]] = {family: [] for family in FAMILIES}
    for entry in summary.ranking:
        if entry.ranked_by and entry.latency:
            x, y = entry.latency.milliseconds, entry.ranked_by.value
            spread = (entry.ranked_by.low, entry.ranked_by.high)
            families[entry.params.family].append(Point(x, y, str(entry.rank), _tip(entry.architecture, x, y), spread))
    if not any(families.values()):
        return None
    baselines = []
    for baseline in summary.baselines:
        if baseline.latency and baseline.search_score is not None and not summary.best.specificity:
            x, y = baseline.latency.milliseconds, baseline.search_score
            baselines.append(Point(x, y, tooltip=_tip(baseline.name, x, y)))
    return chart(
        "Finalists",
        LATENCY_AXIS,
        Axis(f"{finals_metric_name(summary)} in the finals", "share"),
        [*_with_front(families), Series("baseline, on validation data", "neutral", "rings", baselines)],
        "Numbers are ranks and bars are 95% intervals. Latency was measured with the workers idle.",
    )


def architectures_by_latency(summary: Summary) -> Chart | None:
    families: dict[str, list[Point]] = {family: [] for family in FAMILIES}
    for entry in summary.ranking:
        if entry.busy_latency_ms is not None:
            x, y = entry.busy_latency_ms, entry.search_score
            families[entry.params.family].append(Point(x, y, tooltip=_tip(entry.architecture, x, y)))
    return chart(
        "Architectures in the search",
        LATENCY_AXIS,
        Axis(f"validation {metric_name(summary)}", "share"),
        _with_front(families),
        "A rough guide: each is its luckiest trial, timed while other trials trained.",
    )


def _tip(name: str, latency: float, score: float) -> str:
    return f"{name}: {percent(score)}, {milliseconds(latency)}"


def _with_front(families: dict[str, list[Point]]) -> list[Series]:
    points = [point for members in families.values() for point in members]
    front = staircase(points, operator.gt, until=max((point.x for point in points), default=0))
    dots = [Series(FAMILIES[family].label, colour_of(family), "dots", members) for family, members in families.items()]
    return [Series("Pareto front", "neutral", "dashes", front if len(points) > 1 else []), *dots]


def learning_curves(summary: Summary, trials: list[Trial]) -> list[Chart | None]:
    (winner,) = (trial for trial in trials if trial.number == summary.best.trial)
    validated = [(epoch.number, epoch.validation) for epoch in winner.history if epoch.validation]
    training = [Point(epoch.number, epoch.train_loss) for epoch in winner.history]
    losses = [Point(number, scores.loss) for number, scores in validated]
    scored = [Point(number, scores.of(summary.metric)) for number, scores in validated]
    epochs, colour = Axis("epoch", "count"), colour_of(winner.params.family)
    loss_curves = [Series("training", "neutral", "dashes", training), Series("validation", colour, "line", losses)]
    score_curves = [Series("validation", colour, "line", scored)]
    return [
        chart("Loss by epoch", epochs, Axis("loss", "log"), loss_curves),
        chart("Score by epoch", epochs, Axis(metric_name(summary), "share"), score_curves),
    ]


def search_progress(searched: list[Trial]) -> Chart | None:
    series = []
    last = max(trial.number for trial in searched)
    pruned = _losses([trial for trial in searched if trial.state == "pruned"])
    for family in FAMILIES:
        points = _losses([trial for trial in searched if trial.params.family == family and trial.state == "complete"])
        series += [
            Series(FAMILIES[family].label, colour_of(family), "dots", points),
            Series("", colour_of(family), "line", staircase(points, operator.lt, last)),
        ]
    return chart(
        "Loss of each trial",
        Axis("trial", "count"),
        LOSS_AXIS,
        [Series("pruned", "neutral", "rings", pruned), *series],
        "A line follows the best so far. If it still falls at the right, more time should find a better network.",
    )


def _losses(trials: list[Trial]) -> list[Point]:
    return [
        Point(trial.number, loss, tooltip=f"trial {trial.number}: {trial.params.architecture}")
        for trial in trials
        if (loss := last_loss(trial)) is not None
    ]
