"""What the benchmarks share: timing a whole process on empty caches, and scoring a model with `predict`."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent
PROGRAM = [sys.executable, HERE.parent.parent / "run_bench.py"]
# The benchmarks measure this checkout, whatever is installed.
sys.path.insert(0, str(HERE.parent.parent))


@dataclass(frozen=True)
class Measured:
    seconds: float
    output: str
    peak_gb: float


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def measure(command: list, scratch: Path, watch_memory: bool = False) -> Measured:
    """The cache of images and features is `scratch`'s, so a new folder means an empty one."""
    environment = os.environ | {"BENCH_CACHE": str(scratch / "cache")}
    log, peak, started = scratch / "log", 0, time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), env=environment, stdout=output, stderr=subprocess.STDOUT)
        while watch_memory and process.poll() is None:
            peak = max(peak, _memory(process.pid))
            time.sleep(0.5)
        if process.wait():
            raise SystemExit(log.read_text())
    return Measured(time.perf_counter() - started, log.read_text(), peak / 1e9)


def _memory(pid: int) -> int:
    """PSS of the process and its children, without file pages, which the system can take back. Linux only."""
    kilobytes = 0
    with suppress(psutil.Error, OSError):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
            kilobytes += sum(int(line.split()[1]) for line in lines if line.startswith(("Pss_Anon", "Pss_Shmem")))
    return 1024 * kilobytes


def run_study(arguments: list, scratch: Path, watch_memory: bool = False) -> tuple[Measured, dict]:
    """Its results are in `scratch / "study"`. Returns the summary too."""
    measured = measure([*PROGRAM, *arguments, "--results", scratch, "--name", "study"], scratch, watch_memory)
    return measured, json.loads((scratch / "study/summary.json").read_text(encoding="utf-8"))


def read_csv(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


def count_errors(model: Path, images: Path, scratch: Path) -> tuple[int, int]:
    measure([*PROGRAM, "predict", model, images, "--csv", scratch / "predictions.csv"], scratch)
    rows = read_csv(scratch / "predictions.csv")
    return sum(row["label"] != row["true_label"] for row in rows), len(rows)
