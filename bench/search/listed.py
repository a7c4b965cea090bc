"""`--only`: trains exactly the rows of a table."""

import time
from itertools import zip_longest
from pathlib import Path

from bench.config.params import Params
from bench.config.space import Space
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


def read_listed(file: Path, spaces: dict[str, Space], family: str) -> list[Params]:
    """What the table leaves out is the study file's fixed value, or its first start's."""
    if not file.is_file():
        raise UserError(f"There is no file {file}: --only takes a CSV whose columns are parameter names.")
    rows = [(line, cells, [cell.lower().replace(" ", "_") for cell in cells]) for line, cells in read_rows(file)]
    fields, naming = Params.all_fields(), {kind.naming_field: name for name, kind in Params.types.items()}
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
        values = {key: cell for key, cell in values.items() if key in kind.model_fields}
        listed.append(validated(kind, spaces[own].snap({}) | spaces[own].listed | values, where))
    return listed


def untrained_rows(listed: list[Params], trials: list[Trial], aim: AimSpec) -> list[tuple[int, Params]]:
    waiting = list(enumerate(listed))
    for trial in trials:
        if is_settled(trial, aim) and (same := [item for item in waiting if item[1] == trial.params]):
            waiting.remove(min(same, key=lambda item: item[0] != trial.number))
    return waiting


def train_listed(runner: TrialRunner, fitting: Fitting, costs: Costs, listed: list[Params]) -> None:
    """A trial's number is its row's. The longest go first, so that the workers end together."""
    for params in listed:
        fitting.prepare(params)
        if (count := costs.parameter_count(params)) > MAX_PARAMETERS:
            raise UserError(f"{params.architecture} has {count:,} parameters, above the limit of {MAX_PARAMETERS:,}.")
    store, end = runner.store, costs.budget.deadline
    taken = {trial.number for trial in store.trials}
    waiting = sorted(untrained_rows(listed, store.trials, fitting.aim), key=lambda item: costs.trial(item[1]))
    store.reserve_numbers(len(listed))
    while runner.running or (waiting and time.time() < end and not store.is_out_of_space):
        if costs.budget.uses_clock:
            ordered = candidates(costs, fitting.aim, runner.leaders.ranked(), None)
            end = costs.budget.deadline - costs.planner.reserve(costs.quotes(ordered[:1]), holds_finals=False)
        while waiting and fitting.dispatcher.has_room and time.time() < end and not store.is_out_of_space:
            row, params = waiting.pop()
            runner.start(params, None if row in taken else row, deadline=end)
        runner.collect()
    if store.is_out_of_space:
        raise store.space_error()
    if left := len(untrained_rows(listed, store.trials, fitting.aim)):
        fitting.watcher.note(note("listed_left", left=left, rows=len(listed)))
