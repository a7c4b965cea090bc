"""The form that every family's network takes."""

import torch
from torch import Tensor, nn

from bench.models.blueprint import Blueprint
from bench.params import Params


class Standardise(nn.Module):
    """Shifts and scales each channel or feature. The statistics travel with the weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)

    @classmethod
    def channels(cls, mean: list[float], deviation: list[float]) -> "Standardise":
        return cls(torch.tensor(mean).view(1, -1, 1, 1), torch.tensor(deviation).view(1, -1, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class Network(nn.Module):
    """Images (float, N×C×H×W, 0 to 255) to logits.

    `body` gives a map N×C×h×w, which is where Grad-CAM looks; `pool` makes it features, and `head` logits.
    """

    def __init__(self, body: nn.Module, pool: nn.Module, head: nn.Sequential) -> None:
        super().__init__()
        self.body, self.pool, self.head = body, pool, head

    def features(self, images: Tensor) -> Tensor:
        return self.pool(self.body(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))


def as_images(pixels: Tensor, layout: torch.memory_format = torch.preserve_format) -> Tensor:
    """Decoded pixels (uint8, N×H×W×C) as a network takes them. By default the memory stays channels-last."""
    return pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=layout)


def parameters_behind(output: Tensor) -> int:
    """Those that took part in computing it. A timm model also holds layers of its own head, which never run here."""
    count, seen, waiting = 0, set(), [output.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            count += node.variable.numel() if hasattr(node, "variable") else 0
            waiting += [source for source, _ in node.next_functions]
    return count


def dense_head(blueprint: Blueprint, features: int) -> nn.Sequential:
    params: Params = blueprint.params
    layers: list[nn.Module] = []
    for width in params.dense_widths:
        layers += [nn.Dropout(params.dropout), nn.Linear(features, width)]
        if params.normalisation == "batch":
            layers.append(nn.BatchNorm1d(width))
        layers.append(nn.ReLU())
        features = width
    return nn.Sequential(*layers, nn.Dropout(params.dropout), nn.Linear(features, blueprint.classes))
