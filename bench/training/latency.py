"""How long a network takes over a batch."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

from bench.training.device import Device

MIN_RUNS, MAX_RUNS = 3, 200


def median_seconds(run: Callable[[], object], patience: float, runs: int = MIN_RUNS) -> float:
    return statistics.median(timings(run, patience, runs))


def timings(run: Callable[[], object], patience: float, runs: int = MIN_RUNS) -> list[float]:
    """After one pass to warm up: at least `runs` passes, and more for up to `patience` seconds."""
    run()
    times: list[float] = []
    while len(times) < runs or (sum(times) < patience and len(times) < MAX_RUNS):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return times


@torch.inference_mode()
def torch_seconds(model: nn.Module, batch: Tensor, device: Device, patience: float, runs: int = MIN_RUNS) -> float:
    model.eval()
    batch = device.lay_out(batch.to(device.where))

    def run() -> None:
        model(batch)
        device.synchronise()

    with device.autocast():
        return median_seconds(run, patience, runs)
