"""Builds the network of any family."""

from collections.abc import Callable

from bench.models import cnn, pretrained
from bench.models.blueprint import Blueprint
from bench.models.network import Network
from bench.params import Family

BUILDERS: dict[Family, Callable[[Blueprint], Network]] = {"cnn": cnn.build, "pretrained": pretrained.build}


def build_network(blueprint: Blueprint) -> Network:
    """With fresh weights. Nothing is downloaded."""
    return BUILDERS[blueprint.params.family](blueprint)
