"""Classifies photos with model.onnx, and prints a line of JSON for each.

pip install onnxruntime numpy pillow
python example.py photo.jpg another.png
"""

import glob
import json
import os
import sys
from pathlib import Path

# ONNX Runtime reports usage unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnxruntime
from preprocess import UnreadableImage, load_pixels

BATCH = 32

session = onnxruntime.InferenceSession(str(Path(__file__).with_name("model.onnx")), providers=["CPUExecutionProvider"])
about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


def read(path: str) -> np.ndarray:
    try:
        return load_pixels(path, session.get_inputs()[0].shape[1:3], about["channels"], about["brightness"])
    except UnreadableImage as reason:
        sys.exit(f"Cannot read {path}: {reason}")


def label(probabilities: dict[str, float]) -> str:
    """The likeliest class, unless the model has a threshold for its positive class."""
    candidates = dict(probabilities)
    if about["threshold"] is not None and candidates.pop(about["positive"]) >= np.float32(about["threshold"]):
        return about["positive"]
    return max(candidates, key=lambda name: candidates[name])


def main(paths: list[str]) -> None:
    if about["generated_data"]:
        print("Trained on generated images, not on photos.", file=sys.stderr)
    for start in range(0, len(paths), BATCH):
        batch = paths[start : start + BATCH]
        rows, *distances = session.run(None, {"pixels": np.stack([read(path) for path in batch])})
        for index, path in enumerate(batch):
            probabilities = dict(zip(about["classes"], rows[index].tolist(), strict=True))
            answer: dict[str, object] = {"path": path, "label": label(probabilities), "probabilities": probabilities}
            if distances:
                answer["unfamiliar"] = bool(distances[0][index] > about["unfamiliar_above"])
            print(json.dumps(answer))


if __name__ == "__main__":
    # Windows' shells leave *.jpg to the program.
    named = [[name] if Path(name).exists() else sorted(glob.glob(name)) or [name] for name in sys.argv[1:]]  # noqa: PTH207
    main([path for paths in named for path in paths] or sys.exit(__doc__))
