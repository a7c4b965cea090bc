"""Every way in which this machine can run a model folder, for `benchmark`."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy

from bench.export.benchmark import Engine, Run, onnx_engines, processor_name
from bench.predict.model import Model
from bench.predict.runtime import ONNX_FILE
from bench.store.model_folder import read_description, write_model
from bench.store.weights import read_weights
from bench.system.errors import UserError


def engines_of(
    model: Model, runtimes: Collection[str], precisions: Collection[str], scratch: Path, warn: Callable[[str], None]
) -> Iterator[Engine]:
    """A form that the folder lacks is made in `scratch`, as `export` would make it. An int8 folder has only its own."""
    own = model.description.precision
    if "onnxruntime" in runtimes and (own in precisions or own == "float32"):
        try:
            file = _onnx_file(model, scratch)
            if own in precisions:
                yield from onnx_engines(file, own)
            if own == "float32" and "int8" in precisions:
                yield from onnx_engines(_int8_file(model, file, scratch), "int8")
        except UserError as error:
            warn(f"Not timed in ONNX Runtime: {error}")
    if "torch" in runtimes and not model.description.runs_only_in_onnx and own in precisions:
        yield from _torch_engines(model.folder)


def _onnx_file(model: Model, scratch: Path) -> Path:
    if (model.folder / ONNX_FILE).is_file():
        return model.folder / ONNX_FILE
    from bench.export.onnx_file import add_onnx

    write_model(scratch, model.description, safetensors.numpy.save(read_weights(model.folder)))
    add_onnx(scratch)
    return scratch / ONNX_FILE


def _int8_file(model: Model, exact: Path, scratch: Path) -> Path:
    import onnx

    from bench.export.int8_file import in_int8

    rule = model.description.preprocessing
    # The scales decide the answers, but not the time.
    noise = np.random.default_rng(0).integers(0, 256, (2, *rule.shape, rule.channels), np.uint8)
    onnx.save(in_int8(onnx.load(exact), noise)[0], scratch / "int8.onnx")
    return scratch / "int8.onnx"


def _torch_engines(folder: Path) -> Iterator[Engine]:
    from bench.training.device import Device

    size_mb = sum(tensor.nbytes for tensor in read_weights(folder).values()) / 1e6
    for kind in dict.fromkeys(["cpu", Device.choose().where.type]):
        runtime = "torch" if kind == "cpu" else f"torch {kind.upper()}"
        device = Device.choose(kind).name if kind == "cuda" else processor_name()
        yield Engine(device, runtime, "float32", size_mb, partial(_start_torch, folder, kind))


def _start_torch(folder: Path, device: str, threads: int) -> Run:
    import torch

    from bench.predict.torch_runtime import TorchRuntime
    from bench.training.device import prepare_process

    prepare_process()
    torch.set_num_threads(threads)
    return TorchRuntime(folder, read_description(folder), device)
