"""The `cnn` family: conv layers, then dense layers, trained from scratch."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import safetensors.numpy
from pydantic import Field

from bench.config.params import MOST_MEMBERS, Blueprint, Params
from bench.families.family import Size, Work, head_size
from bench.families.from_scratch import FromScratch
from bench.training.settings import NetworkParams
from bench.training.task import steps_an_epoch


class Conv(NamedTuple):
    inputs: int
    outputs: int
    padding: int
    area: int
    """Of its output, before pooling."""
    pooled: bool


class CnnParams(NetworkParams):
    family: str = "cnn"
    conv_layers: int = Field(0, ge=0, le=12)
    convs_per_layer: int = Field(1, ge=1, le=3)
    width_growth: float = Field(1.0, ge=0.25, le=4)
    padding: Literal["same", "valid"] = "same"
    pooling_head: Literal["flatten", "max", "average", "mean_max"] = "flatten"
    flip_averaging: Literal["none", "horizontal"] = "none"
    """Of the outputs for an image and its mirror image. Only a network that is trained on those does it."""
    input_scaling: Literal["standardise", "unit", "raw"] = "standardise"
    initialisation: Literal["torch", "glorot"] = "torch"
    members: int = Field(1, ge=1, le=MOST_MEMBERS)
    """Networks side by side, with their outputs averaged. Only a last fit makes more than one."""

    @classmethod
    def settable(cls, refining: bool = False) -> set[str]:
        return super().settable() - {"members"}

    @property
    def conv_widths(self) -> list[int]:
        return [max(1, round(self.layer_size * self.width_growth**layer)) for layer in range(self.conv_layers)]

    @property
    def is_mirrored(self) -> bool:
        return self.flip_averaging != "none" and self.flips not in ("none", "vertical")

    @property
    def last_width(self) -> int:
        return (self.conv_widths or [self.layer_size])[-1]

    @property
    def architecture(self) -> str:
        mirrored = ["mirrored"] * self.is_mirrored
        if not self.conv_layers:
            return self.named("mlp", *mirrored)
        convs = "-".join(map(str, self.conv_widths)) + f"×{self.convs_per_layer}" * (self.convs_per_layer > 1)
        return self.named("cnn", convs, self.pooling_head, *["unpadded"] * (self.padding == "valid"), *mirrored)

    def plan_convs(self, channels: int) -> tuple[list[Conv], int]:
        """The convolutions and the features that they leave. Any depth fits any shape."""
        convs, sides = [], list(self.shape)
        for width in self.conv_widths:
            for repeat in range(self.convs_per_layer):
                padding = int(self.padding == "same" or min(sides) < 3)
                sides = [side + 2 * padding - 2 for side in sides]
                # Pooling after the layer's first convolution makes its others four times cheaper.
                pooled = repeat == 0 and min(sides) > 2
                convs.append(Conv(channels, width, padding, math.prod(sides), pooled))
                sides = [(side + (self.padding == "same")) // 2 if pooled else side for side in sides]
                channels = width
        if self.pooling_head == "flatten" or not convs:
            return convs, channels * math.prod(sides)
        return convs, 2 * channels if self.pooling_head == "mean_max" else channels


class Cnn(FromScratch):
    name, label, params = "cnn", "from scratch", CnnParams

    def size(self, blueprint: Blueprint, features: int) -> Size:
        params: Any = blueprint.params
        convs, features = params.plan_convs(blueprint.channels)
        parts = [
            head_size(params, features, blueprint.classes),
            (0, 0, blueprint.channels * math.prod(params.shape), 0),
        ]
        for conv in convs:
            weights, per_channel = 9 * conv.inputs * conv.outputs, 2 if params.normalisation == "batch" else 1
            parts.append((weights + per_channel * conv.outputs, weights * conv.area, conv.outputs * conv.area, 1))
        return Size(*(params.members * sum(counts) for counts in zip(*parts, strict=True)))

    def work(self, params: Any, size: Size, train: int, validation: int) -> Work:
        """Muon's products grow with the cube of the width, and in a deep network outweigh the convolutions."""
        work = super().work(params, size, train, validation)
        convs = params.plan_convs(1)[0] if (params.optimiser, params.normalisation) == ("muon", "batch") else []
        a_step = sum(9 * conv.outputs**2 * (2 * conv.inputs + conv.outputs) for conv in convs)
        steps = params.epochs * steps_an_epoch(train, params.batch_size)
        return work._replace(multiplies=work.multiplies + steps * a_step)

    def builder(self) -> Any:
        from bench.families.cnn.network import CnnBuilder

        return CnnBuilder()

    def committee(self, params: CnnParams, members: int) -> Params:
        return params.changed(members=members)

    def joined(self, weights: list[bytes]) -> bytes:
        if len(weights) == 1:
            return weights[0]
        return safetensors.numpy.save(
            {
                _member_name(name, member): value
                for member, own in enumerate(weights)
                for name, value in safetensors.numpy.load(own).items()
            }
        )

    def separated(self, params: CnnParams, weights: bytes) -> list[bytes]:
        if params.members == 1:
            return [weights]
        members: list[dict[str, np.ndarray]] = [{} for _ in range(params.members)]
        for name, value in safetensors.numpy.load(weights).items():
            part, _, member, rest = name.split(".", 3)
            members[int(member)][f"{part}.{rest}"] = value
        return list(map(safetensors.numpy.save, members))


def _member_name(name: str, member: int) -> str:
    part, rest = name.split(".", 1)
    return f"{part}.0.{member}.{rest}"
