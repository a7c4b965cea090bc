from bench.families import FAMILIES
from bench.families.backbones import build_extractor


def build_network(blueprint):
    extractor = blueprint.params.extractor
    return FAMILIES[blueprint.params.family].builder().whole(blueprint, extractor and build_extractor(extractor))
