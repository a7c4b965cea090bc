"""One package a family, behind the protocol in `family`. Nothing outside asks which family it has."""

from bench.config.params import Params
from bench.families.cnn import Cnn
from bench.families.custom import Custom
from bench.families.family import Family
from bench.families.pretrained import Pretrained

FAMILIES: dict[str, Family] = {}


def register(family: Family) -> None:
    FAMILIES[family.name], Params.types[family.name] = family, family.params


register(Cnn())
register(Pretrained())
register(Custom())
