"""The `custom` family: a torch module from the user's own function, trained as a `cnn` is."""

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from bench.config.params import Blueprint
from bench.config.space import Space
from bench.families.family import Size
from bench.families.from_scratch import FromScratch
from bench.system import user_code
from bench.system.errors import UserError
from bench.training.settings import TrainingParams

OF_THE_DATA = ("channels", "classes", "height", "width")
OF_THE_SHAPE = {"conv_layers": "conv", "dense_layers": "dense", "layer_size": "size"}
"""With their names in an architecture's."""


class CustomParams(TrainingParams):
    model_config = ConfigDict(extra="allow")
    naming_field, defaults_from, takes_arguments = "build", "cnn", True

    family: str = "custom"
    build: str = ""
    code: str = ""
    conv_layers: int | None = Field(None, ge=0, le=1000)
    dense_layers: int | None = Field(None, ge=0, le=1000)
    layer_size: int | None = Field(None, ge=1, le=100_000)
    """Each of the three is None if the function does not take it."""

    @classmethod
    def settable(cls, refining: bool = False) -> set[str]:
        return super().settable() - {"code"}

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that the function gets, beside the data's."""
        return self.model_dump(include=set(OF_THE_SHAPE), exclude_none=True) | (self.model_extra or {})

    @property
    def architecture(self) -> str:
        where, _, function = self.build.rpartition(":")
        name = ".".join(filter(None, [Path(where).stem if where.endswith(".py") else where, function]))
        shown = {key: f"{value:.4g}" if isinstance(value, float) else value for key, value in self.arguments.items()}
        return " ".join(
            [name, *(f"{OF_THE_SHAPE.get(key, key)} {value}" for key, value in shown.items()), str(self.shape)]
        )

    @property
    def code_digest(self) -> str:
        return self.code

    @property
    def in_effect(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class Custom(FromScratch):
    name, label, params = "custom", "of your own", CustomParams

    def size(self, blueprint: Blueprint, features: int) -> Size:
        """Only building it tells, so for this family the coordinator does import torch."""
        from bench.families.custom.network import measured

        return measured(blueprint)

    def builder(self) -> Any:
        from bench.families.custom.network import CustomBuilder

        return CustomBuilder()

    def with_code(self, space: Space, home: Path) -> Space:
        """What the function does not take is not searched."""
        [build] = map(str, space.domains["build"])
        function = space.function or user_code.find_function(build, home)
        wanted = inspect.signature(function).parameters
        named = {name: one for name, one in wanted.items() if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
        offered = {*OF_THE_SHAPE, *space.arguments} & space.domains.keys()
        unwanted = set() if user_code.takes_any(function) else offered - named.keys()
        if refused := sorted(unwanted & space.arguments):
            raise UserError(f"{build} takes no argument '{refused[0]}': add it to the function, or drop it here.")
        if missing := [n for n, one in named.items() if one.default is one.empty and n not in {*offered, *OF_THE_DATA}]:
            raise UserError(
                f"{build} needs '{missing[0]}', which it would not get: give it in `arguments`. It can also take "
                f"{', '.join(OF_THE_DATA)}, {', '.join(OF_THE_SHAPE)}."
            )
        domains = {name: domain for name, domain in space.domains.items() if name not in unwanted}
        listed = {name: value for name, value in space.listed.items() if name not in unwanted}
        code = {"code": (user_code.register(function).digest,)}
        return replace(space, domains=domains | code, listed=listed, stated=space.stated | {"code"})
