"""AdamW, and Muon for the filters that BatchNorm follows."""

from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from bench.training.settings import TrainingParams

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
MUON_RATE = 20.0
"""In times `learning_rate`, so that one range serves both optimisers."""
MUON_MOMENTUM = 0.8
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ = 3, (3.4445, -4.775, 2.0315)


class Optimiser:
    """No `torch.optim.Optimizer`: the first of those imports the compiler, which takes each worker over a second."""

    def __init__(self, model: nn.Module, params: TrainingParams) -> None:
        self.filters = _normalised_filters(model) if params.optimiser == "muon" else []
        rest = [one for one in model.parameters() if not any(one is taken for taken in self.filters)]
        matrices, vectors = [one for one in rest if one.dim() > 1], [one for one in rest if one.dim() <= 1]
        self._momenta = [torch.zeros_like(weight) for weight in self.filters]
        self._groups = [
            (decay, [_Moments.of(weight) for weight in weights])
            for decay, weights in ((params.weight_decay, matrices), (0.0, vectors))
        ]

    @property
    def state(self) -> list[Tensor]:
        """The weights apart."""
        return [*self._momenta, *(part for _, group in self._groups for moments in group for part in moments[1:])]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Uses up the gradients."""
        for weight, momentum in zip(self.filters, self._momenta, strict=True):
            if weight.grad is not None:
                _muon_step(weight, weight.grad, momentum, MUON_RATE * rate)
                weight.grad = None
        for decay, group in self._groups:
            if reached := [moments for moments in group if moments.weight.grad is not None]:
                weights, means, squares, steps = map(list, zip(*reached, strict=True))
                gradients = [weight.grad for weight in weights]
                adamw(weights, gradients, means, squares, [], steps, fused=True, lr=rate, weight_decay=decay, **ADAM)
                for weight in weights:
                    weight.grad = None


class _Moments(NamedTuple):
    weight: Tensor
    mean: Tensor
    square: Tensor
    steps: Tensor

    @classmethod
    def of(cls, weight: Tensor) -> _Moments:
        return cls(weight, torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))


def _muon_step(weight: Tensor, gradient: Tensor, momentum: Tensor, rate: float) -> None:
    """Momentum, orthogonalised (K. Jordan et al., 2024), with each layer's filters kept at one norm, as in airbench.

    `torch.optim.Muon` takes only matrices, and iterates in bfloat16, which most processors emulate.
    """
    torch.add(gradient, momentum, alpha=MUON_MOMENTUM, out=momentum)
    update = orthogonalised(gradient.add(momentum, alpha=MUON_MOMENTUM).flatten(1))
    weight.mul_(len(weight) ** 0.5 / weight.norm()).sub_(update.view_as(weight), alpha=rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values moved toward 1. Filters make wide matrices, so it iterates on the small Gram matrix."""
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    gram, factors = matrix @ matrix.T, list[Tensor]()
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = factors[-1] @ gram @ factors[-1] if factors else gram
        factors.append(torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic))
        factors[-1].diagonal().add_(linear)
    return reduce(torch.matmul, factors) @ matrix


def _normalised_filters(model: nn.Module) -> list[nn.Parameter]:
    """Only where BatchNorm undoes the scale can the norm be fixed."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    return [
        layer.weight  # type: ignore[misc]
        for layer, after in pairwise(layers)
        if isinstance(layer, nn.Conv2d) and isinstance(after, nn.BatchNorm2d)
    ]
