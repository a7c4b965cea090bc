"""The words and tables of an evaluation, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence

from bench.data.audit import Finding
from bench.report.confusions import Matrix
from bench.report.table import Cell, Column, Row, Table
from bench.stats.scores import Interval
from bench.store.evaluation import Difference, Evaluation, ModelScore, Overlap
from bench.system.notation import METRIC_NAMES, counted, difference_range, exactly, percent, points, score_range

MOST_NAMED, MOST_EXAMPLES = 10, 2


def verdict(evaluation: Evaluation) -> str:
    best, metric = evaluation.best, METRIC_NAMES[evaluation.metric]
    score, images = best.result.score, counted(evaluation.images, "image")
    if len(evaluation.models) == 1:
        return (
            f"{best.model} scores {percent(score.value)} {metric} on {images} "
            f"(95% interval {score_range(score)}%, {counted(best.result.errors, 'error')})."
        )
    pairs = [pair for pair in evaluation.differences if pair.first == best.model]
    if len(pairs) == 1:
        (pair,), (other,) = pairs, (one for one in evaluation.models if one is not best)
        lead = (
            f"{pair.first} is better than {pair.second}"
            if pair.separable
            else f"{pair.first} and {pair.second} are not separable"
        )
        return (
            f"{lead}: {percent(score.value)} against {percent(other.result.score.value)} {metric} on the same {images} "
            f"(difference {points(pair.gap.value)} points, 95% interval {difference_range(pair.gap)})."
        )
    beaten, close = ([pair.second for pair in pairs if pair.separable == wanted] for wanted in (True, False))
    clauses = [f"better than {' and '.join(beaten)}"] * bool(beaten) + [
        f"not separable from {' or '.join(close)}"
    ] * bool(close)
    lead = f"{best.model} scores highest, with {percent(score.value)} {metric} on the same {images}"
    return f"{lead}. It is {', and '.join(clauses)}."


def remarks(evaluation: Evaluation) -> Iterator[str]:
    """What was left out, what could not be checked, and what else bears on the scores."""
    models = evaluation.models
    if evaluation.images < evaluation.labelled:
        rule = ": those whose class every model knows, and that none was trained on" * (len(models) > 1)
        yield f"Scored {evaluation.images:,} of the {evaluation.labelled:,} labelled images{rule}."
    are_alike = len(models) > 1 and all(
        (one.overlap, one.unknown_classes) == (models[0].overlap, models[0].unknown_classes) for one in models
    )
    for one in models[:1] if are_alike else models:
        name = "each model" if are_alike else one.model
        yield from left_out_sentences(name, one.overlap, one.unknown_classes)
        yield from _overlap_check(name, one.overlap)
    for one in models:
        yield from _cautions(one)
    if evaluation.has_own_split and not all(one.overlap for one in models):
        yield "Every part of the data's own split was scored: give its test part alone to score only that."
    for study, overlap in {one.overlap.study: one.overlap for one in models if one.overlap}.items():
        if overlap.test_images:
            use = f"It has now been used {counted(overlap.test_uses, 'time')}" if overlap.test_uses else None
            yield (
                f"The test set of the study in {study} has {overlap.test_images:,} of these images, or their copies. "
                f"{use or 'That study is busy or read-only, so this use is not counted'}."
                + " Choosing a model by them makes its test score lucky."
                * (len(models) > 1)
            )
    if evaluation.groups < evaluation.images:
        repeats = evaluation.images - evaluation.groups
        yield f"Copies of other scored images, which add nothing to the intervals: {repeats:,}."
    if len(present := models[0].result.per_class) < len(evaluation.classes):
        absent = sorted(set(evaluation.classes) - {one.name for one in present})
        yield f"No scored image is of {listed(absent)}. The averages are over the other classes."
    yield from _finding("Could not be read", evaluation.unreadable)
    yield from _finding("Passed over", evaluation.ignored)


def left_out_sentences(model: str, overlap: Overlap | None, unknown_classes: dict[str, int]) -> Iterator[str]:
    if unknown_classes:
        images = counted(sum(unknown_classes.values()), "image")
        yield f"Left out {images} of classes unknown to {model}: {listed(list(unknown_classes))}."
    if overlap and (overlap.trained_on or overlap.copies):
        parts = {
            f"{counted(overlap.trained_on, 'image')} that {model} was trained on": overlap.trained_on,
            f"{overlap.copies:,} near {'copy' if overlap.copies == 1 else 'copies'} of "
            + ("such images" if overlap.trained_on else f"images that {model} was trained on"): overlap.copies,
        }
        yield f"Left out {', and '.join(part for part, count in parts.items() if count)}."


def _overlap_check(model: str, overlap: Overlap | None) -> Iterator[str]:
    if not overlap:
        yield (
            f"Could not check whether {model} was trained on these images, which would flatter it: "
            "its study was not found. See --results."
        )
    elif overlap.unchecked:
        yield (
            f"Could not check for near copies of {counted(overlap.unchecked, 'image')} that {model} was trained on, "
            f"which are no longer in {overlap.source}. Exact copies were looked for."
        )
    elif not (overlap.trained_on or overlap.copies):
        yield f"Checked the training images of {model}: none is among these, nor is a copy of one."


def _cautions(one: ModelScore) -> Iterator[str]:
    if one.threshold is not None:
        yield f"{one.model} calls an image {one.positive} when its probability reaches {exactly(one.threshold)}."
    if not one.result.beats_guessing and len(one.result.per_class) > 1:
        yield f"{one.model} is not shown to beat guessing on these images."
    if one.generated_data:
        yield f"{one.model} was trained on generated images, not photos."


def _finding(lead: str, finding: Finding) -> Iterator[str]:
    if finding.count:
        examples = finding.examples[:MOST_EXAMPLES] + ["…"] * (finding.count > MOST_EXAMPLES)
        yield f"{lead}: {finding.count:,} ({'; '.join(examples)})."


def listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(map(repr, names[:MOST_NAMED])) + f" and {more:,} more" * (more > 0)


def summary_tables(evaluation: Evaluation) -> list[Table]:
    models = sorted(evaluation.models, key=lambda one: -one.result.score.value)
    caption = "With 95% intervals. Precision, recall and F1 are macro averages."
    tables = [Table("Scores", [_score_row(one) for one in models], caption)]
    if evaluation.metric == "positive_f1" or any(one.threshold is not None for one in models):
        rows = [_catch_row(one, evaluation) for one in models]
        tables.append(Table("The positive class", rows, "Each model at its own threshold, if it has one."))
    if evaluation.differences:
        together = " that hold together" * (len(evaluation.differences) > 1)
        caption = (
            f"In points of {METRIC_NAMES[evaluation.metric]}, paired, with 95% intervals{together}. "
            "Wins and losses are the images that only the first, or only the second, got right."
        )
        tables.append(Table("Differences", list(map(_difference_row, evaluation.differences)), caption))
    return tables


def _score_row(one: ModelScore) -> Row:
    return {
        Column("Model", numeric=False): Cell(one.model),
        Column("Network", numeric=False, optional=True): Cell(one.architecture, one.precision),
        Column("Accuracy"): _cell(one.result.accuracy),
        Column("Precision"): Cell(percent(one.result.scores.precision)),
        Column("Recall"): _cell(one.balanced_accuracy),
        Column("F1"): _cell(one.f1),
        Column("Errors"): Cell(f"{one.result.errors:,}"),
    }


def _catch_row(one: ModelScore, evaluation: Evaluation) -> Row:
    return {
        Column("Model", numeric=False): Cell(one.model, one.positive or "has no positive class"),
        Column("Caught"): _cell(one.catch.recall if one.catch else None),
        Column("False alarms"): _cell(one.catch.false_alarm_rate if one.catch else None),
        Column(f"F1 of {evaluation.positive}"): _cell(one.result.score if evaluation.metric == "positive_f1" else None),
    }


def _difference_row(pair: Difference) -> Row:
    return {
        Column("Models", numeric=False): Cell(pair.first, f"against {pair.second}"),
        Column("Ahead by"): Cell(points(pair.gap.value), difference_range(pair.gap)),
        Column("Wins"): Cell(f"{pair.only_first_right:,}"),
        Column("Losses"): Cell(f"{pair.only_second_right:,}"),
        Column("Verdict"): Cell("better" if pair.separable else "not separable"),
    }


def _cell(interval: Interval | None) -> Cell:
    return Cell(percent(interval.value), score_range(interval)) if interval else Cell()


def confusion_table(evaluation: Evaluation, one: ModelScore, width: int) -> Table | None:
    """The whole matrix if it fits in this many letters, and else its commonest mistakes."""
    matrix = Matrix.of(one.result.confusion, evaluation.classes)
    names, true = matrix.classes, Column("True class", numeric=False)
    needed = max(map(len, [true.title, *names])) + sum(
        max(len(name), len(f"{evaluation.images:,}")) + 2 for name in names
    )
    if needed <= width and not matrix.is_large:
        images = {place: f"{cell.images:,}" for place, cell in matrix.cells.items()}
        rows = [
            {
                true: Cell(names[row]),
                **{Column(name): Cell(images.get((row, at), "0")) for at, name in enumerate(names)},
            }
            for row in sorted({row for row, _ in images})
        ]
        return Table(f"What {one.model} called each class", rows)
    called, count = Column("Called", numeric=False), Column("Images")
    rows = [
        {true: Cell(names[cell.row]), called: Cell(names[cell.column]), count: Cell(f"{cell.images:,}")}
        for cell in matrix.commonest
    ]
    return Table(f"Commonest confusions of {one.model}", rows) if rows else None
