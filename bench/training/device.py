"""Setting up a process and its device for fast arithmetic."""

import ctypes
import platform
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

import psutil
import torch

from bench.errors import UserError

Model = TypeVar("Model", bound=torch.nn.Module)

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def prepare_process() -> None:
    """glibc hands each large activation back to the kernel, and the page faults cost more than the arithmetic."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype
    """Of the arithmetic in training. Weights, and everything that is tested or shipped, are float32."""

    @classmethod
    def choose(cls, kind: str = "auto", precision: str = "auto", slot: int = 0) -> "Device":
        """Workers with successive slots take the GPUs in turn."""
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
        if kind == "auto":
            kind = next(name for name, here in present.items() if here)
        if not present[kind]:
            raise UserError(f"--device {kind} is not available to torch on this machine: use --device cpu or auto.")
        if kind == "cuda":
            torch.cuda.set_device(slot % torch.cuda.device_count())
            fast = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            # Emulated bfloat16 is slower than float32.
            abilities = torch.cpu.get_capabilities()
            fast = kind == "cpu" and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
        return cls(torch.device(kind), torch.bfloat16 if fast and precision == "auto" else torch.float32)

    @property
    def name(self) -> str:
        if self.where.type == "cuda":
            return torch.cuda.get_device_name()
        processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
        return f"{processor} ({self.where.type.upper()})"

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")

    @property
    def exact(self) -> "Device":
        return Device(self.where, torch.float32)

    def place(self, model: Model) -> Model:
        """Channels-last is the layout in which convolutions and pooling are quickest."""
        return model.to(self.where, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def autocast(self) -> AbstractContextManager:
        reduced = self.dtype != torch.float32
        if self.where.type == "cuda":
            torch.backends.cudnn.allow_tf32 = reduced
        return torch.autocast(self.where.type, torch.bfloat16, enabled=reduced)

    def synchronise(self) -> None:
        if self.where.type != "cpu":
            torch.accelerator.synchronize()

    def release_memory(self) -> None:
        """Gives back what earlier work held, so that others can have it and the next peak is the next job's own."""
        if self.where.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        elif self.where.type == "mps":
            torch.mps.empty_cache()
        if _GLIBC:
            _GLIBC.malloc_trim(0)

    def memory_mb(self) -> float:
        """On CUDA the peak since `release_memory`; elsewhere what is held now."""
        if self.where.type == "cuda":
            return torch.cuda.max_memory_allocated() / 2**20
        if self.where.type == "mps":
            return torch.mps.driver_allocated_memory() / 2**20
        return psutil.Process().memory_info().rss / 2**20
