"""AdamW, and Muon for the filters that BatchNorm follows."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from bench.training.settings import NetworkParams

MUON_RATE = 20.0
"""In times `learning_rate`, so that one range serves both optimisers."""
MUON_MOMENTUM = 0.8
NEWTON_SCHULZ_STEPS, NEWTON_SCHULZ = 3, (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised (K. Jordan et al., 2024), with each layer's filters kept at one norm, as in airbench.

    `torch.optim.Muon` takes only matrices, and iterates in bfloat16, which most processors emulate.
    """

    def __init__(self, filters: list[nn.Parameter]) -> None:
        super().__init__(filters, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group] = self.param_groups
        for weight in group["params"]:
            state = self.state[weight]
            momentum = state["momentum"] = weight.grad.add(state.get("momentum", 0.0), alpha=MUON_MOMENTUM)
            update = orthogonalised(weight.grad.add(momentum, alpha=MUON_MOMENTUM).flatten(1))
            weight.mul_(len(weight) ** 0.5 / weight.norm()).sub_(update.view_as(weight), alpha=MUON_RATE * group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values moved toward 1."""
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def optimisers_for(model: nn.Module, params: NetworkParams) -> list[torch.optim.Optimizer]:
    filters = _normalised_filters(model) if params.optimiser == "muon" else []
    rest = [one for one in model.parameters() if not any(one is taken for taken in filters)]
    groups = [
        {"params": [one for one in rest if one.dim() > 1], "weight_decay": params.weight_decay},
        {"params": [one for one in rest if one.dim() <= 1], "weight_decay": 0.0},
    ]
    return [torch.optim.AdamW(groups, params.learning_rate, fused=True), *([Muon(filters)] if filters else [])]


def _normalised_filters(model: nn.Module) -> list[nn.Parameter]:
    """Only where BatchNorm undoes the scale can the norm be fixed."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
    return [
        layer.weight  # type: ignore[misc]
        for layer, after in pairwise(layers)
        if isinstance(layer, nn.Conv2d) and isinstance(after, nn.BatchNorm2d)
    ]
