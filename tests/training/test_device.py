"""Devices that are not here, through stand-ins for what torch says of them."""

import subprocess
import sys

import pytest
import torch

from bench.system.errors import UserError
from bench.training import device
from bench.training.device import Device
from bench.workers.execute import Worker
from bench.workers.jobs import DescribeHardware
from bench.workers.pool import JobFailed
from tests.studies import ROOT

MPS = Device(torch.device("mps"), torch.float32)


def describe(kind):
    worker = Worker.__new__(Worker)  # Its constructor would change this process's allocator.
    worker._wanted, worker._extractors = (kind, "auto", 0), {}
    return worker.run(DescribeHardware(threads=torch.get_num_threads()), None, None)


@pytest.fixture
def old_card(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nAdvice.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    device._card_fault.cache_clear()
    yield
    device._card_fault.cache_clear()


def test_a_card_without_kernels_is_passed_over_or_refused_by_name(old_card):
    hardware = describe("auto")
    assert hardware.kind != "cuda" and "no kernel image" in hardware.gpu_fault
    assert isinstance(refusal := describe("cuda"), UserError) and "no kernel image" in str(refusal)


def test_a_failure_in_choosing_the_device_is_that_jobs_alone(monkeypatch):
    monkeypatch.setattr(Device, "choose", lambda *_: 1 / 0)
    assert isinstance(failure := describe("auto"), JobFailed) and "ZeroDivisionError" in str(failure)


def test_mps_gets_no_channels_last():
    batch = torch.zeros(2, 8, 8, 3).permute(0, 3, 1, 2)
    assert MPS.lay_out(batch).is_contiguous() and not Device.choose("cpu").lay_out(batch).is_contiguous()


@pytest.mark.parametrize(("held", "failed", "emptied"), [(1, False, False), (1, True, True), (50, False, True)])
def test_mps_keeps_its_compiled_graphs_unless_memory_is_short(monkeypatch, held, failed, emptied):
    calls = []
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: calls.append(1))
    monkeypatch.setattr(torch.mps, "driver_allocated_memory", lambda: held)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 100)
    MPS.release_memory(after_failure=failed)
    assert bool(calls) == emptied


@pytest.mark.slow
def test_a_worker_imports_neither_matplotlib_nor_a_compiler():
    program = (
        "import sys, bench.workers.preload; from tests.training.test_loop import fit; fit(epochs=1); "
        "sys.exit(any(name in sys.modules for name in ['matplotlib', 'triton', 'torch._dynamo']))"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0
