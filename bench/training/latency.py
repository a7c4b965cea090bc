"""How long a network takes over one image."""

import statistics
import time

import torch
from torch import Tensor, nn

from bench.training.device import Device

MIN_RUNS, MAX_RUNS = 3, 200


@torch.inference_mode()
def median_seconds(model: nn.Module, batch: Tensor, device: Device, patience: float, runs: int = MIN_RUNS) -> float:
    """After one pass to warm up: at least `runs` passes, and more for up to `patience` seconds."""
    model.eval()
    batch = device.lay_out(batch.to(device.where))
    times: list[float] = []
    with device.autocast():
        model(batch)
        while len(times) < runs or (sum(times) < patience and len(times) < MAX_RUNS):
            device.synchronise()
            started = time.perf_counter()
            model(batch)
            device.synchronise()
            times.append(time.perf_counter() - started)
    return statistics.median(times)
