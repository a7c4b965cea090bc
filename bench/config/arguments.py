"""The part of a study file's table that is about a user's own function."""

import math
from collections.abc import Callable
from typing import Any

from bench.config.params import Params
from bench.config.space import Value
from bench.system.errors import UserError

TAKEN_NAMES = {
    *("channels", "classes", "height", "width"),
    *("trial", "trials", "state", "status", "baseline", "architecture", "rank", "pick", "metric", "seed", "repeat"),
    *("device", "precision", "threads", "error", "threshold", "start", "only"),
}
"""What the function gets of the data, and the other columns of the CSV files."""

Table = dict[str, Any]


def split_arguments(kind: type[Params], table: Table, where: str) -> tuple[Table, Table, Callable[..., object] | None]:
    """The table without its `arguments`; those; and the function, if the table holds that and not its name."""
    if not (kind.takes_arguments and (key := kind.naming_field)):
        return table, {}, None
    rest = dict(table)
    arguments, build = rest.pop("arguments", {}), rest.get(key)
    if not (callable(build) or (isinstance(build, str) and build)):
        raise UserError(f'{where}: name one function that returns a torch module, as in {key} = "nets.py:build".')
    if not isinstance(arguments, dict):
        raise UserError(f"{where}: arguments is a table of the function's own, such as {{ kernel = [3, 5] }}.")
    for name in arguments:
        if name in kind.model_fields:
            raise UserError(f"{where}, arguments: {name} is a parameter of the study. Move it up, or rename yours.")
        if not name.isidentifier() or name.startswith("_") or name in TAKEN_NAMES or hasattr(kind, name):
            raise UserError(f"{where}, arguments: the name {name} cannot be used. Rename it, here and in the function.")
    if callable(build):
        return rest | {key: getattr(getattr(build, "func", build), "__name__", key)}, arguments, build
    return rest, arguments, None


def plain_value(name: str, value: object, where: str) -> Value:
    if not isinstance(value, bool | int | float | str) or (isinstance(value, float) and not math.isfinite(value)):
        raise UserError(f"{where}: {name} = {value!r}. An argument's value is a number, text, true or false.")
    return value
