"""The tables of `benchmark`, for the terminal and for a study's report."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from bench.export.benchmark import LEGEND, Timing, timing_cells
from bench.report.table import Cell, Column, Row, Table
from bench.store.summary import Summary

CAPTION = f"{LEGEND} Only `export --int8` shows whether a model keeps its score in int8."


def timing_table(title: str, timings: Sequence[Timing]) -> Table:
    photos = " or ".join(dict.fromkeys(timing.photo for timing in timings))
    sizes = {f"{one.runtime} {one.precision}": timing_cells(one)["Size"][0] for one in timings}
    listed = ", ".join(f"{size} in {form}" for form, size in sizes.items())
    return Table(title, list(map(_row, timings)), f"The model has {listed}. The decoded photo is a {photos}.")


def benchmark_tables(summary: Summary) -> list[Table]:
    """One for each device and model."""
    ranks, tables = {entry.trial: f"rank {entry.rank}" for entry in summary.ranking}, []
    for (device, trial), group in groupby(summary.benchmarks, lambda one: (one.device, one.trial)):
        stored = list(group)
        title = f"On {device}: {stored[0].architecture} ({ranks.get(trial, f'trial {trial}')})"
        table = timing_table(title, [Timing(**one.model_dump(include=set(Timing._fields))) for one in stored])
        day = max(one.measured for one in stored).partition("T")[0]
        tables.append(replace(table, caption=f"{table.caption} Last measured on {day}."))
    return tables


def _row(timing: Timing) -> Row:
    cells = timing_cells(timing).items()
    return {Column(title, numeric=title != "Runtime", optional=title == "Size"): Cell(*cell) for title, cell in cells}
