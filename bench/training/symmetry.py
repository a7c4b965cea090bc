"""Which flips leave the images' meaning alone, as told by a network that was trained without any."""

import numpy as np
import torch
from torch import Tensor, nn

from bench.stats.calibration import image_weights
from bench.stats.metrics import score_logits
from bench.system.array_file import RowSource
from bench.training.batches import Batches, outputs
from bench.training.device import Device
from bench.training.task import Task

LEAST_GAIN = 0.05
"""Over guessing, as a share of its loss. A network that has learnt less tells nothing."""


class _Flipped(nn.Module):
    def __init__(self, flips: str) -> None:
        super().__init__()
        self._flips = flips

    def forward(self, images: Tensor) -> Tensor:
        return images.mT if self._flips == "all" else images.flip(3 if self._flips == "horizontal" else 2)


def kept_when_flipped(model: nn.Module, loss: float, inputs: RowSource, task: Task, device: Device) -> dict[str, float]:
    """By value of `flips`: the share of its gain over guessing that it keeps under the flip which that value adds."""
    assert task.validation
    labels, batches = task.validation.labels, Batches(inputs, task.validation.rows, device)
    shares = np.bincount(labels, image_weights(labels, task.score_balance))
    guessing = float(torch.special.entr(torch.from_numpy(shares)).sum())
    if guessing - loss <= LEAST_GAIN * guessing:
        return {}

    def kept(flips: str) -> float:
        logits = outputs(nn.Sequential(_Flipped(flips), model), batches, device)
        return (guessing - score_logits(logits, labels, task.score_balance, task.positive).loss) / (guessing - loss)

    return {flips: kept(flips) for flips in ("horizontal", "both", "all")}
