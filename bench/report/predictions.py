"""Predictions as plain text. Rows are never cut to the screen's width, so that a pipe gets whole paths."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from rich.cells import cell_len

from bench.data.inputs import Input
from bench.predict.drawing import GENERATED_MODEL
from bench.predict.predictions import UNKNOWN, Predictions, true_classes
from bench.predict.tiles import TiledPhoto, commonest_first
from bench.report.catches import catches_in_full
from bench.report.screening import review_reasons, screening_summary
from bench.report.speed import megabytes
from bench.stats.metrics import class_scores, tallies, wilson
from bench.stats.scores import Interval
from bench.store.model_folder import ModelDescription
from bench.system.notation import METRIC_NAMES, counted, exactly, milliseconds, one_line, percent

MOST_NAMED = 10


def prediction_table(predictions: Predictions) -> Iterator[str]:
    classes, truths = predictions.classes, true_classes(predictions)
    rows = [["path", "label", "confidence", "true class", "agree", "review"]]
    for item, chosen, confidence, truth, reason in zip(
        predictions.inputs,
        predictions.chosen,
        predictions.confidences,
        truths,
        review_reasons(predictions),
        strict=True,
    ):
        verdict = ["", ""] if truth == UNKNOWN else [classes[truth], "yes" if truth == chosen else "NO"]
        rows.append([item.name, classes[chosen], percent(confidence), *verdict, reason])
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    return _aligned(list(zip(*filled, strict=True)), numeric={2})


def prediction_summary(predictions: Predictions) -> Iterator[str]:
    yield f"{counted(len(predictions.chosen), 'image')}: {_shares(predictions)}"
    yield from screening_summary(predictions)
    truths = true_classes(predictions)
    known = truths != UNKNOWN
    yield from _unscored(
        [item for item, truth in zip(predictions.inputs, truths, strict=True) if truth == UNKNOWN], known.any()
    )
    if not known.any():
        return
    tallied = tallies(truths[known], predictions.chosen[known], len(predictions.classes))
    total, right = int(known.sum()), int(tallied[0].sum())
    yield (
        f"Accuracy {with_interval(wilson(right, total))}: "
        f"{counted(total - right, 'error')} in {counted(total, 'image')} of known class"
    )
    yield ""
    scores = class_scores(tallied, tallied[1].astype(int), predictions.classes)
    figures = np.array([[score.precision, score.recall, score.f1] for score in scores])
    rows = [[score.name, f"{score.images:,}", *map(percent, row)] for score, row in zip(scores, figures, strict=True)]
    macro = ["macro average", f"{total:,}", *map(percent, figures.mean(axis=0))]
    yield from _aligned([["class", "images", "precision", "recall", "F1"], *rows, macro], numeric={1, 2, 3, 4})


def _unscored(inputs: Sequence[Input], has_score: bool) -> Iterator[str]:
    """Where no class is known at all, a folder's name is no label."""
    names = Counter(next(iter(item.label_hints), "") for item in inputs if has_score or item.is_listed)
    if has_score and names:
        lead = "Not in the score, since the model has no such class"
    elif names.keys() - {""}:
        lead = "Not scored, since the model has none of their classes"
    else:
        return
    shown = [
        f"{count:,} {f'of {name!r}' if name else 'without a label'}" for name, count in names.most_common(MOST_NAMED)
    ]
    yield one_line(f"{lead}: {counted(names.total(), 'image')} ({', '.join(shown)}{', …' * (len(names) > MOST_NAMED)})")


def tile_summary(photo: TiledPhoto) -> str:
    tiles = photo.tiles
    left, top, right, bottom = photo.boxes[0]
    line = (
        f"{one_line(photo.photo.name)} ({photo.size[0]}×{photo.size[1]}), "
        f"{counted(len(photo.boxes), 'tile')} of {right - left}×{bottom - top}: {_shares(tiles)}"
    )
    for sought in photo.sought:
        peak = int(tiles.probabilities[:, sought].argmax())
        x, y = photo.boxes[peak][:2]
        line += (
            f"\n  {one_line(tiles.classes[sought])} is likeliest at x={x}, y={y} "
            f"({percent(tiles.probabilities[peak, sought])})"
        )
    return line


def model_notes(description: ModelDescription, threshold: float | None) -> Iterator[str]:
    threshold = description.threshold if threshold is None else threshold
    if threshold is not None:
        yield f"An image is {one_line(str(description.positive))} when its probability reaches {exactly(threshold)}."
    if description.generated_data:
        yield GENERATED_MODEL


def _shares(predictions: Predictions) -> str:
    counts = np.bincount(predictions.chosen)
    return ", ".join(
        f"{counts[index]:,} {one_line(predictions.classes[index])} ({counts[index] / counts.sum():.1%})"
        for index in commonest_first(predictions.chosen)
    )


def _aligned(rows: Sequence[Sequence[str]], numeric: set[int]) -> Iterator[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (gap + row[index] if index in numeric else row[index] + gap for index, gap in enumerate(gaps))
        yield "  ".join(padded).rstrip()


def with_interval(interval: Interval) -> str:
    return f"{percent(interval.value)} (95% interval {percent(interval.low)} to {percent(interval.high)})"


def score_sentences(description: ModelDescription) -> Iterator[str]:
    """How good these weights are, for the terminal and the card alike."""
    test, point = description.test, description.operating_point
    if test is None:
        yield "This model was not scored on a test set."
        return
    if description.trained_on_test:
        yield (
            "This model was trained on the test images too, so it has no score of its own. The scores are those of its "
            "sibling, the same network trained without them."
        )
    if test.beats_guessing is False:
        yield "This model is not shown to beat guessing."
    if point and point.test:
        yield f"On the test set it {catches_in_full(point.test, description.positive)}."
    if description.test_ignores_threshold:
        yield (
            "Release 0.1.0 set this model's threshold on other weights, and scored it without the threshold, so "
            "`predict` may score far lower: run the study's command again to mend both."
        )
    sample = f", weighted to all {test.sampled_from:,}" if test.sampled_from else ""
    rule = " at its threshold" if point else " by the likeliest class" * description.test_ignores_threshold
    yield f"Test accuracy {with_interval(test.accuracy)} on {test.images:,} images{sample}{rule}."


def int8_sentences(description: ModelDescription) -> Iterator[str]:
    """What 8 bits cost and gained."""
    record, latency = description.quantisation, description.latency
    if not (record and latency):
        return
    exact = record.float32_latency
    yield (
        f"In int8 the file has {megabytes(latency)} and takes {milliseconds(latency.milliseconds)} an image, "
        f"against {megabytes(exact)} and {milliseconds(exact.milliseconds)} in float32."
    )
    if latency.milliseconds >= exact.milliseconds:
        yield "So on this processor, int8 is no faster."
    yield (
        f"On {record.images}, its {METRIC_NAMES[description.metric]} is "
        f"{percent(record.score)}, against {percent(record.float32_score)} in float32."
    )
