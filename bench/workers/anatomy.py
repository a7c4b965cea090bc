"""Counts a backbone's features, parameters and operations at every depth."""

import copy
import math
from contextlib import suppress

import torch
from torch import Tensor

from bench.config.params import Shape
from bench.families import backbones
from bench.families.network import parameters_behind
from bench.workers.jobs import Anatomy, Cut


def dissect(name: str, backbone: backbones.Backbone, image: Tensor) -> tuple[Anatomy, dict[int, Tensor]]:
    """With the features of this image at each depth. The backbone must have been built for its shape."""
    own = copy.deepcopy(backbone)
    runs = {0: _run(own, image)}
    # timm's families differ in what they take and give here. One that will not be cut is used whole.
    with suppress(TypeError, AttributeError, IndexError, AssertionError, ValueError, RuntimeError):
        runs |= {depth: _run(own.cut(depth), image) for depth in range(backbone.stages, 0, -1)}
    cuts, outputs = {depth: run[0] for depth, run in runs.items()}, {depth: run[1] for depth, run in runs.items()}
    positions = getattr(backbone.model, "pos_embed", None)
    a_pixel = (
        positions.shape[-1] / math.prod(backbone.model.patch_embed.patch_size) if torch.is_tensor(positions) else 0
    )
    shape = Shape(*image.shape[2:])
    return Anatomy(shape=shape, cuts=cuts, parameters_a_pixel=a_pixel, licence=backbones.licence(name)), outputs


def _run(backbone: backbones.Backbone, image: Tensor) -> tuple[Cut, Tensor]:
    # It imports Triton.
    from torch.utils.flop_counter import FlopCounterMode

    with torch.enable_grad(), FlopCounterMode(display=False) as counter:
        features = backbones.without_head(backbone)(image)
    cut = Cut(features=features.shape[1], parameters=parameters_behind(features), flops=counter.get_total_flops())
    return cut, features.detach()
