"""Setting up a process and its device for fast arithmetic."""

import ctypes
import platform
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.system.errors import UserError

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
MOST_MPS_SHARE = 0.15
"""Of the memory, for one worker. Emptying MPS's cache also drops its compiled graphs (pytorch#181485)."""


def prepare_process() -> None:
    """glibc hands each large activation back to the kernel, and the page faults cost more than the arithmetic."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_MAX, 0)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def gpu_fault() -> str | None:
    """Why the first CUDA card that torch sees cannot be used."""
    return _card_fault(0) if torch.cuda.is_available() else None


def _working_card(slot: int) -> int | None:
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return next((card % count for card in range(slot, slot + count) if not _card_fault(card % count)), None)


@cache
def _card_fault(card: int) -> str | None:
    """`is_available` is true also for a card that this build of torch has no kernels for. Only running one tells."""
    try:
        torch.ones(1, device=f"cuda:{card}").add(1).item()
    except RuntimeError as error:
        return f"torch {torch.__version__} fails on it with '{str(error).splitlines()[0]}'"
    return None


@dataclass(frozen=True)
class Device:
    where: torch.device
    dtype: torch.dtype
    """Of the arithmetic in training. Weights, and everything that is tested or shipped, are float32."""

    @classmethod
    def choose(cls, kind: str = "auto", precision: str = "auto", slot: int = 0) -> Device:
        """Workers with successive slots take the GPUs in turn."""
        card = _working_card(slot) if kind in ("auto", "cuda") else None
        present = {"cuda": card is not None, "mps": torch.backends.mps.is_available(), "cpu": True}
        if kind == "auto":
            kind = next(name for name, here in present.items() if here)
        if not present[kind]:
            cause = (kind == "cuda" and gpu_fault()) or "not available to torch on this machine"
            raise UserError(f"--device {kind} cannot be used ({cause}): use --device cpu or auto.")
        if kind == "cuda":
            torch.cuda.set_device(card)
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
    def exact(self) -> Device:
        return Device(self.where, torch.float32)

    @property
    def layout(self) -> torch.memory_format:
        """Convolutions and pooling are quickest channels-last, but on MPS far slower (pytorch#193349)."""
        return torch.contiguous_format if self.where.type == "mps" else torch.channels_last

    def place[Module: torch.nn.Module](self, model: Module) -> Module:
        """In its own `layout`, if it needs one."""
        return model.to(self.where, memory_format=getattr(model, "layout", None) or self.layout)  # type: ignore[call-overload]

    def lay_out(self, batch: torch.Tensor) -> torch.Tensor:
        """Images in the layout of the weights. Features have none."""
        return batch.contiguous(memory_format=self.layout) if batch.dim() == 4 else batch

    def make_repeatable(self) -> None:
        """For the whole process. CUDA's default kernels add in whatever order their threads finish."""
        if self.where.type != "cuda":
            return
        # Adaptive max pooling has no kernel that promises it, though with one output nothing is added twice.
        torch.use_deterministic_algorithms(True, warn_only=True)
        warnings.filterwarnings("ignore", ".*deterministic")
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]

    def attention(self) -> AbstractContextManager:
        """For training. Under `warn_only`, the fused kernels keep a backward pass that does not repeat."""
        return sdpa_kernel(SDPBackend.MATH) if self.where.type == "cuda" else nullcontext()

    def autocast(self) -> AbstractContextManager:
        reduced = self.dtype != torch.float32
        if self.where.type == "cuda":
            torch.backends.cudnn.allow_tf32 = reduced
        return torch.autocast(self.where.type, torch.bfloat16, enabled=reduced)

    def synchronise(self) -> None:
        if self.where.type != "cpu":
            torch.accelerator.synchronize()

    def release_memory(self, after_failure: bool = False) -> None:
        """Gives back what earlier work held, so that others can have it and the next peak is the next job's own."""
        if self.where.type == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        elif self.where.type == "mps" and (
            after_failure or torch.mps.driver_allocated_memory() > MOST_MPS_SHARE * torch.mps.recommended_max_memory()
        ):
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
