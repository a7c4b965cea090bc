"""Which flips leave the images' meaning alone, as told by a network that was trained without any."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.stats.calibration import calibrate, image_weights
from bench.system.array_file import RowSource
from bench.training.batches import Batches, outputs
from bench.training.device import Device
from bench.training.task import Task

LEAST_GAIN = 0.05
"""Over guessing, as a share of its loss. A network that has learnt less tells nothing."""
MOST_DOUBT = 0.2
"""However few the images, a flip that loses half of the gain is never excused."""


class _Flipped(nn.Module):
    def __init__(self, flips: str) -> None:
        super().__init__()
        self._flips = flips

    def forward(self, images: Tensor) -> Tensor:
        if self._flips == "all":
            return functional.interpolate(images.mT, images.shape[2:], mode="bilinear")
        return images.flip(3 if self._flips == "horizontal" else 2)


def kept_when_flipped(
    model: nn.Module, logits: np.ndarray, inputs: RowSource, task: Task, device: Device
) -> dict[str, float]:
    """By value of `flips`: the share of its gain over guessing that it keeps under the flip which that value adds.

    A standard error is added. It is large only with few images, which have most to gain from flips.
    """
    assert task.validation
    labels, batches = task.validation.labels, Batches(inputs, task.validation.rows, device)
    weights = image_weights(labels, task.score_balance)

    def losses(logits: np.ndarray) -> np.ndarray:
        scaled = torch.from_numpy(logits) / calibrate(logits, labels, task.score_balance)[0]
        return functional.cross_entropy(scaled, torch.from_numpy(labels).long(), reduction="none").numpy()

    guessing, upright = -weights @ np.log(np.bincount(labels, weights)[labels]), losses(logits)
    if (gain := guessing - weights @ upright) <= LEAST_GAIN * guessing:
        return {}

    def kept(flips: str) -> float:
        lost = (losses(outputs(nn.Sequential(_Flipped(flips), model), batches, device)) - upright) / gain
        error = float(np.linalg.norm(weights * (lost - weights @ lost)))
        return float(1 - weights @ lost) + min(error, MOST_DOUBT)

    return {flips: kept(flips) for flips in ("horizontal", "both", "all")}
