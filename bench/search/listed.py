"""`--only`: trains exactly the rows of a table."""

import time
from itertools import zip_longest
from pathlib import Path

from bench.data.readers.delimited import read_rows
from bench.errors import UserError
from bench.models.blueprint import MAX_PARAMETERS
from bench.params import Family, Params
from bench.records import Trial
from bench.search.checkpoints import Unavailable
from bench.search.endgame import reserved_seconds
from bench.search.features import Extractor
from bench.search.leaders import is_settled
from bench.search.trials import TrialRunner
from bench.search.workbench import Workbench
from bench.search.workers.pool import JobFailed
from bench.space import Space
from bench.spec import AimSpec
from bench.validation import require_known_keys, validated


def read_listed(file: Path, spaces: dict[Family, Space], family: Family) -> list[Params]:
    """What the table leaves out is the study file's fixed value, or its first start's."""
    if not file.is_file():
        raise UserError(f"There is no file {file}: --only takes a CSV whose columns are parameter names.")
    rows = [(line, cells, [cell.lower().replace(" ", "_") for cell in cells]) for line, cells in read_rows(file)]
    top = next((i for i, (_, _, keys) in enumerate(rows) if set(keys) & set(Params.model_fields)), None)
    if top is None or top == len(rows) - 1:
        raise UserError(f"{file} needs a header of parameter names, such as conv_layers,epochs, and a row a trial.")
    header = rows[top][2]
    named = [key for key in header if key]
    require_known_keys(named, Params.model_fields, f"{file}, line {rows[top][0]}")
    if len(set(named)) < len(named):
        raise UserError(f"{file}, line {rows[top][0]}: a column is there twice. Keep one.")
    listed = []
    for line, cells, _ in rows[top + 1 :]:
        where = f"{file}, line {line}"
        if any(cell and (not key or "," in cell) for key, cell in zip_longest(header, cells, fillvalue="")):
            raise UserError(f"{where}: a value has a comma, or no column. Write numbers with a point, as in 0.001.")
        if missing := [key for key, cell in zip_longest(header, cells) if key not in ("", "backbone") and not cell]:
            raise UserError(f"{where}: {missing[0]} is empty. Give every trial a value, or drop the column.")
        values = {key: cell for key, cell in zip(header, cells, strict=False) if cell}
        own = validated(Params, {"family": "pretrained" if "backbone" in values else family} | values, where).family
        listed.append(validated(Params, spaces[own].snap({}) | values, where))
    return listed


def untrained_rows(listed: list[Params], trials: list[Trial], aim: AimSpec) -> list[tuple[int, Params]]:
    waiting = list(enumerate(listed))
    for trial in trials:
        if is_settled(trial, aim) and (same := [item for item in waiting if item[1] == trial.params]):
            waiting.remove(min(same, key=lambda item: item[0] != trial.number))
    return waiting


def train_listed(runner: TrialRunner, listed: list[Params]) -> None:
    """A trial's number is its row's. The longest go first, so that the workers end together."""
    bench = runner.bench
    for params in listed:
        prepare(bench, params)
    taken = {trial.number for trial in runner.store.trials}
    waiting = untrained_rows(listed, runner.store.trials, bench.aim)
    waiting.sort(key=lambda item: bench.training_seconds(item[1], *bench.manifest.search_images))
    runner.store.reserve_numbers(len(listed))
    end = bench.budget.deadline
    while runner.running or (waiting and time.time() < end and not runner.store.is_out_of_space):
        if bench.budget.uses_clock:
            end = bench.budget.deadline - reserved_seconds(bench, runner.leaders.ranked(), holds_finals=False)
        while waiting and bench.dispatcher.has_room and time.time() < end and not runner.store.is_out_of_space:
            row, params = waiting.pop()
            runner.start(params, None if row in taken else row, deadline=end)
        runner.collect()
    if runner.store.is_out_of_space:
        raise runner.store.space_error()
    if left := len(untrained_rows(listed, runner.store.trials, bench.aim)):
        bench.note(f"{left} of the {len(listed)} listed trials did not fit the time: the same command goes on.")


def prepare(bench: Workbench, params: Params) -> None:
    """Gets a configuration that no search chose ready to train."""
    if params.family == "pretrained":
        features = bench.features
        try:
            features.complete(features.probe(params.backbone, [params.image_size]))
            features.complete(features.extract(Extractor.of(params), bench.search_rows))
        except (Unavailable, JobFailed) as error:
            raise UserError(f"Cannot use the backbone '{params.backbone}': {error}.") from error
    if (count := bench.parameter_count(params)) > MAX_PARAMETERS:
        raise UserError(f"{params.architecture} has {count:,} parameters, above the limit of {MAX_PARAMETERS:,}.")
