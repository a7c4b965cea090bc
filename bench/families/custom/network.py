"""A user's module in the form that every family's network has."""

import inspect
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from bench.config.params import Blueprint
from bench.families.family import Size
from bench.families.network import WEIGHTED, Builder, LearntFromScratch, Network, Standardise
from bench.system import user_code

_sizes: dict[tuple[object, ...], Size] = {}


class OwnNetwork(LearntFromScratch):
    """All of the module is its head, since nothing is known of its inside."""

    is_users_own = True
    layout: torch.memory_format | None = None
    """The one that it needs."""

    def forward(self, images: Tensor) -> Tensor:
        scaled = self.body(images)
        return self.head(scaled if self.layout is None else scaled.contiguous(memory_format=self.layout))


class CustomBuilder(Builder):
    def build(self, blueprint: Blueprint) -> Network:
        params: Any = blueprint.params
        function = user_code.function_of(params.code)
        given = (
            {"channels": blueprint.channels, "classes": blueprint.classes} | params.shape._asdict() | params.arguments
        )
        taken = given if user_code.takes_any(function) else inspect.signature(function).parameters
        module = function(**{name: value for name, value in given.items() if name in taken})
        if not isinstance(module, nn.Module):
            raise TypeError(f"{params.build} returned {type(module).__name__}, not a torch.nn.Module")
        scaling = Standardise.channels(blueprint.mean, blueprint.deviation)
        network = OwnNetwork(scaling, nn.Identity(), nn.Sequential(module))
        # This run also gives lazy layers their weights.
        logits = _tried(network.eval(), blueprint)
        try:
            _tried(network.to(memory_format=torch.channels_last), blueprint, torch.channels_last)
        except RuntimeError:
            # As `view` does, which needs the plain layout.
            network.layout = torch.contiguous_format
            network.to(memory_format=network.layout)
        if (found := getattr(logits, "shape", type(logits).__name__)) != (2, blueprint.classes):
            shown = list(found) if isinstance(found, tuple) else found
            raise ValueError(
                f"for 2 images, {params.build}'s module gave {shown}, not logits of [2, {blueprint.classes}]"
            )
        return network.train()


@torch.no_grad()
def _tried(network: Network, blueprint: Blueprint, layout: torch.memory_format = torch.contiguous_format) -> Any:
    return network(torch.zeros(2, blueprint.channels, *blueprint.params.shape).contiguous(memory_format=layout))


def measured(blueprint: Blueprint) -> Size:
    """A network that cannot be built is small, so that its trial starts and says why."""
    key = blueprint.params.code_digest, blueprint.params.architecture, blueprint.channels, blueprint.classes
    if key not in _sizes:
        _sizes[key] = Size(0, 1, 1, 1)
        with suppress(Exception, SystemExit), torch.random.fork_rng(devices=[]), torch.no_grad():
            _sizes[key] = _counted(CustomBuilder().build(blueprint).eval(), blueprint)
    return _sizes[key]


def _counted(network: Network, blueprint: Blueprint) -> Size:
    calls: list[tuple[int, int]] = []
    for layer in network.modules():
        if isinstance(layer, WEIGHTED):
            layer.register_forward_hook(lambda own, _, output: calls.append((own.weight[0].numel(), output[0].numel())))
    network(images := torch.zeros(2, blueprint.channels, *blueprint.params.shape))
    return Size(
        parameters=sum(weight.numel() for weight in network.parameters()),
        multiplies=sum(each * outputs for each, outputs in calls),
        activations=images[0].numel() + sum(outputs for _, outputs in calls),
        layers=max(1, len(calls)),
    )
