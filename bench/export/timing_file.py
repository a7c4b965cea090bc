"""Reads the table that an export's `benchmark.py` wrote on another device."""

import csv
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter

from bench.export.benchmark import Timing
from bench.predict.model import Model
from bench.predict.runtime import ONNX_FILE
from bench.system.errors import UserError

_TIMINGS = TypeAdapter(list[Timing], config=ConfigDict(allow_inf_nan=False))


def read_timings(table: Path, model: Model) -> list[Timing]:
    refusal = UserError(f"{table} is not a table that an export's benchmark.py wrote: give --from its --csv file.")
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            rows = [[row[name] or None for name in Timing._fields] for row in csv.DictReader(file)]
        timings = _TIMINGS.validate_python(rows)
    except (ValueError, KeyError, csv.Error) as error:
        raise refusal from error
    if not timings:
        raise refusal
    graph = model.folder / ONNX_FILE
    own = model.description.precision, round(graph.stat().st_size / 1e6, 3) if graph.is_file() else None
    if any((timing.precision, timing.size_mb) != own for timing in timings):
        raise UserError(f"{table} is of another model than {model.folder}: name the folder that it was measured on.")
    return timings
