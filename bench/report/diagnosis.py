"""The check of the labels and the learning curve, in words and as a chart."""

from bench.report.answer import metric_name
from bench.report.chart import Axis, Chart, Point, Series, chart
from bench.report.plots import colour_of
from bench.store.diagnosis import LearningCurve, Method
from bench.store.summary import Summary
from bench.system.notation import counted, difference_range, percent, points

WEAKEST_CLASSES = 3
_CHECKED_BY: dict[Method, str] = {
    "ridge": "Each was predicted by a ridge regression on the features of {backbone}, fitted without it or its copies.",
    "finals": "Each was predicted in the finals, by networks that were not trained on it.",
    "winner": "With no finals and no backbone, the winner predicted them. It was trained on most, so it misses the "
    "wrong labels that it has learnt.",
}


def label_sentences(summary: Summary) -> list[str]:
    if not (check := summary.diagnosis.labels):
        return []
    everything = summary.data.learnable
    covered = (
        f"All {everything:,}" if check.images >= everything else f"A sample of {check.images:,} of the {everything:,}"
    )
    found = f"suspects.csv lists the {counted(check.suspects, 'image')} that got another class, the most doubtful first"
    if not check.suspects:
        found = "Every one got its own label, so suspects.csv is empty."
    elif check.is_telling:
        found += f". Of those predictions, {check.confident or 'none'} can be called confident. Some are mistakes."
    else:
        found += ". That is so many that most are likely the model's own mistakes: a longer study would check better."
    return [
        f"{covered} training and validation images were checked, and no test image.",
        _CHECKED_BY[check.method].format(backbone=check.backbone),
        found,
        "Nothing was relabelled or dropped.",
    ]


def curve_sentence(summary: Summary, curve: LearningCurve) -> str:
    *_, half, whole = curve.points
    model = f"a ridge regression on {curve.backbone}" if curve.backbone else "the winner, trained as in the finals,"
    model = f"{model}, which stands in for the winner," if not curve.is_winner else model
    return (
        f"From {half.images:,} to {whole.images:,} training images, {model} "
        f"{'gained' if curve.gain.value >= 0 else 'changed by'} {points(curve.gain.value)} points of "
        f"{metric_name(summary)} (95% interval {difference_range(curve.gain)})."
    )


def classes_to_add(curve: LearningCurve) -> str:
    """The weakest, of those that are below the mean and gained from the last doubling."""
    *_, half, whole = (point.recalls for point in curve.points)
    mean = sum(whole.values()) / len(whole)
    rising = sorted((name for name in whole if half[name] < whole[name] < mean), key=whole.__getitem__)
    named = [f"'{name}' ({percent(half[name])} to {percent(whole[name])})" for name in rising[:WEAKEST_CLASSES]]
    return f"Start with the weakest whose recall rose: {', '.join(named)}." if named else "No one class stands out."


def curve_chart(summary: Summary, curve: LearningCurve) -> Chart | None:
    dots = [Point(one.images, one.score.value, spread=(one.score.low, one.score.high)) for one in curve.points]
    colour, sizes = colour_of(summary.best.params.family), tuple(dot.x for dot in dots)
    return chart(
        "Score by training images",
        Axis("training images", "log", sizes),
        Axis(f"held-out {metric_name(summary)}", "share"),
        [Series("", colour, "line", dots), Series("", colour, "dots", dots)],
        "Bars are 95% intervals. The gain is paired on the same images, so it is known better than they suggest.",
    )
