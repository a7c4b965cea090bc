"""A study's CSV files. A user's own arguments add columns; what does not apply is empty."""

from pathlib import Path

from bench.config.params import Params
from bench.config.validation import Frozen
from bench.report.standings import picks
from bench.stats.scores import Interval, Scores
from bench.store.records import Latency, Timing, Trial
from bench.store.summary import Entry, GridSummary, Summary
from bench.system.spreadsheet import write_csv

ALARM_COUNTS = ("positives", "caught", "negatives", "false_alarms")


def write_trials(path: Path, summary: Summary, trials: list[Trial]) -> None:
    _write(path, summary, [trial_row(trial) for trial in sorted(trials, key=lambda trial: trial.number)])


def write_ranking(path: Path, summary: Summary) -> None:
    _write(path, summary, [entry_row(summary, entry) for entry in summary.ranking])


def write_grid(path: Path, summary: Summary, grid: GridSummary) -> None:
    rows = [
        {
            "architecture": _ascii_name(cell.params),
            **{name: cell.params.in_effect.get(name) for name in grid.axes},
            "seeds": cell.seeds,
            "metric": summary.metric,
            **interval_columns("score", cell.score),
            **interval_columns("behind_leader", cell.behind_leader),
            "loss": cell.loss,
            **_fields(Latency, cell.latency, "latency_"),
            "train_seconds": cell.train_seconds,
            "parameter_count": cell.parameter_count,
        }
        for cell in grid.cells
    ]
    _write(path, summary, rows)


def _write(path: Path, summary: Summary, rows: list[dict[str, object]]) -> None:
    rows = [row | {"generated_data": summary.data.generated} for row in rows]
    shared = [name for name in rows[0] if all(name in row for row in rows)]
    header = list(dict.fromkeys([*shared, *(name for row in rows for name in row)]))
    write_csv(path, header, (list(map(row.get, header)) for row in rows))


def trial_row(trial: Trial) -> dict[str, object]:
    return {
        "trial": trial.number,
        "state": trial.state,
        "baseline": trial.baseline,
        "architecture": _ascii_name(trial.params),
        **_fields(Scores, trial.scores, "validation_"),
        **(dict.fromkeys(Params.all_fields()) | trial.params.in_effect),
        "epochs_run": len(trial.history),
        "parameter_count": trial.parameter_count,
        "train_images": trial.train_images,
        "seed": trial.seed,
        **_fields(Timing, trial.timing),
        "error": trial.error,
        "promoted_from": trial.promoted_from,
        "repeat": trial.repeat,
    }


def entry_row(summary: Summary, entry: Entry) -> dict[str, object]:
    test, point = entry.test, entry.operating_point
    return {
        "rank": entry.rank,
        "architecture": _ascii_name(entry.params),
        "status": entry.status,
        "pick": " ".join(picks(summary, entry)),
        "metric": summary.metric,
        **interval_columns("finals_score", entry.score),
        "finals_loss": entry.finals_loss,
        **interval_columns("behind_best", entry.behind_best),
        "separable": entry.separable,
        **interval_columns("test_score", test.score if test else None),
        "test_errors": test.errors if test else None,
        "test_images": test.images if test else None,
        **_fields(Scores, test.scores if test else None, "test_"),
        **interval_columns("test_behind_best", entry.test_behind_best),
        **_fields(Latency, entry.latency, "latency_"),
        "busy_latency_ms": entry.busy_latency_ms,
        "parameter_count": entry.parameter_count,
        "search_loss": entry.search_loss,
        "search_score": entry.search_score,
        "trial": entry.trial,
        "trials": entry.trials,
        **(dict.fromkeys(Params.all_fields()) | entry.params.in_effect),
        **interval_columns("finals_specificity", entry.specificity),
        "threshold": point.threshold if point else None,
        **{f"test_{name}": getattr(point.test, name, None) if point else None for name in ALARM_COUNTS},
        "less_trained": summary.is_less_trained(entry) if test else None,
    }


def _ascii_name(params: Params) -> str:
    """A file of plain ASCII needs no byte order mark."""
    return params.architecture.replace("×", "x")


def _fields(kind: type[Frozen], record: Frozen | None, prefix: str = "") -> dict[str, object]:
    return {prefix + name: getattr(record, name) if record else None for name in kind.model_fields}


def interval_columns(name: str, interval: Interval | None) -> dict[str, object]:
    values = _fields(Interval, interval)
    return {name: values["value"], f"{name}_low": values["low"], f"{name}_high": values["high"]}
