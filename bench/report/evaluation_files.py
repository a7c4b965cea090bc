"""An evaluation as a CSV file with a row a model, and as one page that opens offline."""

from pathlib import Path

from bench.report import evaluation as words
from bench.report.confusions import MOST_CLASSES, Matrix
from bench.report.csv_tables import interval_columns
from bench.report.rendering import render
from bench.store.evaluation import Evaluation, ModelScore
from bench.system.atomic import write_atomically
from bench.system.spreadsheet import write_csv

FIRST_COLUMNS = ("model", "architecture", "images", "errors")
PAGE_MARK = "<!-- Written by run-bench evaluate -->"


def write_evaluation_csv(path: Path, evaluation: Evaluation) -> None:
    rows = [_row(evaluation, one) for one in evaluation.models]
    write_csv(path, rows[0], (row.values() for row in rows))


def _row(evaluation: Evaluation, one: ModelScore) -> dict[str, object]:
    result, overlap, pair = one.result, one.overlap, evaluation.behind_best(one)
    return {
        **dict(zip(FIRST_COLUMNS, (one.model, one.architecture, result.images, result.errors), strict=True)),
        "metric": evaluation.metric,
        **interval_columns("score", result.score),
        **interval_columns("behind_best", pair.gap if pair else None),
        "separable": pair.separable if pair else None,
        **interval_columns("accuracy", result.accuracy),
        "precision": result.scores.precision,
        **interval_columns("recall", one.balanced_accuracy),
        **interval_columns("f1", one.f1),
        "log_loss": result.scores.loss,
        "positive": one.positive,
        "threshold": one.threshold,
        **interval_columns("positive_recall", one.catch.recall if one.catch else None),
        **interval_columns("false_alarm_rate", one.catch.false_alarm_rate if one.catch else None),
        "left_out_unknown_class": sum(one.unknown_classes.values()),
        "left_out_trained_on": overlap.trained_on if overlap else None,
        "left_out_near_copies": overlap.copies if overlap else None,
        "overlap_checked": "no" if not overlap else "in part" if overlap.unchecked else "yes",
        "model_precision": one.precision,
        "generated_data": one.generated_data,
    }


def write_evaluation_page(path: Path, evaluation: Evaluation) -> None:
    page = render(
        "evaluation.html",
        mark=PAGE_MARK,
        evaluation=evaluation,
        verdict=words.verdict(evaluation),
        remarks=list(words.remarks(evaluation)),
        tables=words.summary_tables(evaluation),
        models=[(one, Matrix.of(one.result.confusion, evaluation.classes)) for one in evaluation.models],
        most_classes=MOST_CLASSES,
    )
    # A file's name need not be valid text.
    write_atomically(path, page.encode(errors="backslashreplace"))
