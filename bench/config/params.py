"""What every family's parameters have in common, and what the rest of the package may ask of them."""

import math
from typing import Annotated, Any, ClassVar, NamedTuple, Self

from pydantic import BeforeValidator, Field, SerializeAsAny

from bench.config.validation import Frozen
from bench.system.errors import UserError

CORE_PARAMETERS = ("conv_layers", "dense_layers", "layer_size", "learning_rate", "epochs")
MOST_OBLONG = 4
MOST_MEMBERS = 16


class Shape(NamedTuple):
    """Of a network's input, in pixels."""

    height: int
    width: int

    @property
    def side(self) -> float:
        """Of a square as large."""
        return math.sqrt(self.height * self.width)

    @classmethod
    def of(cls, side: int, aspect_ratio: float, step: int = 1) -> Shape:
        """With about the area of a square. Unless it is that square, its sides are multiples of `step`."""
        if aspect_ratio == 1:
            return cls(side, side)
        return cls(*(max(4, step, step * round(side * aspect_ratio**power / step)) for power in (-0.5, 0.5)))

    def within(self, longest: int) -> Shape:
        return Shape(min(self.height, longest), min(self.width, longest))

    def __str__(self) -> str:
        return f"{self.height}px" if self.height == self.width else f"{self.width}×{self.height}px"


class Extractor(NamedTuple):
    """A published backbone at one input shape and depth. Its features are computed once, and cached."""

    backbone: str
    shape: Shape
    depth: int = 0
    """The stages or blocks that are kept. 0 is the whole backbone, with the features of format version 1."""

    @property
    def one_pass(self) -> tuple[str, Shape, bool]:
        """Those that agree in this get their features together, for the cost of the deepest."""
        return self.backbone, self.shape, self.depth == 0


class Params(Frozen):
    """One model and its fitting. A study file fixes or searches the fields. Each family has a subclass."""

    family: str
    image_size: int = Field(64, ge=4, le=1024)
    aspect_ratio: float = Field(1.0, ge=1 / MOST_OBLONG, le=MOST_OBLONG)
    """Width over height."""

    types: ClassVar[dict[str, type[Params]]] = {}
    """By family. The first is that of baselines."""
    rounds_field: ClassVar[str | None] = None
    """The one that says how long it is fitted, and that is lowered to fit the time."""
    refinement_field: ClassVar[str | None] = None
    """The flag of a trial that refines the family's best, and is not sampled. Also their list in a study file."""
    naming_field: ClassVar[str | None] = None
    """The one that puts a row of `--only` in this family."""
    defaults_from: ClassVar[str | None] = None
    """The family whose default space it takes, as far as it has the fields."""
    takes_arguments: ClassVar[bool] = False
    """Its `naming_field` names a user's function, whose own arguments are further fields."""
    later_fields: ClassVar[frozenset[str]] = frozenset()
    """Those that in format version 1 were only another family's."""

    @staticmethod
    def of(values: Any) -> Any:
        """Format version 1 gives every family's fields, and those of the others are dropped."""
        if not isinstance(values, dict):
            return values
        if (kind := Params.types.get(values["family"])) is None:
            raise UserError(f"There is no family '{values['family']}': the families are {', '.join(Params.types)}.")
        foreign = set() if kind.takes_arguments else Params.all_fields().keys() - kind.model_fields.keys()
        dropped = foreign | kind.later_fields if foreign & values.keys() else foreign
        return kind.model_validate({name: value for name, value in values.items() if name not in dropped})

    @staticmethod
    def all_fields() -> dict[str, Any]:
        """The core parameters come first."""
        fields = {name: field for kind in Params.types.values() for name, field in kind.model_fields.items()}
        return {name: fields[name] for name in ("family", *CORE_PARAMETERS)} | fields

    @classmethod
    def settable(cls, refining: bool = False) -> set[str]:
        """Those that a study file may set, in the family's space or in its refinements."""
        return cls.model_fields.keys() - {"family", cls.refinement_field or ""}

    @property
    def architecture(self) -> str:
        """Names the family, the shape and the input size: trials that share it differ only in their training."""
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        return Shape.of(self.image_size, self.aspect_ratio)

    @property
    def extractor(self) -> Extractor | None:
        """The frozen part of the model, if it has one. The rest is fitted on its features."""
        return None

    @property
    def is_refinement(self) -> bool:
        return bool(self.refinement_field and getattr(self, self.refinement_field))

    @property
    def code_digest(self) -> str | None:
        """Of the user's code that builds it."""
        return None

    @property
    def is_closed_form(self) -> bool:
        """It is solved and not trained, so it is neither sampled nor lengthened."""
        return False

    @property
    def in_effect(self) -> dict[str, Any]:
        """The values that have a bearing on it."""
        return self.model_dump()

    @property
    def frozen_extractor(self) -> Extractor | None:
        """If it stays frozen, so that fitting reads no pixels at all."""
        return None if self.is_refinement else self.extractor

    @property
    def rounds(self) -> int:
        return getattr(self, self.rounds_field) if self.rounds_field else 1

    def with_rounds(self, rounds: int) -> Self:
        return self.changed(**{self.rounds_field: rounds}) if self.rounds_field else self


AnyParams = Annotated[SerializeAsAny[Params], BeforeValidator(Params.of)]
"""For a field of a stored record."""


class Blueprint(Frozen):
    """All that it takes to build a model."""

    params: AnyParams
    channels: int
    classes: int
    mean: list[float]
    deviation: list[float]
    """Of the training images, on the 0 to 255 scale, as is `mean`."""
