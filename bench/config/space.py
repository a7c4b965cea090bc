"""The values that each parameter of a family may take."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from bench.config.params import MOST_OBLONG
from bench.config.validation import Frozen

Value = bool | int | float | str
Values = dict[str, Value]


class Range(Frozen):
    min: int | float
    max: int | float
    log: bool = False


Domain = Range | tuple[Value, ...]
"""A range, or choices. A fixed parameter has one choice."""


def is_searched(domain: Domain) -> bool:
    return isinstance(domain, Range) or len(domain) > 1


def contains(domain: Domain, value: Value) -> bool:
    if isinstance(domain, Range):
        return not isinstance(value, str) and domain.min <= value <= domain.max
    return value in domain


def ends_or_choices(domain: Domain) -> list[Value]:
    return [domain.min, domain.max] if isinstance(domain, Range) else list(domain)


def every_value(domain: Domain) -> list[Value]:
    """Of choices, or of a range of whole numbers."""
    return list(range(int(domain.min), int(domain.max) + 1)) if isinstance(domain, Range) else list(domain)


def nearest(domain: Domain, value: Value) -> Value:
    if contains(domain, value):
        return value
    options = ends_or_choices(domain)
    return options[0] if isinstance(value, str) else min(options, key=lambda option: abs(float(option) - value))


def widens(old: Domain, new: Domain) -> bool:
    """Whether trials drawn from `old` can stand beside those from `new`. Optuna refuses changed choices."""
    if not isinstance(new, Range):
        return old == new
    comparable = old.log == new.log if isinstance(old, Range) else len(old) == 1
    return comparable and all(contains(new, end) for end in ends_or_choices(old))


@dataclass(frozen=True)
class Space:
    family: str
    domains: dict[str, Domain]
    starts: list[Values] = field(default_factory=list)
    """Tried first. Each names its changes to the family's best trial so far, or to the first start."""
    refinements: list[Values] = field(default_factory=list)
    """Changes to the family's best trial, which are tried last."""
    listed: Values = field(default_factory=dict)
    """What a row of `--only` takes in place of the search's defaults."""
    stated: frozenset[str] = frozenset()
    """The parameters that a user's own file sets."""
    keeps_shape: bool = False
    """Its `aspect_ratio` is to be the data's."""
    stronger: tuple[str, ...] = ()
    """Backbones that are fetched only if there is time for them, once the others have been tried."""
    arguments: frozenset[str] = frozenset()
    """The parameters that are a user's function's own."""
    function: Callable[..., object] | None = None
    """That function, if it was given from Python and not by its name."""

    def shaped_like(self, size: tuple[int, int]) -> Space:
        """For images of this width and height."""
        if not self.keeps_shape:
            return self
        ratio = round(min(max(size[0] / size[1], 1 / MOST_OBLONG), MOST_OBLONG), 2)
        return replace(self, domains=self.domains | {"aspect_ratio": (ratio,)}, keeps_shape=False)

    def largest_size(self, size: tuple[int, int]) -> int:
        """The `image_size` beyond which such images would only be enlarged."""
        is_square = self.domains.get("aspect_ratio", (1.0,)) == (1.0,)
        return max(size) if is_square else round(math.sqrt(math.prod(size)))

    @property
    def searched(self) -> dict[str, Domain]:
        return {name: domain for name, domain in self.domains.items() if is_searched(domain)}

    def snap(self, values: Values) -> Values:
        """The nearest point of the space. What `values` lacks comes from the first start."""
        values = (self.starts[0] if self.starts else {}) | values
        return {"family": self.family} | {
            name: nearest(domain, values.get(name, ends_or_choices(domain)[0])) for name, domain in self.domains.items()
        }
