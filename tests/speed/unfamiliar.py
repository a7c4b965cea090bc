"""The share of its own test photos, and of other datasets', that a model finds unfamiliar; and what that costs.

    python tests/speed/unfamiliar.py SUITE MODEL...

Each dataset in SUITE has `test/`, and a model's folder is named after its dataset.
"""

import random
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from measuring import scratch_folder

import bench
from bench.predict.runtime import ONNX_FILE, ONNX_INPUT, ONNX_OUTPUT, OnnxRuntime

OWN_PHOTOS, OTHER_PHOTOS, SECONDS_TIMED = 500, 40, 4


def flagged(model, data: Path, count: int) -> float:
    photos = sorted(data.glob("test/*/*"))
    some = random.Random(0).sample(photos, min(count, len(photos)))
    return statistics.fmean(one.unfamiliar for one in model.predict(some))


def added_latency(model) -> float:
    """Against the same graph without its second output. The two take turns."""
    whole, rule = onnx.load(model.folder / ONNX_FILE), model.description.preprocessing
    cut = onnx.utils.Extractor(whole).extract_model([ONNX_INPUT], [ONNX_OUTPUT])
    cut.metadata_props.extend(whole.metadata_props)
    with scratch_folder() as scratch:
        onnx.save(cut, scratch / ONNX_FILE)
        seconds = {model.runtime: [], OnnxRuntime(scratch / ONNX_FILE, model.description): []}
    pixels, end = np.zeros((1, *rule.shape, rule.channels), np.uint8), time.time() + SECONDS_TIMED
    while time.time() < end:
        for runtime, own in seconds.items():
            began = time.perf_counter()
            runtime(pixels)
            own.append(time.perf_counter() - began)
    with_it, without = map(statistics.median, seconds.values())
    return with_it / without - 1


if __name__ == "__main__":
    suite, *folders = map(Path, sys.argv[1:])
    for folder in folders:
        model = bench.load_model(folder, "cpu")
        others = [test.parent for test in sorted(suite.glob("*/test")) if test.parent.name != folder.name]
        shares = {data.name: flagged(model, data, OTHER_PHOTOS) for data in others}
        print(
            f"{folder.name}, {model.description.architecture}: "
            f"own {flagged(model, suite / folder.name, OWN_PHOTOS):.1%}, "
            f"others {statistics.fmean(shares.values()):.0%} {shares}, latency {added_latency(model):+.1%}",
            flush=True,
        )
