"""Where a network found its evidence: Grad-CAM (Selvaraju et al., 2017)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.families.network import Network
from bench.predict.torch_runtime import Classifier
from bench.training.batches import as_images


def heat_map(classifier: Classifier, pixels: np.ndarray, chosen: int) -> np.ndarray:
    """The evidence for the `chosen` class in one decoded image, from 0 to 1, on the grid of the network's last map."""
    network = classifier.network
    layer, as_map = _watched_layer(network)
    outputs: list[Tensor] = []
    with layer.register_forward_hook(lambda _, __, output: outputs.append(output.requires_grad_())):
        features = network.features(as_images(torch.from_numpy(pixels[None])))
    logits = network.head(features)[0]
    # What raises every logit alike is evidence for no class.
    (gradient,) = torch.autograd.grad(logits[chosen] - logits.mean(), outputs[0])
    maps, weights = as_map(outputs[0].detach()), as_map(gradient)
    # A flattened head weighs each position on its own, which the usual average over positions would erase.
    # So does a cut backbone, whose spread over positions is among its features.
    if features.numel() != maps.numel() and not _is_cut(network):
        weights = weights.mean(dim=(2, 3), keepdim=True)
    evidence = (weights * maps).sum(dim=1)[0]
    # Evidence that is the same everywhere points at nothing.
    evidence = (evidence - evidence.median()).relu()
    return (evidence / evidence.max().clamp(min=1e-12)).numpy()


def _is_cut(network: Network) -> bool:
    return bool(getattr(network.body, "depth", 0))


def _watched_layer(network: Network) -> tuple[nn.Module, Callable[[Tensor], Tensor]]:
    """The layer to look at, and how to make its output N×C×h×w."""
    backbone: Any = getattr(network.body, "model", None)
    prefix = getattr(backbone, "num_prefix_tokens", 0)
    if not prefix or not hasattr(backbone, "blocks"):
        return network.body.get_submodule("last_map") if _is_cut(network) else network.body, lambda maps: maps
    # A transformer's class token has no position. Before the last attention, its evidence is still in the patches.
    grid = backbone.patch_embed.grid_size
    return backbone.blocks[-1].norm1, lambda tokens: tokens[:, prefix:].transpose(1, 2).unflatten(2, grid)
