"""Checks what a user wrote against a model, and says in one line what is wrong."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from bench.system.errors import UserError


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **fields: object) -> Self:
        return self.model_copy(update=fields)


def require_known_keys(keys: Iterable[str], known: Collection[str], where: str) -> None:
    for key in keys:
        if key not in known:
            closest = difflib.get_close_matches(key.lower(), known, 1, cutoff=0)[0]
            raise UserError(f"{where}: unknown key '{key}'. The nearest valid key is '{closest}'.")


def validated[Checked: BaseModel](model: type[Checked], values: object, where: str) -> Checked:
    if not isinstance(values, Mapping):
        raise UserError(f"{where}: expected keys with values, found {values!r}.")
    require_known_keys(values, model.model_fields, where)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if len(first["loc"]) < 3 else first["loc"][-1]
        found = "" if first["type"] == "missing" else f" = {first['input']!r}"
        raise UserError(f"{where}: {key}{found}: {first['msg'].removeprefix('Value error, ')}.") from None
