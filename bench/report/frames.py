"""Results as DataFrames. A study's have the columns of its CSV files."""

import pandas as pd

from bench.report.csv_tables import entry_row, interval_columns, trial_row
from bench.report.suite_answer import is_separable, measure_of
from bench.report.verdict import Verdict
from bench.store.records import Trial
from bench.store.summary import Summary


def trials_frame(trials: list[Trial]) -> pd.DataFrame:
    return _frame([trial_row(trial) | {"architecture": trial.params.architecture} for trial in trials])


def ranking_frame(summary: Summary) -> pd.DataFrame:
    return _frame([entry_row(summary, entry) | {"architecture": entry.architecture} for entry in summary.ranking])


def standings_frame(verdict: Verdict) -> pd.DataFrame:
    return _frame(
        [
            {
                "architecture": one.nominee.name,
                "group": one.nominee.group,
                **interval_columns("mean_regret", one.mean_regret),
                **interval_columns("mean_rank", one.mean_rank),
                **interval_columns("behind_pick", one.behind_pick),
                "separable": is_separable(one) if one.behind_pick else None,
                "latency_milliseconds": one.milliseconds,
            }
            for one in verdict.standings
        ]
    )


def cells_frame(verdict: Verdict) -> pd.DataFrame:
    return _frame(
        [
            {
                "architecture": standing.nominee.name,
                "dataset": column.name,
                "state": attempt.gap or "measured",
                "metric": measure_of(column),
                **interval_columns("score", result.score),
                **interval_columns("regret", result.regret),
                "chosen_here": not set(column.studies).isdisjoint(standing.nominee.leads_in),
                "latency_milliseconds": attempt.latency.milliseconds if attempt.latency else None,
                "allowance_seconds": column.allowance,
                "train_seconds": attempt.train_seconds,
                "error": attempt.reason or None,
                **attempt.params.in_effect,
            }
            for standing in verdict.standings
            for column, result in zip(verdict.columns, standing.results, strict=True)
            for attempt in [result.attempt]
        ]
    )


def _frame(rows: list[dict[str, object]]) -> pd.DataFrame:
    """A column with no value holds NaN, as when it is read from the file, so that it can be sorted and plotted."""
    frame = pd.DataFrame(rows)
    return frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float))
