"""The check of every export: its example, run as a user would run it, must answer as torch does.

An int8 file cannot, and a user's own network was compared with torch in its study. Those must answer a batch
as they answer each image alone.
"""

import base64
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bench.predict.model import Model, open_runtime
from bench.predict.torch_runtime import TorchRuntime
from bench.store.model_folder import ModelDescription
from bench.store.summary import Picture
from bench.system.errors import UserError

EXAMPLE_FILE = "example.py"
EXAMPLE_SOURCE = Path(__file__).with_name(EXAMPLE_FILE)
BATCH_SIZES = (1, 7)
# Relative, because a confident model gives nearly 0 and 1, which a wrong graph could match to many decimals.
RELATIVE_TOLERANCE = 5e-3
ABSOLUTE_TOLERANCE = 1e-7


def agree(found: np.ndarray, expected: np.ndarray) -> bool:
    return np.allclose(found, expected, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE)


def check_agreement(folder: Path, description: ModelDescription, samples: Sequence[Picture]) -> float:
    """Returns the largest difference in any probability."""
    if description.runs_only_in_onnx:
        rivals, runtime = "A batch and its images one by one", open_runtime(folder, description, "cpu")
    else:
        rivals, runtime = "ONNX and torch", TorchRuntime(folder, description, "cpu")
    reference = Model(folder, description, runtime)
    largest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for batch_size in BATCH_SIZES:
            files = [Path(scratch) / f"{index}.jpg" for index in range(batch_size)]
            for index, file in enumerate(files):
                file.write_bytes(base64.b64decode(samples[index * len(samples) // batch_size].jpeg))
            expected, found = np.concatenate(list(map(reference.probabilities, files))), _run_example(folder, files)
            difference = float(np.abs(found - expected).max())
            if not agree(found, expected):
                raise _refusal(f"{rivals} differ by {difference:.2g} at batch size {batch_size}")
            largest = max(largest, difference)
    return largest


def _run_example(folder: Path, files: Sequence[Path]) -> np.ndarray:
    done = subprocess.run([sys.executable, "-B", folder / EXAMPLE_FILE, *files], capture_output=True, text=True)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise _refusal(f"The example failed at batch size {len(files)} ({last_line})")
    return np.array([list(json.loads(line)["probabilities"].values()) for line in done.stdout.splitlines()])


def _refusal(cause: str) -> UserError:
    return UserError(f"{cause}, so nothing was exported: choose another network with --trial.")
