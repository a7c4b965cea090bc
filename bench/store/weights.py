"""A model folder's weights. A study's finalists hold a backbone once between them."""

import json
import os
import shutil
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

from bench.stats.familiarity import Familiarity
from bench.store.model_folder import WEIGHTS_FILE
from bench.system.errors import UserError

Weights = dict[str, np.ndarray]
FEWEST_BYTES_BORROWED = 10**6
"""For less than this, a folder is better left whole."""
_BORROWED, _FAMILIARITY = "borrowed", "familiarity."


class FinalistWeights:
    """Leaves out of each finalist's file the tensors that an earlier one holds, and names that one in the metadata."""

    def __init__(self) -> None:
        self._held: dict[int, Weights] = {}

    def to_store(self, trial: int, whole: bytes) -> bytes:
        """For the folder named `trial`, beside those of the earlier calls. The first stays whole."""
        own, loans = safetensors.numpy.load(whole), []
        for lender, held in self._held.items():
            same = [name for name in sorted(own) if name in held and _are_identical(own[name], held[name])]
            if sum(own[name].nbytes for name in same) >= FEWEST_BYTES_BORROWED:
                loans.append({"trial": lender, "names": same, "crc32": _checksum([own.pop(name) for name in same])})
        self._held[trial] = own
        return safetensors.numpy.save(own, {_BORROWED: json.dumps(loans)}) if loans else whole


def read_weights(folder: Path) -> Weights:
    """Whole, with those that it borrows from other finalists."""
    file = folder / WEIGHTS_FILE
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            weights = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118 (it is no mapping)
            loans = json.loads((stored.metadata() or {}).get(_BORROWED, "[]"))
        for loan in loans:
            weights |= _borrow(folder, int(loan["trial"]), loan["names"], loan["crc32"])
    except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise UserError(f"{file} is missing or damaged: export the model again.") from error
    return weights


def _borrow(folder: Path, trial: int, names: list[str], checksum: int) -> Weights:
    lender = folder.resolve().with_name(str(trial)) / WEIGHTS_FILE
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(lender, "numpy") as stored:
        weights = {name: stored.get_tensor(name) for name in names}
        if _checksum(weights.values()) == checksum:
            return weights
    raise UserError(
        f"{folder} shares its backbone with {lender}, which is missing or has changed: a finalist works only in its "
        "study's folder, and `export --trial` writes one that can be moved."
    )


def with_familiarity(network: bytes, familiarity: Familiarity | None) -> bytes:
    if familiarity is None:
        return network
    own = {_FAMILIARITY + name: np.ascontiguousarray(values) for name, values in familiarity._asdict().items()}
    return safetensors.numpy.save(safetensors.numpy.load(network) | own)


def split_familiarity(weights: Weights) -> tuple[Weights, Familiarity | None]:
    """The network's own, and what tells unfamiliar images. Format version 1 has none of that."""
    network = dict(weights)
    parts = [network.pop(_FAMILIARITY + name) for name in Familiarity._fields if _FAMILIARITY + name in weights]
    return network, Familiarity(*parts) if len(parts) == len(Familiarity._fields) else None


def link_or_copy(source: Path, target: Path) -> None:
    """For files that are only ever replaced, never rewritten. Some file systems have no hard links."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def _are_identical(first: np.ndarray, second: np.ndarray) -> bool:
    return (first.dtype, first.shape) == (second.dtype, second.shape) and first.tobytes() == second.tobytes()


def _checksum(tensors: Iterable[np.ndarray]) -> int:
    checksum = 0
    for tensor in tensors:
        checksum = zlib.crc32(tensor.data, checksum)
    return checksum
