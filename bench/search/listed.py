"""Trains exactly the given rows: those of the table of `--only`, or a grid's."""

import time
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from bench.config.params import Params
from bench.config.space import Domain, Space, Value, ends_or_choices
from bench.config.spec import AimSpec
from bench.config.validation import require_known_keys, validated
from bench.data.readers.delimited import read_rows
from bench.families.family import MAX_PARAMETERS
from bench.schedule.costs import Costs
from bench.search.finals import candidates
from bench.search.fitting import Fitting
from bench.search.leaders import is_settled
from bench.search.trials import TrialRunner
from bench.store.notes import note
from bench.store.records import Trial
from bench.system.errors import UserError


class Row(NamedTuple):
    params: Params
    repeat: int | None = None
    """Of a grid's cell."""


def read_listed(file: Path, spaces: dict[str, Space], family: str) -> list[Params]:
    """What the table leaves out is the study file's fixed value, or its first start's."""
    if not file.is_file():
        raise UserError(f"There is no file {file}: --only takes a CSV whose columns are parameter names.")
    rows = [(line, cells, [cell.lower().replace(" ", "_") for cell in cells]) for line, cells in read_rows(file)]
    fields, naming = Params.all_fields(), {kind.naming_field: name for name, kind in Params.types.items()}
    arguments = {name: space.domains[name] for space in spaces.values() for name in space.arguments}
    fields = fields | arguments
    top = next((i for i, (_, _, keys) in enumerate(rows) if keys & fields.keys()), None)
    if top is None or top == len(rows) - 1:
        raise UserError(f"{file} needs a header of parameter names, such as conv_layers,epochs, and a row a trial.")
    header = rows[top][2]
    named = [key for key in header if key]
    require_known_keys(named, fields, f"{file}, line {rows[top][0]}")
    if len(set(named)) < len(named):
        raise UserError(f"{file}, line {rows[top][0]}: a column is there twice. Keep one.")
    listed = []
    for line, cells, _ in rows[top + 1 :]:
        where = f"{file}, line {line}"
        if any(cell and (not key or "," in cell) for key, cell in zip_longest(header, cells, fillvalue="")):
            raise UserError(f"{where}: a value has a comma, or no column. Write numbers with a point, as in 0.001.")
        if missing := [key for key, cell in zip_longest(header, cells) if key not in ("", *naming) and not cell]:
            raise UserError(f"{where}: {missing[0]} is empty. Give every trial a value, or drop the column.")
        values = {key: cell for key, cell in zip(header, cells, strict=False) if cell}
        own = values.get("family") or next((naming[key] for key in values if key in naming), family)
        require_known_keys([own], spaces, f"{where}, family")
        kind = Params.types[own]
        given = {
            key: _typed(cell, arguments[key], where) for key, cell in values.items() if key in spaces[own].arguments
        }
        merged = spaces[own].snap({}) | spaces[own].listed | values | given
        extra = {key: merged[key] for key in spaces[own].arguments}
        known = {key: value for key, value in merged.items() if key in kind.model_fields}
        listed.append(validated(kind, known, where).changed(**extra))
    return listed


def _typed(cell: str, domain: Domain, where: str) -> Value:
    """Like the values that the study file gives that argument."""
    try:
        return TypeAdapter(type(ends_or_choices(domain)[-1])).validate_python(cell)
    except ValidationError:
        raise UserError(f"{where}: {cell} is not like that column's values in the study file.") from None


def untrained_rows(listed: list[Row], trials: list[Trial], aim: AimSpec) -> list[tuple[int, Row]]:
    numbers: dict[Row, list[int]] = defaultdict(list)
    for number, row in enumerate(listed):
        numbers[row].append(number)
    for trial in trials:
        if is_settled(trial, aim) and not trial.baseline and (same := numbers.get(Row(trial.params, trial.repeat))):
            same.remove(trial.number if trial.number in same else same[0])
    return sorted((number, row) for row, own in numbers.items() for number in own)


def prepare_listed(fitting: Fitting, costs: Costs, listed: list[Row]) -> None:
    for params in dict.fromkeys(row.params for row in listed):
        fitting.prepare(params)
        if (count := costs.parameter_count(params)) > MAX_PARAMETERS:
            raise UserError(f"{params.architecture} has {count:,} parameters, above the limit of {MAX_PARAMETERS:,}.")


def train_listed(runner: TrialRunner, fitting: Fitting, costs: Costs, listed: list[Row], holds_finals: bool) -> None:
    """A trial's number is its row's. Within a repeat the longest go first, so that the workers end together."""
    store, end = runner.store, costs.budget.deadline
    taken, waiting = {trial.number for trial in store.trials}, untrained_rows(listed, store.trials, fitting.aim)
    waiting.sort(key=lambda item: (-(item[1].repeat or 0), costs.trial(item[1].params)))
    store.reserve_numbers(len(listed))
    while runner.running or (waiting and time.time() < end and not store.is_out_of_space):
        if costs.budget.uses_clock:
            ordered = candidates(costs, fitting.aim, runner.leaders.ranked(), None)
            end = costs.budget.deadline - costs.planner.reserve(costs.quotes(ordered), holds_finals)
        while waiting and fitting.dispatcher.has_room and time.time() < end and not store.is_out_of_space:
            number, row = waiting.pop()
            runner.start(row.params, None if number in taken else number, repeat=row.repeat, deadline=end)
        runner.collect()
    if store.is_out_of_space:
        raise store.space_error()
    if left := len(untrained_rows(listed, store.trials, fitting.aim)):
        fitting.watcher.note(note("listed_left", left=left, rows=len(listed)))
