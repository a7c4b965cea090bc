"""The torch side of a family: the form that its network takes, and how that is built, fitted and saved."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.config.params import Blueprint
from bench.store.records import Epoch
from bench.system.array_file import RowSource
from bench.training.device import Device
from bench.training.loop import train
from bench.training.task import Fitted, Task
from bench.training.threads import quickest_threads

WEIGHTED = nn.Linear | nn.Conv2d
EARLY_LAYERS = 3


class Standardise(nn.Module):
    """Shifts and scales each channel or feature. The statistics travel with the weights."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("deviation", deviation)

    @classmethod
    def channels(cls, mean: list[float], deviation: list[float]) -> Standardise:
        return cls(torch.tensor(mean).view(1, -1, 1, 1), torch.tensor(deviation).view(1, -1, 1, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class Network(nn.Module):
    """Images (float, N×C×H×W, 0 to 255) to logits.

    `body` gives a map N×C×h×w, which is where Grad-CAM looks; `pool` makes it features, and `head` logits.
    """

    is_users_own = False

    def __init__(self, body: nn.Module, pool: nn.Module, head: nn.Sequential) -> None:
        super().__init__()
        self.body, self.pool, self.head = body, pool, head

    def features(self, images: Tensor) -> Tensor:
        return self.pool(self.body(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def logits_and_traits(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The traits are what tells an unfamiliar image."""
        features = self.features(images)
        return self.head(features), features


class LearntFromScratch(Network):
    """Its late features know only its classes, and put a strange image among them. Its early ones do not."""

    def logits_and_traits(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's mean, on its way into the first few layers whose inputs differ in shape."""
        inputs: dict[tuple[int, ...], Tensor] = {}

        def keep(_: nn.Module, given: tuple[Tensor, ...]) -> None:
            if len(inputs) <= EARLY_LAYERS:
                inputs.setdefault(tuple(map(int, given[0].shape[1:])), given[0])

        with ExitStack() as hooks:
            for layer in self.modules():
                if isinstance(layer, WEIGHTED):
                    hooks.enter_context(layer.register_forward_pre_hook(keep))
            logits = self(images)
        early = [one for one in inputs.values() if one.shape[0] == images.shape[0] and one.dim() in (2, 4)]
        means = [
            functional.adaptive_avg_pool2d(one, 1).flatten(1) if one.dim() == 4 else one
            for one in early[1:] or early or [images]
        ]
        return logits, (torch.cat(means, dim=1).abs() + 1e-4).sqrt()


class Builder:
    """A family without an extractor defines `build`, and one with an extractor `head`. The rest has defaults."""

    def build(self, blueprint: Blueprint) -> Network:
        raise NotImplementedError

    def head(self, blueprint: Blueprint, features: int) -> nn.Sequential:
        raise NotImplementedError

    def whole(self, blueprint: Blueprint, extractor: Network | None) -> Network:
        """With fresh weights, but for those that it shares with `extractor`."""
        if extractor is None:
            return self.build(blueprint)
        with torch.no_grad():
            blank = torch.zeros(1, 3, *blueprint.params.shape, device=next(extractor.parameters()).device)
            return Network(extractor.body, extractor.pool, self.head(blueprint, extractor(blank).shape[1]))

    def start_on_features(
        self, blueprint: Blueprint, features: RowSource, task: Task, device: Device, extractor: Callable[[], Network]
    ) -> nn.Module:
        """What is to be fitted. `extractor` gives a copy of the backbone that may be changed."""
        return self.head(blueprint, features.shape[1])

    def fit(
        self,
        model: nn.Module,
        params: Any,
        inputs: RowSource,
        task: Task,
        device: Device,
        report: Callable[[Epoch], None],
    ) -> Fitted:
        """In place. By default, with the one training loop."""
        if torch.get_num_threads() > 1 and task.deadline < math.inf:
            torch.set_num_threads(quickest_threads(model, params, inputs, task, device, torch.get_num_threads()))
        return train(model, params, inputs, task, device, report)

    def save(self, model: nn.Module) -> bytes:
        return safetensors.torch.save({name: value.cpu().contiguous() for name, value in model.state_dict().items()})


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
    params: Any = blueprint.params
    layers: list[nn.Module] = []
    for width in params.dense_widths:
        layers += [nn.Dropout(params.dropout), nn.Linear(features, width)]
        if params.normalisation == "batch":
            layers.append(nn.BatchNorm1d(width))
        layers.append(nn.ReLU())
        features = width
    return nn.Sequential(*layers, nn.Dropout(params.dropout), nn.Linear(features, blueprint.classes))
