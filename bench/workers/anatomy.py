"""Counts a backbone's features, parameters and operations at every depth."""

import copy
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from bench.config.params import Shape
from bench.families import backbones
from bench.families.network import Network, parameters_behind
from bench.workers.jobs import Anatomy, Cut


def every_cut(backbone: backbones.Backbone) -> Iterator[tuple[int, Network]]:
    """The whole, and then ever shallower. It is one copy that is cut again and again."""
    own = copy.deepcopy(backbone)
    for depth in (0, *range(backbone.stages, 0, -1)):
        yield depth, backbones.without_head(own.cut(depth))


def dissect(name: str, backbone: backbones.Backbone, image: Tensor) -> tuple[Anatomy, dict[int, Tensor]]:
    """With the features of this image at each depth. The backbone must have been built for its shape."""
    # It imports Triton.
    from torch.utils.flop_counter import FlopCounterMode

    cuts, outputs = {}, {}
    for depth, network in every_cut(backbone):
        with torch.enable_grad(), FlopCounterMode(display=False) as counter:
            features = network(image)
        cuts[depth] = Cut(
            features=features.shape[1], parameters=parameters_behind(features), flops=counter.get_total_flops()
        )
        outputs[depth] = features.detach()
    positions = getattr(backbone.model, "pos_embed", None)
    a_pixel = (
        positions.shape[-1] / math.prod(backbone.model.patch_embed.patch_size) if torch.is_tensor(positions) else 0
    )
    shape = Shape(*image.shape[2:])
    return Anatomy(shape=shape, cuts=cuts, parameters_a_pixel=a_pixel, licence=backbones.licence(name)), outputs
