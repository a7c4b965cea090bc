"""Rows of a shared array, as batches on a device."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from bench.system.array_file import RowSource
from bench.training.device import Device

# Several trials share a GPU, and each needs room for its activations.
SHARE_OF_FREE_GPU_MEMORY = 0.2


class Batches:
    """The CPU reads the shared map. A GPU holds the rows when they fit, and else streams them through pinned memory."""

    def __init__(self, inputs: RowSource, rows: np.ndarray, device: Device) -> None:
        self._inputs, self._rows, self._where = inputs, rows, device.where
        self._resident: Tensor | None = None
        self.are_images = len(inputs.shape) == 4
        self.values_each = math.prod(inputs.shape[1:])
        room = torch.cuda.mem_get_info()[0] * SHARE_OF_FREE_GPU_MEMORY if self._where.type == "cuda" else 0
        if len(rows) * inputs[rows[:1]].nbytes < room:
            self._resident = torch.from_numpy(self._inputs[rows]).to(self._where)

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, positions: np.ndarray) -> Tensor:
        """Puts positions where `take` needs them, once an epoch, so that no step waits for the host."""
        return torch.from_numpy(positions).to("cpu" if self._resident is None else self._where)

    def take(self, positions: Tensor) -> Tensor:
        if self._resident is not None:
            batch = self._resident[positions]
        else:
            batch = torch.from_numpy(self._inputs[self._rows[positions.numpy()]])
            cuda = self._where.type == "cuda"
            batch = (batch.pin_memory() if cuda else batch).to(self._where, non_blocking=cuda)
        return as_images(batch) if self.are_images else batch


@torch.no_grad()
def outputs(model: nn.Module, batches: Batches, device: Device) -> np.ndarray:
    model.eval()
    # A CPU is quickest while a batch's activations stay in its cache.
    values_a_batch = 2**19 if device.where.type == "cpu" else 2**23
    parts = batches.place(np.arange(len(batches))).split(max(4, values_a_batch // batches.values_each))
    with device.autocast():
        return torch.cat([model(device.lay_out(batches.take(part))).float() for part in parts]).cpu().numpy()


def as_images(pixels: Tensor, layout: torch.memory_format = torch.preserve_format) -> Tensor:
    """Decoded pixels (uint8, N×H×W×C) as a network takes them. By default the memory stays channels-last."""
    return pixels.permute(0, 3, 1, 2).to(torch.float32, memory_format=layout)
