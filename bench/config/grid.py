"""The cells of a grid: every combination of what a study file lists."""

import math
from itertools import product

from bench.config.params import Params
from bench.config.space import Range, Space, Value, Values, every_value, is_searched
from bench.system.errors import UserError

MOST_TRAININGS = 10_000
MOST_OF_A_RANGE = 12


def axes(space: Space) -> dict[str, list[Value]]:
    """Only what the file itself varies."""
    varied = {name: domain for name, domain in space.domains.items() if name in space.stated and is_searched(domain)}
    for name, domain in varied.items():
        if isinstance(domain, Range) and (isinstance(domain.min, float) or domain.max - domain.min >= MOST_OF_A_RANGE):
            raise UserError(
                f"[{space.family}]: a grid cannot try all of {name} from {domain.min} to {domain.max}. "
                f"List its values, as in {name} = [{domain.min}, {domain.max}]."
            )
    return {name: every_value(domain) for name, domain in varied.items()}


def grid_spaces(spaces: list[Space], repeats: int) -> list[Space]:
    """Those of the families that the file has a table for."""
    own = [space for space in spaces if space.stated]
    if not any(map(axes, own)):
        raise UserError(
            "A grid needs a study file with lists of values, such as conv_layers = [1, 2, 3] under [cnn]: "
            "see the shipped study cracks-grid."
        )
    if (count := repeats * sum(math.prod(map(len, axes(space).values())) for space in own)) > MOST_TRAININGS:
        raise UserError(f"This grid has {count:,} trainings, above the limit of {MOST_TRAININGS:,}: list fewer values.")
    return own


def cells(space: Space, piloted: Values) -> list[Params]:
    """What the file leaves out is as in a row of `--only`, or as a pilot settled it."""
    varied = axes(space)
    fixed = space.snap({}) | space.listed | {name: one for name, one in piloted.items() if name not in space.stated}
    return [Params.of(fixed | dict(zip(varied, values, strict=True))) for values in product(*varied.values())]
