"""A `cnn` in torch."""

from typing import Any

import torch
from torch import Tensor, nn

from bench.config.params import Blueprint
from bench.families.network import Builder, LearntFromScratch, Network, Standardise, dense_head
from bench.families.one_dnn import ConvStack

# A short training gives BatchNorm few steps: at torch's 0.1 its statistics lag, and good trials look bad.
NORM_MOMENTUM = 0.25


class MeanAndMax(nn.Module):
    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([maps.mean((2, 3)), maps.amax((2, 3))], dim=1)


class Mirrored(LearntFromScratch):
    def forward(self, images: Tensor) -> Tensor:
        logits = super().forward(images)
        return logits if self.training else (logits + super().forward(images.flip(3))) / 2


class SideBySide(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([member(images) for member in self], dim=1)


class EachItsShare(nn.ModuleList):
    """Of the channels or features."""

    def __init__(self, members: list[nn.Module], averages: bool = False) -> None:
        super().__init__(members)
        self._averages = averages

    def forward(self, values: Tensor) -> Tensor:
        outputs = [member(share) for member, share in zip(self, values.chunk(len(self), dim=1), strict=True)]
        return torch.stack(outputs).mean(dim=0) if self._averages else torch.cat(outputs, dim=1)


class CnnBuilder(Builder):
    def build(self, blueprint: Blueprint) -> Network:
        params: Any = blueprint.params
        members = [self._member(blueprint) for _ in range(params.members)]
        if len(members) == 1:
            return members[0]
        return type(members[0])(
            nn.Sequential(SideBySide(member.body for member in members)),
            EachItsShare([member.pool for member in members]),
            nn.Sequential(EachItsShare([member.head for member in members], averages=True)),
        )

    def _member(self, blueprint: Blueprint) -> Network:
        params: Any = blueprint.params
        normalised = params.normalisation == "batch"
        convs, features = params.plan_convs(blueprint.channels)
        scalings = {
            "standardise": (blueprint.mean, blueprint.deviation),
            "unit": ([0.0], [255.0]),
            "raw": ([0.0], [1.0]),
        }
        layers: list[nn.Module] = [Standardise.channels(*scalings[params.input_scaling])]
        for conv in convs:
            layers.append(nn.Conv2d(conv.inputs, conv.outputs, 3, padding=conv.padding, bias=not normalised))
            # Max pooling commutes with the ReLU, and first leaves it a quarter of the work.
            if conv.pooled:
                layers.append(nn.MaxPool2d(2, ceil_mode=params.padding == "same"))
            if normalised:
                layers.append(nn.BatchNorm2d(conv.outputs, momentum=NORM_MOMENTUM))
            layers.append(nn.ReLU(inplace=True))

        pool = nn.Sequential(nn.Flatten())
        poolings = {"max": nn.AdaptiveMaxPool2d(1), "average": nn.AdaptiveAvgPool2d(1), "mean_max": MeanAndMax()}
        if convs and params.pooling_head in poolings:
            pool.insert(0, poolings[params.pooling_head])
        network = (Mirrored if params.is_mirrored else LearntFromScratch)(
            ConvStack(*layers), pool, dense_head(blueprint, features)
        )
        if params.initialisation == "glorot":
            network.apply(_glorot)
        return network


def _glorot(layer: nn.Module) -> None:
    if isinstance(layer, nn.Conv2d | nn.Linear):
        nn.init.xavier_uniform_(layer.weight)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
